"""Every site's limit as a source of pace, and its sharing between the jobs on a store."""

import uuid
from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf, isclose
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from ..formats.dates import show_time
from ..formats.text import printable
from ..policy.clock import Clock
from ..policy.config import Config
from ..policy.decisions import THIS_LANE, Cause, Target, Wait, until_time
from ..policy.pacer import PaceSource, Pauses, Turn, TurnQuery
from ..policy.ready import WaitQueues
from ..policy.recent import Recent, Seen
from ..store.leases import Leases
from .limit import Limit
from .values import (
    AS_USUAL,
    DownloadResult,
    FailureKind,
    Hold,
    MaxWaits,
    Outcome,
    Role,
    SentRequest,
    StartQuery,
)

# A longer wait is spent in the queue, where a request takes none of CONCURRENT_REQUESTS.
_BRIEF = 0.5
_NOTE_KIND, _BLOCK_PAGES_KIND = "limit", "block pages"
# For how long a job that starts later takes a limit over.
_NOTE_LIFE = 600.0


def part_of(url: str) -> str:
    """Return the first segment of the URL's path."""
    pieces = url.partition("?")[0].split("/", 4)
    return pieces[3] if len(pieces) > 3 else ""


def cause_of(kind: FailureKind) -> Cause:
    if kind in (FailureKind.TOO_MANY, FailureKind.UNAVAILABLE):
        return Cause.RATE_LIMIT
    return Cause.BLOCKED if kind.is_ban else Cause.DOWN


class SiteLimits(PaceSource):
    """Keeps a `Limit` for each site, and tells it of each request's start and end."""

    # Sends a site's control, and calls the limit's `control_ended`.
    send_control: Callable[[str, Limit, Any], None]
    # Hears the URLs of another job's block pages.
    on_block_pages: Callable[[list[str]], None]

    def __init__(
        self, config: Config, clock: Clock, pauses: Pauses, waiting: WaitQueues, leases: Leases
    ) -> None:
        self._clock = clock
        self._pauses = pauses
        self._waiting = waiting
        self._short_wait, self._max_wait = config.unreachable_wait, config.max_wait
        waits = MaxWaits(config.unreachable_wait, config.max_wait)
        learns = config.learn_limits and (config.paces or config.report_only)
        self._limits = Recent(clock, lambda: Limit(waits, learns=learns), self._is_in_use)
        # By site and part: the turns whose requests have yet to leave.
        self._unsent: Counter[tuple[str, str]] = Counter()
        self._sent: dict[Turn, tuple[Limit, SentRequest] | None] = {}
        # The URLs to which a redirect has failed, and that have not been served since. A JOBDIR
        # keeps them, as its duplicate filter has seen them.
        self.block_pages: dict[str, None] = {}
        self._notes = leases.notes
        leases.notes.listen(_BLOCK_PAGES_KIND, self._hear_block_pages)
        # A job that keeps no limit must not teach one to the others.
        self._peers = _Peers(leases, clock.now, self.of) if config.paces else None

    def of(self, site: str) -> Limit:
        return self._limits[site]

    def limited_part(self, site: str, url: str) -> str:
        """Return the URL's part of its site, if that has a limit of its own."""
        limit = self._limits.get(site)
        return part if limit and limit.parts and (part := part_of(url)) in limit.parts else ""

    # Questions

    def binds(self, site: str) -> bool:
        limit = self._limits.get(site)
        return limit is not None and limit.is_watched

    def interval(self, site: str) -> float:
        limit = self._limits.get(site)
        return limit.gap if limit else 0.0

    def opens_in(self, site: str) -> float:
        now, limit = self._clock.now(), self._limits.get(site)
        seconds = limit.opens_at(now) - now if limit else -inf
        if seconds < 0:
            return 0.0
        # While a probe is out, nothing says that it will be served.
        return max(seconds, 1.0) if seconds < inf else 1.0

    def wait(self, query: TurnQuery) -> Wait | None:
        now, target, site = self._clock.now(), query.target, self._limits.get(query.target.site)
        if not (site and site.is_watched):
            return None
        limit = site.of(target.part)
        # Of those that have a turn, the first to reach its sending goes.
        unsent = 0 if query.turn else self._unsent[target.site, target.part]
        waiting = self._waiting.size(target.site) if limit.pause() else 0
        start = StartQuery(_role_of(target), unsent, waiting, target.is_awaited)
        if hold := limit.hold(now, start):
            return self._wait_for(hold, target, limit)
        is_behind = now < query.behind and limit.hold(now, start._replace(unsent=unsent + 1))
        return Wait(Cause.BUSY, query.behind, THIS_LANE) if is_behind else None

    def last_wait(self, query: TurnQuery) -> Wait | None:
        site = query.target.site
        is_shared = self._peers and self.binds(site) and not query.target.part
        return self._peers.wait(site, self.of(site)) if self._peers and is_shared else None

    # Each request

    def taken(self, turn: Turn) -> None:
        self._unsent[turn.name, turn.target.part] += 1
        if self._peers and self.binds(turn.name) and not turn.target.part:
            self._peers.take_start(turn.name, self.of(turn.name))

    def started(self, turn: Turn) -> None:
        site = self.of(turn.name)
        limit = site.of(turn.target.part)
        self._no_longer_unsent(turn)
        self._sent[turn] = limit, limit.start(self._clock.now(), _role_of(turn.target))
        self._tell_peers(turn.name, site)

    def learn(self, turn: Turn, result: DownloadResult | None) -> Outcome:
        """Learn from how the turn's request ended. Without a result, it shows nothing."""
        if (sent := self._sent.get(turn)) is None:
            return AS_USUAL
        self._sent[turn] = None
        return self._end(turn.name, *sent, result)

    def learn_late(self, site: str, target: Target, result: DownloadResult) -> Outcome:
        """Learn of a failure that showed only after its request's turn at the site had ended."""
        limit = self.of(site).of(result.part)
        return self._end(site, limit, limit.start(self._clock.now(), _role_of(target)), result)

    def learn_stated(self, site: str, result: DownloadResult) -> Outcome:
        """Take only the site's word from a response, such as that for robots.txt."""
        if result.stated.quotas:
            self.of(site).learn_stated(self._clock.now(), result)
        if result.failure and (seconds := result.stated.retry_after):
            self._pauses.begin(site, seconds)
            return Outcome(pause=seconds)
        return AS_USUAL

    def ended(self, turn: Turn, *, was_sent: bool) -> None:
        if turn in self._sent:
            self.learn(turn, None)
            del self._sent[turn]
        else:
            self._no_longer_unsent(turn)

    # Other jobs, and a JOBDIR

    def share_block_pages(self, urls: list[str]) -> None:
        # A note replaces the last one under its name, so each block page has its own.
        self._notes.post(_BLOCK_PAGES_KIND, f"{crc32(urls[-1].encode()):x}", urls, _NOTE_LIFE)

    def _hear_block_pages(self, name: str, urls: Any, age: float) -> None:
        self.on_block_pages([str(url) for url in urls])

    def snapshot(self) -> dict[str, Any]:
        now, wall = self._clock.now(), self._clock.wall()
        known = ((site, limit) for site, limit in self._limits.items() if limit.is_known)
        limits = {site: [wall, limit.snapshot(now)] for site, limit in known}
        return {"limits": limits, "block_pages": list(self.block_pages)}

    def restore(self, snapshot: dict[str, Any], site_of: Callable[[str], str]) -> None:
        now, wall = self._clock.now(), self._clock.wall()
        self.block_pages.update(dict.fromkeys(snapshot.get("block_pages", ())))
        for name, (saved_at, limit) in snapshot.get("limits", {}).items():
            self.of(site_of(name)).restore(limit, wall - saved_at, now)

    def _end(
        self, site: str, limit: Limit, attempt: SentRequest, result: DownloadResult | None
    ) -> Outcome:
        outcome = limit.end(attempt, self._clock.now(), result)
        if outcome.pause:
            self._pauses.begin(site, outcome.pause)
        self._tell_peers(site, self.of(site))
        return outcome

    def _wait_for(self, hold: Hold, target: Target, limit: Limit) -> Wait:
        now, until = self._clock.now(), hold.until
        who = f"/{target.part} of the site" if target.part else "the site"
        if kind := hold.failure:
            detail = f"{who} fails with {printable(hold.description)}"
            if hold.failing_for >= 1:
                detail += f", and has for {hold.failing_for:.0f} s"
            if kind.is_block_page:
                detail += " (waiting may not help)"
            pursue = partial(self._ask_control, target.site, limit) if hold.needs_control else None
            return Wait(
                *(cause_of(kind), until, THIS_LANE, detail, until, hold.is_overdue),
                pursue=pursue,
                setting=self._name_of_wait(hold.longest_wait),
            )
        if until == inf or until - now < _BRIEF or not (hold.is_stated or limit.gap):
            return Wait(Cause.RATE_LIMIT if limit.is_known else Cause.BUSY, until, THIS_LANE)
        why = f"the headers of {who} allow" if hold.is_stated else f"the rate limit of {who} allows"
        detail = f"{why} no request before {show_time(self._clock.to_wall(until))}"
        wait = until_time(Cause.RATE_LIMIT, detail, until, now, self._max_wait)
        return replace(wait, on=THIS_LANE, setting="ROBOTS_MAX_WAIT")

    def _name_of_wait(self, seconds: float) -> str:
        if not seconds or isclose(seconds, self._max_wait, abs_tol=1e-6):
            return "ROBOTS_MAX_WAIT"
        if isclose(seconds, self._short_wait, abs_tol=1e-6):
            return "ROBOTS_UNREACHABLE_WAIT"
        return "a minute for each waiting request (three at least)"

    def _ask_control(self, site: str, limit: Limit) -> None:
        if (control := limit.take_control()) is not None:
            self.send_control(site, limit, control)

    def _no_longer_unsent(self, turn: Turn) -> None:
        key = turn.name, turn.target.part
        self._unsent[key] -= 1
        if not self._unsent[key]:
            del self._unsent[key]

    def _tell_peers(self, site: str, limit: Limit) -> None:
        if self._peers and limit.is_watched:
            self._peers.tell(site, limit)

    def _is_in_use(self, limit: Limit) -> bool:
        return limit.in_flight > 0 or limit.hold(self._clock.now()) is not None


def _role_of(target: Target) -> Role:
    return Role(target.role) if target.role else Role.NEW


class _Peers:
    """Makes one limit of those that the jobs on a store have for a site.

    Each job posts how many pages it has been served, and what it knows. All take over the latest
    estimate and pause, and count each other's pages towards the next. While more than one is at
    work on a site, they draw their starts from one series in the store.
    """

    def __init__(
        self, leases: Leases, now: Callable[[], float], limit_of: Callable[[str], Limit]
    ) -> None:
        self._leases = leases
        self._now = now
        self._limit_of = limit_of
        self._told = Seen()
        self._job = uuid.uuid4().hex[:12]
        leases.notes.listen(_NOTE_KIND, self._hear)

    def wait(self, site: str, limit: Limit) -> Wait | None:
        """Return why the other jobs leave no start now. It changes nothing."""
        if not (gap := self._shared_gap(limit)):
            return None
        wait = self._leases.starts.wait(site, gap)
        return self._leases.outage() or (wait and replace(wait, cause=Cause.RATE_LIMIT))

    def take_start(self, site: str, limit: Limit) -> None:
        if gap := self._shared_gap(limit):
            self._leases.starts.use(site, gap)

    def tell(self, site: str, limit: Limit) -> None:
        """Post what is known. That a pause has ended is news too."""
        if limit.is_known:
            self._told.add(site)
        elif site not in self._told:
            return
        now = self._now()
        hold = limit.hold(now)
        held = hold.until - now if hold and hold.until < inf else 0.0
        value = {
            "job": self._job,
            "pages": limit.own_pages,
            # By then it will have told more, if it is still at work on the site.
            "busy_for": 3 + held + 3 * limit.gap * limit.jobs(now),
            "limit": limit.snapshot(now),
        }
        self._leases.notes.post(_NOTE_KIND, site, value, _NOTE_LIFE + held)

    def _hear(self, site: str, value: Any, age: float) -> None:
        job, pages, busy_for = str(value["job"]), int(value["pages"]), float(value["busy_for"])
        self._limit_of(site).hear_job(job, pages, busy_for, value["limit"], age, self._now())

    def _shared_gap(self, limit: Limit) -> float:
        return limit.gap if limit.jobs(self._now()) > 1 else 0.0
