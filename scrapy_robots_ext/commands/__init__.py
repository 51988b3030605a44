"""The `scrapy robots` command and its options. Each subcommand has a module beside this one."""

import argparse

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError
from scrapy.settings import default_settings

_SUBCOMMANDS = ("check", "show", "lint", "sitemap", "report")
_COOKIES = "scrapy.downloadermiddlewares.cookies.CookiesMiddleware"

# The project says who we are and how to connect. What it does with a crawl must not run.
_FORCED = {
    "ROBOTSTXT_OBEY": True,
    "ROBOTS_REPORT_ONLY": False,
    "ROBOTS_AUDIT_LOG": None,
    "JOBDIR": None,
    "ITEM_PIPELINES": {},
    "SPIDER_MIDDLEWARES": {},
    "EXTENSIONS": {},
    "EXTENSIONS_BASE": {"scrapy.extensions.throttle.AutoThrottle": 0},
    "SCHEDULER": default_settings.SCHEDULER,
    "DUPEFILTER_CLASS": default_settings.DUPEFILTER_CLASS,
    "LOG_LEVEL": "WARNING",
    "LOG_FILE": None,
    "LOG_STDOUT": False,
}


class RobotsCommand(ScrapyCommand):
    """Scrapy loads this for every command, so it imports the subcommands only to run one."""

    default_settings = {"ROBOTS_UNREACHABLE_WAIT": 0}

    def syntax(self) -> str:
        return "check URL... | show SITE | lint SITE | sitemap SITE | report AUDIT_LOG..."

    def short_desc(self) -> str:
        return "Explain what a site asks of robots"

    def long_desc(self) -> str:
        return (
            "check: the verdict on each URL, given as arguments or on standard input. "
            "show: all that applies to our agent. lint: what the site's owner should fix. "
            "sitemap: the URLs in the site's sitemaps. "
            "report: judges audit logs again, given as files or folders. "
            "A SITE is a URL, a hostname or a local file. Exits with 0 when all is well, "
            "1 on a refusal or finding, and 2 on an error."
        )

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--agent", help="the product token or User-Agent to judge for")
        parser.add_argument("--json", action="store_true", help="print JSON Lines")
        parser.add_argument("--file", help="check: use this robots.txt, not the site's")
        parser.add_argument(
            "--count-sitemaps",
            dest="count",
            action="store_true",
            help="show: count the pages in the sitemaps, and say how long they would take",
        )
        parser.add_argument("--since", help="sitemap, show, report: from a date, or an age like 2h")
        parser.add_argument("--until", help="report: up to the start of this date, or an age")
        parser.add_argument("--host", help="report: only this host and its www. twin")
        parser.add_argument("--html", metavar="FILE", help="report: write a page to send to a site")
        parser.add_argument(
            "--clock-skew",
            metavar="SECONDS",
            default="0",
            help="report: how far two jobs' clocks may differ, if over a tenth of the gap",
        )

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        if not args or args[0] not in _SUBCOMMANDS:
            raise UsageError
        if unknown := [arg for arg in args if arg.startswith("-") and arg != "-"]:
            raise UsageError(f"unknown option {unknown[0]}", print_help=False)
        if args == ["report"]:
            raise UsageError("report needs audit logs, as files or folders", print_help=False)
        if args[0] not in ("check", "report") and len(args) != 2:
            raise UsageError(f"{args[0]} takes one argument", print_help=False)
        assert self.settings is not None
        self.project_scheduler = self.settings["SCHEDULER"]
        self.settings.setdict(_FORCED, "cmdline")
        if args[0] != "sitemap" and not opts.count:
            # robots.txt is fetched without cookies, and loading them is a tenth of a short run.
            self.settings.set("COOKIES_ENABLED", False, "cmdline")
            self.settings["DOWNLOADER_MIDDLEWARES_BASE"].pop(_COOKIES, None)
        if opts.agent:
            self.settings.set("ROBOTSTXT_USER_AGENT", opts.agent, "cmdline")
            self.settings.set("USER_AGENT", opts.agent, "cmdline")
        super().process_options(args, opts)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        from .runner import run_subcommand

        run_subcommand(self, args, opts, self.project_scheduler)
