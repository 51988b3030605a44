"""Gets the robots.txt that an argument names, as a crawl would."""

import re
from pathlib import Path

from scrapy import Request

from ...decisions.outcomes import Answer, Copy, Source
from ...decisions.policy import Target
from ...formats.records import MAX_SIZE
from ...formats.urls import Origin, origin_of
from ..crawl.state import CrawlState
from ..exceptions import RobotsRefusal
from .output import CommandError

# Stands in for the site when a local file is judged.
LOCAL = Origin("https://local.invalid", "local.invalid")
_FILE_NAME = re.compile(r"^[./~]|^[^/]*\.(?:txt|xml|gz)$|^[^./:]+/")


def is_file(argument: str) -> bool:
    """A mistyped file name counts as a file, so that it is never looked up as a host."""
    if "://" in argument:
        return False
    return Path(argument).is_file() or (
        not argument.startswith("localhost/") and _FILE_NAME.search(argument) is not None
    )


def site_origin(argument: str) -> Origin:
    origin = origin_of(argument if "://" in argument else f"https://{argument}")
    if origin is None:
        raise CommandError(f"{argument} is not an http(s) URL")
    return origin


def read_file(path: str) -> tuple[Copy, bytes]:
    with Path(path).open("rb") as file:
        body = file.read(MAX_SIZE + 1)
    return Copy.of(Answer(Source.OVERRIDE, 200, path, body)), body


async def load(state: CrawlState, origin: Origin, local: Copy | None = None) -> Target:
    """Make the origin's rules known, from the site or from a local file."""
    target = Target(origin, state.identity.default_token, False)
    if local:
        state.origins.succeed(origin, local)
        return target
    try:
        await state.wait_for_file(Request(origin.url), target)
    except RobotsRefusal as error:
        cause = str(error)
    except ValueError as error:
        raise CommandError(f"{origin.url} is not a valid URL: {error}") from None
    else:
        cause = ""
    known = state.origins[origin]
    if known.copy is None:
        cause = str(known.failure) if known.failure else cause
        raise CommandError(f"{origin.url}: {cause}")
    return target


async def read_site(state: CrawlState, site: str) -> tuple[Copy, bytes, str]:
    """Return the site's copy, its body, and how it was got."""
    if is_file(site):
        return *read_file(site), f"the local file {site}"
    origin = site_origin(site)
    bodies: list[bytes] = []
    state.fetcher.on_body = bodies.append
    await load(state, origin)
    known = state.origins[origin]
    assert known.copy
    fetch = f"HTTP {known.copy.status} from {known.copy.url}: {known.copy.source}"
    if known.failure:
        fetch += f", a stale copy ({known.failure.detail})"
    return known.copy, bodies[-1], fetch
