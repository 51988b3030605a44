"""Counts and explains what one site's sitemaps did not give."""

from collections import Counter, deque

from ..formats.sitemap.faults import Faults
from ..formats.text import printable
from ..logs import logger
from ..logs.faults import Stats


class Tally:
    def __init__(self, stats: Stats, origin_url: str) -> None:
        self._stats = stats
        self._origin_url = origin_url
        self._skipped: Counter[str] = Counter()
        self.faults: deque[str] = deque(maxlen=5)
        self.missed_guesses: deque[str] = deque(maxlen=6)
        # False once some page that the site lists may not have been seen.
        self.is_whole = True
        # Another origin, or an earlier run, has read some of its sitemaps.
        self._is_shared = False

    def count(self, name: str, number: int = 1) -> None:
        if number:
            self._stats.inc_value(f"robots/sitemap/{name}", number)

    def skip(self, why: str, number: int = 1) -> None:
        if number:
            self._skipped[why] += number
            self.count(f"skipped/{why}", number)

    def skip_loudly(self, why: str, url: str, explanation: str, number: int = 1) -> None:
        if why not in self._skipped:
            logger.warning(
                "Skipping entries in the sitemaps of %s that are %s, such as %s",
                *(printable(self._origin_url), explanation, printable(url[:300])),
            )
        self.skip(why, number)

    def repeated(self, *, is_from_earlier_run: bool) -> None:
        self.count("repeated")
        self._is_shared = True
        self.is_whole &= not is_from_earlier_run

    def fail(self, fault: str) -> None:
        self.is_whole = False
        self.faults.append(fault)

    def count_damage(self, faults: Faults) -> None:
        self.count("damaged", faults.damaged)
        self.count("dropped", faults.dropped)
        self.count("cut_short", faults.cut_short is not None)

    def explain_nothing(self, *, has_named: bool) -> str | None:
        """Return why no page came, unless another origin or an earlier run had them."""
        skips = [f"{number} skipped ({why})" for why, number in self._skipped.items()]
        if self._is_shared and not (self.faults or skips):
            return None
        guesses = list(self.missed_guesses)
        if guesses and not has_named:
            guesses[0] = f"robots.txt names no sitemap, and {guesses[0]}"
        return "; ".join([*self.faults, *guesses, *skips]) or "its sitemaps list no pages"
