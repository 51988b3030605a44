"""One page or child sitemap, as a sitemap lists it."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from ..dates import read_date, read_period


class Alternate(NamedTuple):
    href: str
    hreflang: str | None


class Details(NamedTuple):
    fields: dict[str, str]
    alternates: tuple[Alternate, ...] = ()
    images: tuple[dict[str, str], ...] = ()
    videos: tuple[dict[str, str], ...] = ()
    news: dict[str, str] | None = None


class SitemapEntry:
    """All but the URL is read when it is first asked for, since most of it never is.

    Requests in a JOBDIR hold pickled entries, so this module's path and the arguments of its
    classes are a stored format.
    """

    __slots__ = ("_details", "is_sitemap", "loc")

    def __init__(
        self,
        loc: str,
        is_sitemap: bool = False,
        details: Details | Callable[[], Details] | None = None,
    ) -> None:
        self.loc = loc
        self.is_sitemap = is_sitemap
        self._details = details

    def __reduce__(self) -> tuple[type["SitemapEntry"], tuple[str, bool, Details]]:
        return SitemapEntry, (self.loc, self.is_sitemap, self._read())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SitemapEntry) and self.__reduce__() == other.__reduce__()

    def __repr__(self) -> str:
        return f"<SitemapEntry {self.loc!r}>"

    def _read(self) -> Details:
        if not isinstance(self._details, Details):
            self._details = self._details() if self._details else Details({})
        return self._details

    @property
    def fields(self) -> dict[str, str]:
        """The raw text of each child element, by name."""
        return self._read().fields

    @property
    def alternates(self) -> tuple[Alternate, ...]:
        return self._read().alternates

    @property
    def images(self) -> tuple[dict[str, str], ...]:
        return self._read().images

    @property
    def videos(self) -> tuple[dict[str, str], ...]:
        return self._read().videos

    @property
    def news(self) -> dict[str, str] | None:
        return self._read().news

    @property
    def lastmod(self) -> datetime | None:
        return read_date(self.fields.get("lastmod", ""))

    @property
    def changefreq(self) -> str | None:
        return self.fields.get("changefreq", "").lower() or None

    @property
    def priority(self) -> float | None:
        try:
            priority = float(self.fields.get("priority", "").replace(",", "."))
        except ValueError:
            return None
        return priority if 0 <= priority <= 1 else None

    def is_older_than(self, moment: datetime) -> bool:
        """Tell whether the entry is known to have last changed before the moment."""
        period = read_period(self.fields.get("lastmod", ""))
        if period is None and self.news:
            period = read_period(self.news.get("publication_date", ""))
        return period is not None and period[1] < moment
