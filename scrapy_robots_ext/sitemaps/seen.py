"""Which of a site's sitemaps have been met, as each is read once."""

from enum import Enum, auto


class Met(Enum):
    # Or still being read.
    ALIVE = auto()
    DEAD = auto()
    # An earlier run of the job has seeded all its pages.
    DONE = auto()


class Seen:
    """A site is a hostname without `www.` here, since twins name the same sitemaps."""

    def __init__(self) -> None:
        self._met: dict[str, dict[str, Met]] = {}
        # The (site, URL) of each sitemap whose every page is with the scheduler.
        self.done: set[tuple[str, str]] = set()

    def claim(self, site: str, url: str) -> Met | None:
        """Return how the sitemap was met before, or None when it is the caller's to read."""
        met = self._met.setdefault(site, {})
        if url in met:
            return met[url]
        if (site, url) in self.done:
            return Met.DONE
        met[url] = Met.ALIVE
        return None

    def note_dead(self, site: str, url: str) -> None:
        self._met.setdefault(site, {})[url] = Met.DEAD

    def give_back(self, site: str, url: str) -> None:
        self._met.get(site, {}).pop(url, None)

    def forget(self, site: str) -> None:
        self.done -= {(site, url) for url in self._met.pop(site, ())}
