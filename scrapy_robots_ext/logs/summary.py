"""The closing log lines on which sites cost the crawl most pages and time."""

from collections import Counter

from ..formats.text import printable
from ..policy.config import Config
from . import logger

_TOP = 5


def log_refusals(refusals: Counter[tuple[str, str]], enforced: int, waived: int) -> None:
    if not refusals:
        return
    # Report-only mode still enforces what Scrapy did, so there may be both kinds.
    note = ""
    if waived:
        note = f" ({enforced:,} enforced, {waived:,} report only)" if enforced else " (report only)"
    parts = (f"{n} by {cause} on {host}" for (host, cause), n in refusals.most_common(_TOP))
    logger.info("Most refusals%s: %s", note, printable("; ".join(parts)))


def log_waits(waits: Counter[str], config: Config) -> None:
    rounded = ((site, round(seconds, 1)) for site, seconds in waits.most_common(_TOP))
    if parts := [f"{seconds:.1f} s for {site}" for site, seconds in rounded if seconds]:
        note = " (report only)" if config.report_only else ""
        logger.info("Longest waits%s: %s", note, printable("; ".join(parts)))
