"""Matches hosts against a spider's `allowed_domains`."""

from scrapy import Spider

from .formats.urls import normal_host


class AllowedDomains:
    """Follows the attribute, which a spider may change as it runs. False when it names none."""

    def __init__(self, spider: Spider | None) -> None:
        self._spider = spider
        self._listed: list[str | None] = []
        self._names: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._current_names())

    def __contains__(self, host: str) -> bool:
        """Tell whether the host, or a domain above it, is listed."""
        labels = host.split(".")
        parents = (".".join(labels[start:]) for start in range(len(labels)))
        return not self._current_names().isdisjoint(parents)

    def _current_names(self) -> set[str]:
        listed = list(getattr(self._spider, "allowed_domains", None) or ())
        if listed != self._listed:
            self._listed, self._names = listed, {normal_host(each) for each in listed if each}
        return self._names
