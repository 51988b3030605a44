"""One page or child sitemap, as a sitemap lists it."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, NamedTuple, Self

from ..dates import read_date, read_period


class Alternate(NamedTuple):
    """The same page in another language."""

    href: str
    hreflang: str | None


class Details(NamedTuple):
    """All of an entry but its URL."""

    fields: dict[str, str]
    alternates: tuple[Alternate, ...] = ()
    images: tuple[dict[str, str], ...] = ()
    videos: tuple[dict[str, str], ...] = ()
    news: dict[str, str] | None = None


# A plain tuple will do in place of `Details`, and is quicker to make.
_Texts = dict[str, str]
_Details = tuple[
    _Texts, tuple[Alternate, ...], tuple[_Texts, ...], tuple[_Texts, ...], _Texts | None
]


class SitemapEntry:
    """`fields` has the raw text of each child element, by name.

    Requests in a JOBDIR hold pickled entries, so this module's path and the arguments of its
    classes are a stored format. So is what `to_data` returns.
    """

    __slots__ = ("alternates", "fields", "images", "is_sitemap", "loc", "news", "videos")

    def __init__(
        self,
        loc: str,
        is_sitemap: bool = False,
        details: _Details | None = None,
        *,
        lastmod: date | str | None = None,
    ) -> None:
        self.loc = loc
        self.is_sitemap = is_sitemap
        self.fields, self.alternates, self.images, self.videos, self.news = details or Details({})
        if lastmod:
            text = lastmod if isinstance(lastmod, str) else lastmod.isoformat()
            self.fields = self.fields | {"lastmod": text}

    def __reduce__(self) -> tuple[type["SitemapEntry"], tuple[str, bool, Details]]:
        details = Details(self.fields, self.alternates, self.images, self.videos, self.news)
        return SitemapEntry, (self.loc, self.is_sitemap, details)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SitemapEntry) and self.__reduce__() == other.__reduce__()

    def __repr__(self) -> str:
        return f"<SitemapEntry {self.loc!r}>"

    def to_data(self) -> tuple[Any, ...]:
        """Return the entry in built-in types alone, which `marshal` and `json` can store."""
        alternates = tuple(map(tuple, self.alternates))
        return (
            self.loc,
            self.is_sitemap,
            self.fields,
            alternates,
            self.images,
            self.videos,
            self.news,
        )

    @classmethod
    def from_data(cls, data: Sequence[Any]) -> Self:
        loc, is_sitemap, fields, alternates, images, videos, news = data
        alternates = tuple(map(Alternate._make, alternates))
        return cls(loc, is_sitemap, (fields, alternates, tuple(images), tuple(videos), news))

    @property
    def lastmod_text(self) -> str | None:
        """The date as the site wrote it, also when it cannot be read as one."""
        return self.fields.get("lastmod") or None

    @property
    def lastmod(self) -> datetime | None:
        return read_date(self.lastmod_text or "")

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
