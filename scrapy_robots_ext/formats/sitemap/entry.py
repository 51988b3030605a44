"""One page or child sitemap, as a sitemap lists it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ..dates import read_date, read_period


class Alternate(NamedTuple):
    href: str
    hreflang: str | None


@dataclass(slots=True)
class SitemapEntry:
    """Values stay raw strings until they are asked for, since most never are.

    Requests in a JOBDIR hold pickled entries: this module's path and these fields are a
    stored format.
    """

    loc: str
    is_sitemap: bool = False
    fields: dict[str, str] = field(default_factory=dict)
    alternates: tuple[Alternate, ...] = ()
    images: tuple[dict[str, str], ...] = ()
    videos: tuple[dict[str, str], ...] = ()
    news: dict[str, str] | None = None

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
