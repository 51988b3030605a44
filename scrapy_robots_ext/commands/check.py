"""`scrapy robots check`: the verdict on each URL."""

import argparse
import io
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import gatherResults

from ..formats.robotstxt import RobotsTxt
from ..formats.urls import Origin, origin_of
from ..policy.decisions import Go, Refuse
from ..policy.files import Copy
from .output import ERROR, FOUND, OK, CommandError, say, say_json
from .source import LOCAL, SiteReader, read_file

_SITES_AT_ONCE = 32
_WORDS = {True: "allowed", False: "refused", None: "error  "}


class _Result(NamedTuple):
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
    results: dict[str, _Result] = {}
    by_origin: dict[Origin, list[str]] = defaultdict(list)
    for url in urls:
        if origin := origin_of(url) or (LOCAL if local and url.startswith("/") else None):
            by_origin[origin].append(url)
        else:
            results[url] = _Result(None, None, None, "not an http(s) URL")
    sites = iter(by_origin.items())
    workers = [_judge(reader, sites, local, results) for _ in range(_SITES_AT_ONCE)]
    await maybe_deferred_to_future(gatherResults(map(deferred_from_coro, workers)))
    answers = ((url, results[url]) for url in urls)
    if opts.json:
        for url, result in answers:
            say_json({"url": url, **result._asdict()})
    else:
        say(*(f"{_WORDS[result.allowed]}  {url}  {result.cause}" for url, result in answers))
    verdicts = {result.allowed for result in results.values()}
    return ERROR if None in verdicts else FOUND if False in verdicts else OK


def _read_input() -> list[str]:
    text = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape")
    return [url for line in text if (url := line.strip()) and not url.startswith("#")]


async def _judge(
    reader: SiteReader,
    sites: Iterator[tuple[Origin, list[str]]],
    local: Copy[RobotsTxt] | None,
    results: dict[str, _Result],
) -> None:
    for origin, urls in sites:
        try:
            target = await reader.load(origin, local, asked="" if local else urls[0])
            for url in urls:
                results[url] = _result(await reader.judge(target, url), is_local=local is not None)
        except CommandError as error:
            results.update(dict.fromkeys(urls, _Result(None, None, None, str(error))))


def _result(decision: Go | Refuse, *, is_local: bool) -> _Result:
    _, rule, line = verdict = decision.verdict
    if isinstance(decision, Refuse):
        return _Result(False, rule, line, decision.detail)
    return _Result(True, rule, line, str(verdict) if rule or is_local else decision.basis)
