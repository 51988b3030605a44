"""Reads a crawler's settings, and checks that they install what must go together."""

import dataclasses

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from .compat.commands import running_command
from .policy.config import Config, SettingError

# Each relies on the others: with one missing, requests would go unchecked or never end.
_REQUIRED = {
    "scrapy_robots_ext.RobotsMiddleware": "DOWNLOADER_MIDDLEWARES",
    "scrapy_robots_ext.RobotsGate": "DOWNLOADER_MIDDLEWARES",
    "scrapy_robots_ext.RobotsThrottle": "EXTENSIONS",
}
# Someone is watching these, and plain Scrapy fails them as soon as its retries are spent.
_INTERACTIVE_COMMANDS = ("check", "fetch", "parse", "shell")
# Long enough for three tries, as many as Scrapy makes.
_INTERACTIVE_WAIT = 1.0
# Set by `scrapy robots`, which must share the workers' pace but not their queue.
PROJECT_SCHEDULER = "_ROBOTS_PROJECT_SCHEDULER"


def read_config(settings: BaseSettings) -> Config:
    _require_components(settings)
    config = Config.read(settings.get)
    is_wait_typed = (
        settings.getpriority("ROBOTS_UNREACHABLE_WAIT") == SETTINGS_PRIORITIES["cmdline"]
    )
    if not is_wait_typed and running_command() in _INTERACTIVE_COMMANDS:
        wait = min(config.unreachable_wait, _INTERACTIVE_WAIT)
        config = dataclasses.replace(config, unreachable_wait=wait)
    is_obey_chosen = (settings.getpriority("ROBOTSTXT_OBEY") or 0) > SETTINGS_PRIORITIES["addon"]
    if config.report_only and not is_obey_chosen:
        # The add-on's own default is not something that the project obeyed before.
        return dataclasses.replace(config, obey=False)
    return config


def uses_scrapy_redis(settings: BaseSettings, setting: str = "SCHEDULER") -> bool:
    classes = load_object(settings[setting] or object).__mro__
    return any(each.__module__ == "scrapy_redis.scheduler" for each in classes)


def is_queue_kept(settings: BaseSettings) -> bool:
    """Tell whether the scheduler's requests outlive the run."""
    if uses_scrapy_redis(settings):
        return settings.getbool("SCHEDULER_PERSIST")
    return bool(settings.get("JOBDIR"))


def _require_components(settings: BaseSettings) -> None:
    for path, setting in _REQUIRED.items():
        listed = [
            load_object(key) for key, at in settings.getwithbase(setting).items() if at is not None
        ]
        if not any(
            isinstance(each, type) and issubclass(each, load_object(path)) for each in listed
        ):
            raise SettingError(f"{setting} must list {path}, or ADDONS scrapy_robots_ext.Addon")
