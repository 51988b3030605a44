"""How far seeding has come, as a JOBDIR keeps it in `spider.state`."""

from typing import Any

from ..fetch.route import Route
from ..policy.config import SettingError

# Part of the JOBDIR format: the key in `spider.state`, and the version of its value.
_KEY, _VERSION = "sitemap_seeds", 2


class Progress:
    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        saved = state.setdefault(_KEY, {"version": _VERSION, "sites": {}, "done": set()})
        if saved["version"] > _VERSION:
            raise SettingError("The JOBDIR's sitemap progress was written by a later release")
        if saved["version"] == 1:
            saved |= {"version": _VERSION, "has_plain_seeds": True}
        self._saved = saved
        # By origin: those that are not yet seeded to the end, and their start pages' folders.
        self.unfinished: dict[str, Route] = saved["sites"]
        self.folders: dict[str, list[str]] = saved.setdefault("folders", {})
        # By origin: the sitemaps that its start pages link to.
        self.links: dict[str, list[str]] = saved.setdefault("links", {})
        # The (site, URL) of each sitemap whose every page is with the scheduler.
        self.done: set[tuple[str, str]] = saved["done"]
        # Version 1 left its seeds in the duplicate filter as if they were the spider's own.
        self.has_plain_seeds: bool = saved.get("has_plain_seeds", False)
        # An earlier run got past `sitemap_after`.
        self.was_released: bool = saved.get("is_released", False)

    def release(self) -> None:
        self._saved["is_released"] = True

    def finish(self, origin_url: str) -> None:
        self.unfinished.pop(origin_url, None)
        self.folders.pop(origin_url, None)
        self.links.pop(origin_url, None)

    def forget(self) -> None:
        """Have the next run of a finished job read the sitemaps afresh."""
        if not self.has_plain_seeds:
            self._state.pop(_KEY, None)
        self.done.clear()
