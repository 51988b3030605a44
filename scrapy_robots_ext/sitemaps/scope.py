"""Which hosts a site's sitemaps may send the crawl to."""

from collections.abc import Callable, Iterable

from ..formats.urls import bare


class Domains:
    """A spider's `allowed_domains`, which it may change as it runs."""

    def __init__(self, read: Callable[[], Iterable[str | None] | None] = tuple) -> None:
        self._read = read
        self._listed: list[str | None] = []
        self._names: set[str] = set()

    def __bool__(self) -> bool:
        if (listed := list(self._read() or ())) != self._listed:
            self._listed, self._names = listed, {each.lower() for each in listed if each}
        return bool(self._names)

    def lists(self, host: str) -> bool:
        labels = host.split(".")
        parents = (".".join(labels[start:]) for start in range(len(labels)))
        return bool(self) and not self._names.isdisjoint(parents)

    def permits(self, host: str, site: str) -> bool:
        """Tell whether a seed of the site may go to the host: the site's twin is let in too."""
        is_twin = bare(host) == site and self.lists(f"www.{site}")
        return is_twin or self.lists(host) or not self


class Scope:
    def __init__(self, host: str, domains: Domains) -> None:
        self.site = bare(host)
        self._domains = domains
        # With those to which its robots.txt has moved.
        self.names = {self.site}
        self.sitemap_hosts: set[str] = set()

    def has_pages_on(self, host: str) -> bool:
        if self._domains:
            return self._domains.permits(host, self.site)
        return bare(host) in self.names

    def has_sitemaps_on(self, host: str) -> bool:
        return host in self.sitemap_hosts or bare(host) in self.names or self._domains.lists(host)
