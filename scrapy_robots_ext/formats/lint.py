"""What a site's owner should fix in a robots.txt."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .agents import listed_agents, product_token
from .pace import NO_PACE, read_pace
from .records import (
    ALLOW,
    CRAWL_DELAY,
    DISALLOW,
    MAX_SIZE,
    REQUEST_RATE,
    SITEMAP,
    USER_AGENT,
    VISIT_TIME,
    Record,
    Records,
    as_text,
    read_lines,
    whole_lines,
)
from .urls import origin_of
from .usage import USAGE_FIELDS, read_preferences, read_reuse, split_path

_PACE_FORMS = {CRAWL_DELAY: "10 or 0.5", REQUEST_RATE: "1/10s", VISIT_TIME: "0400-0845"}
_PLAIN_NUMBER = re.compile(r"[0-9]*\.?[0-9]+")
_HTML = re.compile(rb"\s*<(?:!doctype|html|head|body|pre)", re.IGNORECASE)
_FULL_WIDTH = re.compile("[\uff01-\uff0f\uff1a-\uff20]")
_FIELD_NAME = re.compile(r"\s*([A-Za-z][\w -]*?)\s*(?:[:\uff1a]|\s\S+\s*$)")
# Others read these: Yandex the first two, and clients of RSL the last.
_OTHER_FIELDS = ("host", "clean-param", "license")


class Finding(NamedTuple):
    """One thing to fix in a robots.txt."""

    line: int
    code: str
    message: str


def lint(body: bytes | str) -> list[Finding]:
    raw_lines = read_lines(body)
    lines, records = [as_text(line) for line in raw_lines], list(Records(raw_lines))
    findings = [*_groups(records), *(each for record in records for each in _value(record))]
    served = whole_lines(body).splitlines()
    html = next((number for number, line in enumerate(served, 1) if _HTML.match(line)), None)
    if html:
        findings.append(Finding(html, "html", "this is HTML: serve robots.txt as plain text"))
    fields = {number: field for number, field, _ in records}
    for number, line_text in enumerate(lines, 1):
        content = line_text.partition("#")[0].strip()
        if content and (number in fields or not html):
            findings += _spelling(number, content, fields.get(number))
    if len(body) > MAX_SIZE:
        message = f"the file is larger than {MAX_SIZE >> 20} MiB: the rest is not read"
        findings.append(Finding(len(lines), "too-large", message))
    return sorted(findings)


def _spelling(number: int, content: str, field: str | None) -> Iterator[Finding]:
    if found := _FULL_WIDTH.search(content):
        plain = chr(ord(found[0]) - 0xFEE0)
        yield Finding(number, "full-width", f"write '{plain}', not the full-width '{found[0]}'")
    written = _FIELD_NAME.match(content[:200])
    name = written[1] if written else content[:40]
    if field is None:
        if name.lower() not in _OTHER_FIELDS:
            yield Finding(number, "unknown-field", f"'{name}' is no known field: it is skipped")
    elif not content.lower().startswith(field.lower()) or content[len(field) :][:1].isalpha():
        yield Finding(number, "misspelt-field", f"write '{field}', not '{name}'")
    elif not content[len(field) :].lstrip().startswith((":", "\uff1a")):
        yield Finding(number, "missing-colon", f"write a colon after '{field}'")


def _value(record: Record) -> Iterator[Finding]:
    number, field, value = record
    if field in (ALLOW, DISALLOW) and value and not value.startswith(("/", "*")):
        yield Finding(
            number, "never-matches", "a path that starts with neither / nor * never matches"
        )
    elif field is USER_AGENT:
        yield from _agents(number, value)
    elif field in _PACE_FORMS:
        is_odd = field is CRAWL_DELAY and not _PLAIN_NUMBER.fullmatch(value[:50])
        if is_odd or read_pace([record]) is NO_PACE:
            message = f"crawlers may not read this {field}: write it like {_PACE_FORMS[field]}"
            yield Finding(number, "unreadable-pace", message)
    elif field is SITEMAP and origin_of(value) is None:
        yield Finding(number, "relative-sitemap", "a Sitemap line needs a whole http(s) URL")
    elif field in USAGE_FIELDS and not (
        read_preferences(split_path(value)[1]) or read_reuse(value)
    ):
        yield Finding(number, "unreadable-usage", f"this {field} states no known preference")


def _agents(number: int, value: str) -> Iterator[Finding]:
    agents = listed_agents(value[:1000])
    if len(agents) > 1:
        message = "most crawlers read one name only: give each a User-agent line of its own"
        yield Finding(number, "agent-list", message)
    elif agents and not value.startswith(token := product_token(agents[0][:300])):
        message = f"most crawlers will not find their name in this: write 'User-agent: {token}'"
        yield Finding(number, "agent-string", message)


def _groups(records: list[Record]) -> Iterator[Finding]:
    any_group = in_rules = False
    lone_pace: Record | None = None
    for record in records:
        number, field, _ = record
        if field is USER_AGENT:
            if lone_pace:
                message = (
                    f"{lone_pace[1]} does not end a group, so the rules after line {number} also "
                    "bind the agents above: add 'Allow: /' here if they should not"
                )
                yield Finding(lone_pace[0], "swallowed-group", message)
            any_group, in_rules, lone_pace = True, False, None
        elif not any_group and field in (ALLOW, DISALLOW):
            yield Finding(number, "outside-group", f"{field} before any User-agent binds nobody")
        elif not any_group and field in _PACE_FORMS:
            message = f"most crawlers skip a {field} before any User-agent: move it into a group"
            yield Finding(number, "outside-group", message)
        elif field in (ALLOW, DISALLOW):
            in_rules, lone_pace = True, None
        elif field in _PACE_FORMS and not in_rules:
            lone_pace = record
