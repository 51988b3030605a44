"""The text of the log lines about settings, files and refusals, and of the closing summary."""

import logging
from collections import Counter
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.log import logformatter_adapter
from twisted.python.failure import Failure as TwistedFailure

from ..formats.records import MAX_SIZE
from ..formats.text import printable
from ..formats.urls import Origin
from ..policy.config import Config
from ..policy.decisions import Reason, Refuse
from ..policy.files import ROBOTS_TXT, Copy, FetchFailure, FileKind, Source
from . import logger

# In each of the two closing lines.
_MOST_NAMED = 5
REUSE_IS_YOURS = "limits what you may keep and show of the content. No setting enforces that"
_DROP_SETTINGS = {
    "nofollow": "ROBOTS_NOFOLLOW",
    "rel_nofollow": "ROBOTS_REL_NOFOLLOW",
    "noindex": "ROBOTS_DROP_NOINDEX",
    "purpose": "ROBOTS_PURPOSE",
}


def is_debugging() -> bool:
    """Scrapy sets LOG_LEVEL on its handler, so the logger would build every line for nothing."""
    each: logging.Logger | None = logger
    while each:
        for handler in each.handlers:
            if handler.level <= logging.DEBUG:
                return True
        each = each.parent
    return False


def log_mode(config: Config) -> None:
    if config.report_only:
        logger.warning(
            "ROBOTS_REPORT_ONLY is set: delays, visiting hours, outages and page directives are "
            "counted in the robots/would_* stats, not enforced. Disallowed pages are %s. Remove "
            "the setting to obey in full.",
            "still refused, as ROBOTSTXT_OBEY is True" if config.obey else "counted and fetched",
        )
    elif not config.obey:
        logger.warning(
            "ROBOTSTXT_OBEY is False, so pages that sites disallow are fetched. %s",
            "Delays and rate limits are still kept, as ROBOTS_PACE is True."
            if config.paces
            else "Delays and rate limits are ignored too; ROBOTS_PACE = True would keep those.",
        )


def log_reuse(config: Config, url: str, reuse: str) -> None:
    logger.log(
        logging.WARNING if config.purpose else logging.INFO,
        "The Content-Signal for %s says use=%s, which %s. Other pages that say so are not logged.",
        *(printable(url), reuse, REUSE_IS_YOURS),
    )


def log_fetched(config: Config, kind: FileKind[Any], origin: Origin, copy: Copy[Any]) -> None:
    site = printable(origin.url)
    if kind is not ROBOTS_TXT:
        if problem := copy.file.problem:
            logger.info("The tdmrep.json of %s reserves nothing, as %s.", site, printable(problem))
    elif copy.file.truncated:
        logger.warning(
            "The robots.txt of %s is cut at the limit of %d MiB. Rules after that point are not "
            "obeyed; ROBOTS_OVERRIDES can give the ones that matter.",
            *(site, MAX_SIZE >> 20),
        )
    elif copy.source is Source.FORBIDDEN:
        logger.warning(
            "The robots.txt of %s answered HTTP %d, so %s. ROBOTS_DENY_ON_403 changes this.",
            *(site, copy.status),
            "the whole site is refused" if config.deny_on_403 else "all pages count as allowed",
        )


def log_fetch_failed(
    config: Config,
    kind: FileKind[Any],
    origin: Origin,
    failure: FetchFailure,
    is_first: bool,
    has_copy: bool,
) -> None:
    if has_copy:
        effect = "The old copy stays in force."
    elif not config.enforces:
        effect = "Its requests are sent all the same."
    elif failure.is_final:
        effect = "Its requests fail to their errbacks. Check that the address is right."
    elif not config.unreachable_wait:
        effect = "Nothing is sent there without it. Raise ROBOTS_UNREACHABLE_WAIT to wait for it."
    else:
        effect = "Its requests wait while it is tried again, within ROBOTS_UNREACHABLE_WAIT."
    logger.log(
        logging.WARNING if is_first else logging.DEBUG,
        "The %s of %s is unreachable (%s). %s",
        *(kind.name, printable(origin.url), failure.detail, effect),
    )


def log_download_error(crawler: Crawler, request: Request, error: Exception) -> None:
    """Log a request to a dead link as Scrapy would have. It logs no `IgnoreRequest` itself."""
    assert crawler.spider
    failure = TwistedFailure(error)  # type: ignore[no-untyped-call]
    entry = crawler.logformatter.download_error(failure, request, crawler.spider, str(error))
    settings = crawler.settings
    if request.errback or request.callback is NO_CALLBACK:
        # Whoever gets the error may handle it, which leaves Scrapy's "Gave up retrying".
        if request.meta.get("dont_retry") or not settings.getbool("RETRY_ENABLED"):
            return
        level = request.meta.get("give_up_log_level") or settings.get("RETRY_GIVE_UP_LOG_LEVEL")
        entry["level"] = logging.getLevelNamesMapping().get(level, level) or logging.ERROR
    logger.log(*logformatter_adapter(entry), extra={"spider": crawler.spider})


def log_site_failed(host: str, refusal: Refuse) -> None:
    logger.log(
        # These cost pages that the site does not forbid.
        logging.ERROR
        if refusal.reason in (Reason.UNREACHABLE, Reason.MAX_DELAY)
        else logging.WARNING,
        "Requests for %s fail to their errbacks: %s.",
        *(printable(host), refusal.detail),
    )


def log_dropped(what: str, url: str, page_url: str, cause: str) -> None:
    logger.warning(
        "Dropped %s %s, as %s asks (%s). %s changes this. Further drops on that host are "
        "logged at the DEBUG level.",
        *(what, printable(url), printable(page_url), cause, _DROP_SETTINGS[cause]),
    )


def log_blocked(url: str, page_url: str | None, refusal: Refuse) -> None:
    logger.warning(
        "Kept %s from loading %s: %s. The page may be incomplete, and its "
        'response.meta["robots_blocked"] lists what it lacks. ROBOTS_CHECK_SUBREQUESTS = False '
        "lets pages load anything. Further cases on that host are logged at the DEBUG level.",
        *(printable(page_url or "a browser page"), printable(url), refusal.detail),
    )


def log_followed_redirect(asked_for: str, url: str, refusal: Refuse) -> None:
    logger.warning(
        "The download handler followed a redirect from %s to %s, which may not be fetched: %s. "
        "The site has seen that request, and the response goes to the errback. To prevent it, "
        "turn off the handler's own redirects. Further cases on that host are logged at the "
        "DEBUG level.",
        *(printable(asked_for), printable(url), refusal.detail),
    )


def log_refusals(refusals: Counter[tuple[str, str]], enforced: int, waived: int) -> None:
    if not refusals:
        return
    # Report-only mode still enforces what Scrapy did, so there may be both kinds.
    note = ""
    if waived:
        note = f" ({enforced:,} enforced, {waived:,} report only)" if enforced else " (report only)"
    parts = (f"{n} by {cause} on {host}" for (host, cause), n in refusals.most_common(_MOST_NAMED))
    logger.info("Most refusals%s: %s", note, printable("; ".join(parts)))


def log_waits(waits: Counter[str], config: Config) -> None:
    rounded = ((site, round(seconds, 1)) for site, seconds in waits.most_common(_MOST_NAMED))
    if parts := [f"{seconds:.1f} s for {site}" for site, seconds in rounded if seconds]:
        note = " (report only)" if config.report_only else ""
        logger.info("Longest waits%s: %s", note, printable("; ".join(parts)))
