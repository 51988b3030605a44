"""`scrapy robots check`, the verdict on each URL, and `lint`, what a site's owner should fix."""

import argparse
import io
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import gatherResults

from ..formats.lint import lint
from ..formats.robotstxt import RobotsTxt
from ..formats.urls import Origin, origin_of
from ..policy.decisions import Go, Refuse
from ..policy.files import Copy
from .output import ERROR, FOUND, OK, CommandError, say, say_json
from .site_files import LOCAL, SiteReader, read_file

_SITES_AT_ONCE = 32
_WORDS = {True: "allowed", False: "refused", None: "error  "}


class _UrlVerdict(NamedTuple):
    """What `check` prints for one URL."""

    # None on an error.
    allowed: bool | None
    rule: str | None
    line: int | None
    cause: str


async def check(reader: SiteReader, arguments: list[str], opts: argparse.Namespace) -> int:
    urls = arguments if arguments and arguments != ["-"] else _read_input()
    if not urls:
        raise CommandError("check needs URLs, as arguments or on standard input")
    local = read_file(opts.file)[0] if opts.file else None
    results: dict[str, _UrlVerdict] = {}
    by_origin: dict[Origin, list[str]] = defaultdict(list)
    for url in urls:
        if origin := origin_of(url) or (LOCAL if local and url.startswith("/") else None):
            by_origin[origin].append(url)
        else:
            results[url] = _UrlVerdict(None, None, None, "not an http(s) URL")
    sites = iter(by_origin.items())
    workers = [_judge(reader, sites, local, results) for _ in range(_SITES_AT_ONCE)]
    await maybe_deferred_to_future(gatherResults(map(deferred_from_coro, workers)))
    in_order = ((url, results[url]) for url in urls)
    if opts.json:
        for url, result in in_order:
            say_json({"url": url, **result._asdict()})
    else:
        say(*(f"{_WORDS[result.allowed]}  {url}  {result.cause}" for url, result in in_order))
    verdicts = {result.allowed for result in results.values()}
    return ERROR if None in verdicts else FOUND if False in verdicts else OK


def _read_input() -> list[str]:
    text = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape")
    return [url for line in text if (url := line.strip()) and not url.startswith("#")]


async def _judge(
    reader: SiteReader,
    sites: Iterator[tuple[Origin, list[str]]],
    local: Copy[RobotsTxt] | None,
    results: dict[str, _UrlVerdict],
) -> None:
    for origin, urls in sites:
        try:
            target = await reader.load(origin, local, asked="" if local else urls[0])
            for url in urls:
                results[url] = _verdict_of(
                    await reader.judge(target, url), is_local=local is not None
                )
        except CommandError as error:
            results.update(dict.fromkeys(urls, _UrlVerdict(None, None, None, str(error))))


def _verdict_of(decision: Go | Refuse, *, is_local: bool) -> _UrlVerdict:
    _, rule, line = verdict = decision.verdict
    if isinstance(decision, Refuse):
        return _UrlVerdict(False, rule, line, decision.detail)
    return _UrlVerdict(True, rule, line, str(verdict) if rule or is_local else decision.basis)


async def lint_site(sites: SiteReader, arguments: list[str], opts: argparse.Namespace) -> int:
    _, body, fetch, _ = await sites.read(arguments[0])
    findings = lint(body)
    for finding in findings:
        if opts.json:
            say_json(finding._asdict())
        else:
            say(f"line {finding.line}: {finding.message} [{finding.code}]")
    if not findings and not opts.json:
        say(f"Nothing to fix ({fetch}).")
    return FOUND if findings else OK
