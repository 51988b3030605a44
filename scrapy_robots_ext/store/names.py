"""The other names under which a site's turns and pauses may be stored.

Release 0.1.0 stored them by hostname, and so does a job without our ROBOTS_PACE_GROUPS.
"""

from collections.abc import Collection, Iterable

from ..policy.sites import Sites
from .turns import PREFIX


class Names:
    """`stored_keys` are the keys of the store's turns. Only groups need them."""

    def __init__(self, sites: Sites, groups: Collection[str], stored_keys: Iterable[str]) -> None:
        self._sites = sites
        self._groups = groups
        found: dict[str, list[str]] = {}
        for key in stored_keys:
            name = key.removeprefix(PREFIX)
            # The claim to fetch a file is a turn that is named for its URL.
            if "://" not in name and (site := self.site_of(name)) in groups and site != name:
                found.setdefault(site, []).append(key)
        self._members = {site: tuple(keys) for site, keys in found.items()}

    def site_of(self, name: str) -> str:
        return name if name in self._groups else self._sites.key(name)

    def other_keys(self, site: str) -> tuple[str, ...]:
        return self._members.get(site, ()) if site in self._groups else (f"{PREFIX}www.{site}",)
