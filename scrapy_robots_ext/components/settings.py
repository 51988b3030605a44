"""Reads a crawler's settings, and checks that they install what must go together."""

import dataclasses

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from ..decisions.config import Config, SettingError

# Each relies on the others: with one missing, requests would go unchecked or never end.
_REQUIRED = {
    "scrapy_robots_ext.RobotsMiddleware": "DOWNLOADER_MIDDLEWARES",
    "scrapy_robots_ext.RobotsGate": "DOWNLOADER_MIDDLEWARES",
    "scrapy_robots_ext.RobotsThrottle": "EXTENSIONS",
}


def read_config(settings: BaseSettings) -> Config:
    _require_components(settings)
    config = Config.read(settings.get)
    is_obey_chosen = (settings.getpriority("ROBOTSTXT_OBEY") or 0) > SETTINGS_PRIORITIES["addon"]
    if config.report_only and not is_obey_chosen:
        # The add-on's own default is not something that the project obeyed before.
        return dataclasses.replace(config, obey=False)
    return config


def _require_components(settings: BaseSettings) -> None:
    for path, setting in _REQUIRED.items():
        listed = [
            load_object(key) for key, at in settings.getwithbase(setting).items() if at is not None
        ]
        if not any(
            isinstance(each, type) and issubclass(each, load_object(path)) for each in listed
        ):
            raise SettingError(f"{setting} must list {path}, or ADDONS scrapy_robots_ext.Addon")
