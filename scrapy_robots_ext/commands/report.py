"""`scrapy robots report`: what the audit logs prove."""

import argparse
import sys
from collections.abc import Callable
from contextlib import closing
from math import inf
from pathlib import Path
from typing import Any

from ..audit.report.json_output import say_as_json
from ..audit.report.review import review_logs
from ..audit.report.spool import Listings
from ..audit.report.text_output import say_as_text
from ..audit.review.findings import Outcome
from ..audit.review.scope import Scope
from ..formats.agents import product_token
from ..formats.audit import LINE_START
from ..formats.dates import read_duration, show_time
from ..formats.unpack import is_gzip
from ..formats.urls import origin_of
from ..policy.config import Config
from ..sitemaps.options import read_since
from .output import FOUND, OK, CommandError, stop_printing


def report(arguments: list[str], opts: argparse.Namespace, setting: Callable[[str], Any]) -> int:
    scope, groups = _scope(opts), Config.read(setting).pace_groups
    if opts.html:
        _keep_logs_safe(Path(opts.html))
    with closing(Listings()) as listings:
        review = review_logs(arguments, scope, groups, listings.add_fault, listings.bypasses.add)
        if opts.html:
            # Imported late, as loading Jinja takes longer than a small report.
            from ..audit.report.page import render

            Path(opts.html).write_text(render(review), encoding="utf-8")
        try:
            (say_as_json if opts.json else say_as_text)(review, listings)
            sys.stdout.flush()
        except BrokenPipeError:
            # A reader that leaves early must not turn a finding into a pass.
            stop_printing()
    return FOUND if review.outcome in (Outcome.BROKEN, Outcome.UNPROVEN) else OK


def _scope(opts: argparse.Namespace) -> Scope:
    since, until = read_since(opts.since, "--since"), read_since(opts.until, "--until")
    if since and until and since >= until:
        raise CommandError(
            f"--until must be later than --since. It stands for {show_time(until.timestamp())}, "
            "the first moment that is left out: for one whole day, give the day after."
        )
    return Scope(
        host=None if opts.host is None else _hostname(opts.host),
        since=since.timestamp() if since else -inf,
        until=until.timestamp() if until else inf,
        token=opts.agent and product_token(opts.agent).lower(),
        clock_skew=_seconds(opts.clock_skew),
    )


def _hostname(text: str) -> str:
    origin = origin_of(text.strip() if "://" in text else f"https://{text.strip()}")
    if origin is None:
        raise CommandError(f"--host must be a hostname, a URL or a group's name, not {text!r}")
    return origin.host


def _seconds(text: str) -> float:
    seconds = read_duration(text if text[-1:].isalpha() else f"{text}s")
    if seconds is None:
        raise CommandError(f"--clock-skew must be seconds or a duration like 500ms, not {text!r}")
    return seconds


def _keep_logs_safe(target: Path) -> None:
    """`--html audit/*` would otherwise write the page over the first log."""
    if target.is_file():
        with target.open("rb") as file:
            start = file.read(100)
        if is_gzip(start) or LINE_START in start:
            raise CommandError(f"--html would overwrite {target}, which looks like an audit log")
