"""Runs a subcommand, inside a crawler where it needs one, and sets the exit code."""

import argparse
import gc
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from scrapy import Spider
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler

from ..addon import Addon
from ..policy.config import Config, SettingError
from ..settings import PROJECT_SCHEDULER
from ..store.sharing import open_configured_store
from ..wiring import Wiring, schedulers_store
from .check import check, lint_site
from .output import ERROR, OK, CommandError, complain, stop_printing
from .show import Forecaster, show
from .site_files import SiteReader, is_file
from .sitemap import list_sitemap

_Subcommand = Callable[[list[str], argparse.Namespace], Awaitable[int]]


def _subcommands(crawler: Crawler) -> dict[str, _Subcommand]:
    wiring = Wiring.of(crawler)
    sites = SiteReader(
        wiring.admission,
        wiring.fetcher,
        wiring.identity,
        wiring.held_requests,
        wiring.robots,
        wiring.reservations,
        wiring.routes,
    )
    forecaster = Forecaster(crawler, sites, wiring.config.max_delay)
    return {
        "check": partial(check, sites),
        "show": partial(show, sites, wiring.config, forecaster),
        "lint": partial(lint_site, sites),
        "sitemap": partial(list_sitemap, crawler),
    }


def run_subcommand(
    command: ScrapyCommand, args: list[str], opts: argparse.Namespace, project_scheduler: object
) -> None:
    class CommandSpider(Spider):
        """Runs the subcommand in place of start requests."""

        name = "robots"

        async def start(self) -> AsyncIterator[Any]:
            gc.freeze()
            with _ending_cleanly(command):
                command.exitcode = await _subcommands(self.crawler)[args[0]](args[1:], opts)
            return
            yield

    # What is loaded stays until the process ends. Searching it for garbage, now and once the
    # crawler is built, would take a fifth of a short run's time.
    gc.freeze()
    command.exitcode = ERROR
    with _ending_cleanly(command):
        if args[0] == "report":
            # Imported late, so that the other subcommands do not load the report.
            from .report import report

            assert command.settings is not None
            command.exitcode = report(args[1:], opts, command.settings.get)
            return
        process = command.crawler_process
        assert process
        # The other subcommands ask for no pages, and so work without the workers' Redis.
        if opts.count or (args[0] == "sitemap" and not is_file(args[1])):
            process.settings.set(PROJECT_SCHEDULER, project_scheduler, "cmdline")
        # Tried first, because a crawler that fails to start prints a traceback.
        config, open_named = Config.read(process.settings.get), schedulers_store(process.settings)
        if config.store or open_named:
            open_configured_store(config, open_named).close()
        process.settings.setdefault_in_component_priority_dict("ADDONS", Addon, 100)
        process.crawl(CommandSpider)
        process.start()


@contextmanager
def _ending_cleanly(command: ScrapyCommand) -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        stop_printing()
        command.exitcode = OK
    except (CommandError, OSError, SettingError) as error:
        complain(str(error))
