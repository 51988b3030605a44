"""`scrapy robots check`: the verdict on each URL."""

import argparse
import io
import sys
from collections.abc import Iterator
from typing import Any

from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import gatherResults

from ...decisions.outcomes import Copy
from ...formats.urls import Origin, origin_of
from ..crawl.state import CrawlState
from .output import ERROR, FOUND, OK, CommandError, say, say_json
from .source import LOCAL, load, read_file

_SITES_AT_ONCE = 32


async def check(state: CrawlState, arguments: list[str], opts: argparse.Namespace) -> int:
    urls = arguments if arguments and arguments != ["-"] else _read_input()
    if not urls:
        raise CommandError("check needs URLs, as arguments or on standard input")
    local = read_file(opts.file)[0] if opts.file else None
    results: dict[str, dict[str, Any]] = {}
    by_origin: dict[Origin, list[str]] = {}
    for url in urls:
        if origin := origin_of(url) or (LOCAL if local and url.startswith("/") else None):
            by_origin.setdefault(origin, []).append(url)
        else:
            results[url] = _error(url, "not an http(s) URL")
    sites = iter(by_origin.items())
    workers = [_judge(state, sites, local, results) for _ in range(_SITES_AT_ONCE)]
    await maybe_deferred_to_future(gatherResults(map(deferred_from_coro, workers)))
    for url in urls:
        result = results[url]
        if opts.json:
            say_json(result)
        else:
            verdict = {True: "allowed", False: "refused", None: "error"}[result["allowed"]]
            say(f"{verdict:7}  {url}  {result['cause']}")
    verdicts = {result["allowed"] for result in results.values()}
    return ERROR if None in verdicts else FOUND if False in verdicts else OK


def _read_input() -> list[str]:
    text = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape")
    return [url for line in text if (url := line.strip()) and not url.startswith("#")]


async def _judge(
    state: CrawlState,
    sites: Iterator[tuple[Origin, list[str]]],
    local: Copy | None,
    results: dict[str, dict[str, Any]],
) -> None:
    for origin, urls in sites:
        try:
            target = await load(state, origin, local)
        except CommandError as error:
            results.update({url: _error(url, str(error)) for url in urls})
            continue
        for url in urls:
            ruling = state.policy.judge(target, url)
            refusal = ruling.refusal
            verdict = refusal.verdict if refusal else ruling.verdict
            cause = str(verdict) if verdict.rule or local else ruling.basis
            results[url] = {
                "url": url,
                "allowed": refusal is None,
                "rule": verdict.rule,
                "line": verdict.line,
                "cause": refusal.detail if refusal else cause,
            }


def _error(url: str, cause: str) -> dict[str, Any]:
    return {"url": url, "allowed": None, "rule": None, "line": None, "cause": cause}
