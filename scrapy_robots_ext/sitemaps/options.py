"""A spider's `sitemap_*` attributes, validated. They may arrive as strings, through `-a`."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any, Self

from ..formats.dates import read_date, read_duration
from ..formats.urls import Origin, origin_of
from ..policy.config import SettingError, read_flag

EntryFilter = Callable[[Iterable[dict[str, Any]]], Iterable[dict[str, Any]]]
Callback = Callable[..., Any] | None

_ANY = re.compile("")


@dataclass(frozen=True)
class SitemapOptions:
    """The attributes that say which sitemaps are read, and which of their pages are used."""

    urls: tuple[str, ...] = ()
    rules: tuple[tuple[re.Pattern[str], Callback], ...] = ()
    follow: tuple[re.Pattern[str], ...] = (_ANY,)
    alternate_links: bool = False
    since: datetime | None = None
    trust_index_dates: bool = False
    filter: EntryFilter | None = None
    # The name of the callback that must run before seeding begins.
    after: str | None = None

    @classmethod
    def of(cls, spider: Any, entry_filter: EntryFilter | None) -> Self:
        urls, follow = spider.sitemap_urls, spider.sitemap_follow
        urls = re.split(r"[\s,]+(?=https?://)", urls.strip()) if isinstance(urls, str) else urls
        for url in urls:
            if origin_of(url) is None:
                raise SettingError(f"sitemap_urls must hold http(s) URLs, not {url!r}")
        rules = tuple(
            (re.compile(pattern), getattr(spider, target) if isinstance(target, str) else target)
            for pattern, target in spider.sitemap_rules
        )
        return cls(
            tuple(urls),
            rules,
            tuple(map(re.compile, [follow] if isinstance(follow, str) else follow)),
            _flag(spider, "sitemap_alternate_links"),
            read_since(spider.sitemap_since, "sitemap_since"),
            _flag(spider, "sitemap_trust_index_dates"),
            entry_filter,
            _callback_name(spider, spider.sitemap_after),
        )

    @cached_property
    def urls_by_origin(self) -> dict[Origin, list[str]]:
        found: dict[Origin, list[str]] = {}
        for url in self.urls:
            if origin := origin_of(url):
                found.setdefault(origin, []).append(url)
        return found

    def follows(self, url: str) -> bool:
        return any(pattern.search(url) for pattern in self.follow)


def _callback_name(spider: Any, name: str | None) -> str | None:
    if name and not (isinstance(name, str) and callable(getattr(spider, name, None))):
        raise SettingError(f"sitemap_after must be the name of a spider's method, not {name!r}")
    return name or None


def _flag(spider: Any, name: str) -> bool:
    try:
        return read_flag(getattr(spider, name))
    except KeyError:
        raise SettingError(f"{name} must be True or False") from None


def read_since(value: date | timedelta | str | None, name: str) -> datetime | None:
    if value is None or value == "":
        return None
    text = value.isoformat() if isinstance(value, date) else str(value)
    age = value.total_seconds() if isinstance(value, timedelta) else read_duration(text)
    if age is not None:
        now = datetime.now(UTC)
        return now - timedelta(seconds=min(age, now.timestamp()))
    if moment := read_date(text):
        return moment
    raise SettingError(f"{name} must be a date (2026-05-31) or an age (2h, 7d), not {value!r}")
