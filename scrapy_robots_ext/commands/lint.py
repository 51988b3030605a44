"""`scrapy robots lint`: what a site's owner should fix."""

import argparse

from ..formats.lint import lint
from .output import FOUND, OK, say, say_json
from .source import SiteReader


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
