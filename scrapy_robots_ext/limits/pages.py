"""The pages that a site has refused, to tell a broken page from a site at its limit."""

from dataclasses import dataclass

from .episode import Episode
from .values import Flight

_MOST_PAGES = 2000


@dataclass(slots=True)
class Page:
    first: Flight
    last: Flight
    refusals: int = 0
    # A round ends when the site serves another page. This counts the refusals in this round.
    tries: int = 0
    rounds: int = 0
    # Rounds in which the site refused no other page.
    lone_rounds: int = 0
    episode: Episode | None = None
    reprieves: int = 0
    is_given_up: bool = False

    def is_broken(self, most_rounds: int, *, site_has_limit: bool) -> bool:
        """A limit picks its victims by chance, so it seldom picks the same one again and again."""
        if site_has_limit:
            return self.is_given_up or self.lone_rounds >= 3 or self.rounds >= most_rounds
        return self.is_given_up or self.lone_rounds >= 1 or self.rounds >= 2


class Pages:
    def __init__(self) -> None:
        self._refused: dict[str, Page] = {}
        self.ever_refused = 0

    def refused(self, name: str, flight: Flight, latest_served: int) -> Page:
        """Count a refusal. `latest_served` is the highest number of a request that was served."""
        page = self._refused.pop(name, None)
        if page is None:
            page = Page(flight, flight)
            self.ever_refused += 1
        elif latest_served > page.last.number:
            page.rounds += 1
            page.lone_rounds += page.episode is None or len(page.episode.pages) == 1
            page.tries, page.episode = 0, None
        page.last = flight
        page.refusals += 1
        page.tries += 1
        self._refused[name] = page
        if len(self._refused) > _MOST_PAGES:
            del self._refused[next(iter(self._refused))]
        return page

    def served(self, name: str) -> None:
        self._refused.pop(name, None)

    def give_up(self, episode: Episode) -> None:
        for name in episode.pages & self._refused.keys():
            self._refused[name].is_given_up = True
