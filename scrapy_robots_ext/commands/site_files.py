"""Gets the robots.txt that an argument names, as a crawl would."""

import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from scrapy import Request

from ..fetch.fetcher import Fetcher
from ..fetch.route import Routes, for_fetch
from ..formats.records import MAX_SIZE
from ..formats.robotstxt import RobotsTxt
from ..formats.tdmrep import TdmRep
from ..formats.urls import Origin, origin_of
from ..identity import Identity
from ..policy.admission import Admission
from ..policy.decisions import Decision, Go, Reason, Refuse, Target, Wait
from ..policy.files import ROBOTS_TXT, TDMREP, Copy, FileResponse, Source
from ..policy.origins import Origins
from ..waiting import HeldRequests, Waiter
from .output import CommandError

# Stands in for the site when a local file is judged.
LOCAL = Origin("https://local.invalid", "local.invalid")
_VERDICTS = (Reason.RULE, Reason.BANNED, Reason.PURPOSE, Reason.MAX_DELAY)
_FILE_NAME = re.compile(r"^[./~]|^[^/]*\.(?:txt|xml|gz)$|^[^./:]+/")


def is_file(argument: str) -> bool:
    """A mistyped file name counts as a file, so that it is never looked up as a host."""
    if "://" in argument:
        return False
    return Path(argument).is_file() or (
        not argument.startswith("localhost/") and _FILE_NAME.search(argument) is not None
    )


def site_url(argument: str) -> str:
    return argument if "://" in argument else f"https://{argument}"


def site_origin(argument: str) -> Origin:
    origin = origin_of(site_url(argument))
    if origin is None:
        raise CommandError(f"{argument} is not an http(s) URL")
    return origin


def read_file(path: str) -> tuple[Copy[RobotsTxt], bytes]:
    with Path(path).open("rb") as file:
        body = file.read(MAX_SIZE + 1)
    return ROBOTS_TXT.copy_of(FileResponse(Source.OVERRIDE, 200, path, body)), body


def _describe_fetch(copy: Copy[RobotsTxt]) -> str:
    if copy.source is Source.OVERRIDE:
        return "the text in ROBOTS_OVERRIDES, not the site's file"
    response = f"HTTP {copy.status} from {copy.url}"
    if copy.source is Source.FORBIDDEN:
        return f"{response}, so its rules cannot be read"
    return response if copy.source is Source.FILE else f"{response}, so there is no file"


class SiteFiles(NamedTuple):
    """What `show` and `lint` are about."""

    robots: Copy[RobotsTxt]
    body: bytes
    # How robots.txt was got.
    fetch: str
    # None when tdmrep.json is not read.
    reservations: TdmRep | None = None


class SiteReader(NamedTuple):
    """Fetches a site's files and judges its URLs, with the same objects as a crawl."""

    admission: Admission
    fetcher: Fetcher
    identity: Identity
    held_requests: HeldRequests
    robots: Origins[RobotsTxt]
    reservations: Origins[TdmRep]
    routes: Routes

    async def load(
        self, origin: Origin, local: Copy[RobotsTxt] | None = None, *, asked: str = ""
    ) -> Target:
        """Make the origin's files known, from the site or from a local robots.txt.

        `asked` is the URL that the user gave. A password in it is for its own origin alone.
        """
        url = f"{origin.url}/robots.txt"
        try:
            request = Request(url, **for_fetch(self.routes.of(Request(asked or url)), url))
        except ValueError as error:
            raise CommandError(f"{origin.url} is not a valid URL: {error}") from None
        target = replace(self.identity.reader_target(origin, request), is_content=True)
        if local:
            self.robots.succeed(origin, local)
            self.reservations.succeed(
                origin, TDMREP.copy_of(FileResponse(Source.OVERRIDE, 200, ""))
            )
        # No rule forbids this path, so the decision waits for both files.
        decision = await self.held_requests.decide(
            Waiter(target, request.url, request, needs_turn=False)
        )
        if isinstance(decision, Refuse) and decision.reason not in _VERDICTS:
            cause = decision.detail.partition(", and the wait is longer")[0]
            raise CommandError(f"{origin.url}: {cause}")
        return target

    async def judge(self, target: Target, url: str) -> Go | Refuse:
        decision: Decision = self.admission.admit(target, url, needs_turn=False)
        if isinstance(decision, Wait):
            request = Request(url)
            waiter = Waiter(target, request.url, request, needs_turn=False)
            decision = await self.held_requests.decide(waiter)
        if isinstance(decision, Refuse) and decision.reason not in _VERDICTS:
            raise CommandError(f"{target.origin.url}: {decision.detail}")
        assert not isinstance(decision, Wait)
        return decision

    async def read(self, site: str) -> SiteFiles:
        if is_file(site):
            return SiteFiles(*read_file(site), f"the local file {site}")
        origin = site_origin(site)
        bodies: list[bytes] = []
        self.fetcher.on_body = bodies.append
        await self.load(origin, asked=site_url(site))
        known, reserving = self.robots[origin], self.reservations[origin].copy
        assert known.copy
        fetch = _describe_fetch(known.copy)
        if known.failure:
            fetch += f", a stale copy ({known.failure.detail})"
        return SiteFiles(known.copy, bodies[-1], fetch, reserving.file if reserving else None)
