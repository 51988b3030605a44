"""One site's limit. It sees every request start and end, and says when the next may start."""

from math import inf
from typing import Any, NamedTuple

from .failing import FailingSite
from .learner import NEVER
from .quotas import Quotas
from .traffic import Proxies, Traffic
from .values import (
    AS_USUAL,
    Diagnosis,
    DownloadResult,
    FailureKind,
    Hold,
    MaxWaits,
    Outcome,
    Role,
    SentRequest,
    StartQuery,
)

_ANY_REQUEST = StartQuery()
_NO_PAUSE = Hold(-inf)
# A site has a few sections with limits of their own, not one for each page.
_MOST_PARTS = 8
# No first path segment is spelt so.
_ALL_PARTS = "/"


class _Control(NamedTuple):
    """A page that the site has served, and that is harmless to ask for again."""

    request: Any
    part: str
    has_query: bool


class Limit:
    """A site that neither fails nor states a limit has only some counters and a control.

    A part of a site, named by the first segment of its paths, may have a `Limit` of its own.
    """

    __slots__ = (
        "_controls",
        "_failed_part",
        "_failing",
        "_is_part",
        "_learns",
        "_pause",
        "_proxies",
        "_quota_part",
        "_quotas",
        "_traffic",
        "_waits",
        "parts",
    )

    def __init__(self, waits: MaxWaits, *, learns: bool, is_part: bool = False) -> None:
        self._waits = waits
        self._learns = learns
        self._is_part = is_part
        self._traffic = Traffic(has_served=is_part)
        self._quotas: Quotas | None = None
        # The one part whose responses have named a quota.
        self._quota_part: str | None = None
        self._proxies: Proxies | None = None
        self._failing: FailingSite | None = None
        # The latest, and the latest from another part of the site.
        self._controls: tuple[_Control, ...] = ()
        self._failed_part = ""
        # Another job's pause, or a part's Retry-After.
        self._pause = _NO_PAUSE
        self.parts: dict[str, Limit] | None = None

    @property
    def is_known(self) -> bool:
        """Whether the site has shown a limit or is paused, which is worth keeping and sharing."""
        failing = self._failing
        is_learnt = failing and (failing.learner.knows_a_limit or failing.prober.is_paused)
        return bool(self._quotas or self.parts or is_learnt)

    @property
    def is_watched(self) -> bool:
        """Whether the site has ever failed or stated a limit. No other is ever held."""
        return self._failing is not None or self._quotas is not None or self.parts is not None

    @property
    def gap(self) -> float:
        """The seconds between two starts at the rate that was learnt, or 0."""
        return self._failing.learner.gap if self._failing else 0.0

    @property
    def in_flight(self) -> int:
        return self._traffic.in_flight

    @property
    def has_served(self) -> bool:
        return self._traffic.has_served

    @property
    def own_pages(self) -> int:
        traffic = self._traffic
        return traffic.sent - traffic.failed - traffic.in_flight

    def jobs(self, now: float) -> int:
        """Return how many jobs are at work on the site, this one among them."""
        return self._traffic.jobs(now)

    def of(self, part: str) -> "Limit":
        return self.parts.get(part, self) if self.parts else self

    # When a request may start

    def hold(self, now: float, query: StartQuery = _ANY_REQUEST) -> Hold | None:
        """Return why a request may not start now."""
        hold = self._failing.hold(now, query) if self._failing else None
        if hold and hold.is_overdue:
            return hold
        if self._pause.until > now:
            return self._pause
        if self._quotas:
            own = self._traffic.in_flight + query.unsent
            # Any other job is taken to be about as busy as this one.
            until = self._quotas.next_start(now, own, (own + 1) * self.jobs(now) - 1)
            if until > now and (not hold or until > hold.until or hold.needs_control):
                return Hold(until, is_stated=until < inf)
        return hold

    def pause(self) -> Hold | None:
        """Return this job's own pause of the site, until the next probe."""
        episode = self._failing.prober.episode if self._failing else None
        if episode is None or episode.paused_at is None:
            return None
        return Hold(episode.ask_at, episode.kind, episode.description)

    def opens_at(self, now: float) -> float:
        """Return when a pause, or a wait for last tries, ends. It is infinite during a probe."""
        hold = self.pause() or self.hold(now)
        if hold and (hold.failure or hold.is_stated):
            return max(hold.until, now)
        return self._failing.pages.next_try_at if self._failing else -inf

    def take_control(self) -> Any:
        """Return the control that a hold needs, unless it is on its way. Call `control_ended`."""
        prober = self._failing.prober if self._failing else None
        if not (prober and prober.episode and self._controls and prober.take_control()):
            return None
        first, last = self._controls[0], self._controls[-1]
        # After a 429, one from another part shows whether only this part is limited.
        is_429 = prober.episode.kind is FailureKind.TOO_MANY
        return (last if is_429 and first.part == self._failed_part else first).request

    def control_ended(self) -> None:
        if self._failing and self._failing.prober.control_ended():
            self._controls = ()

    # Each request

    def start(self, now: float, role: Role = Role.NEW) -> SentRequest:
        sent = self._traffic.start(now, role)
        if self._failing:
            self._failing.started(sent)
        return sent

    def end(self, sent: SentRequest, now: float, result: DownloadResult | None) -> Outcome:
        """Learn from how a request ended. Without a result, it shows nothing of the site."""
        traffic = self._traffic
        traffic.in_flight -= 1
        if result and (result.stated.quotas or self._quota_part) and not self._is_part:
            self._confine_quota(result)
        if result and self.parts and (part := self.of(result.part)) is not self:
            # It left before its part had a limit of its own.
            self._undecided(sent, now)
            return part.end(part.start(sent.at, sent.role), now, result)
        overlapping = sent.beside + traffic.sent - sent.number - 1
        self._hear(sent.at, now, result if result and result.status else None, overlapping)
        if result and result.proxy and self._proxies is None:
            self._proxies = Proxies()
        if result and result.failure:
            return self._failed(sent, now, result)
        if result and not result.is_redirect:
            return self._served(sent, now, result)
        self._undecided(sent, now)
        # On a redirect, Retry-After is for the redirected request alone (RFC 9110 10.2.3).
        wait = result.stated.retry_after if result else None
        return Outcome(page_wait=wait) if wait else AS_USUAL

    def learn_stated(self, now: float, result: DownloadResult) -> None:
        """Take the site's word on its quota from a fetch that had no turn, as of robots.txt."""
        self._quota_part = _ALL_PARTS
        self._hear(now, now, result, 0)

    # Other jobs, and later runs

    def hear_job(
        self,
        job: str,
        pages: int,
        busy_for: float,
        snapshot: dict[str, Any],
        age: float,
        now: float,
    ) -> None:
        """Hear of another job's pages so far, and of what it knew `age` seconds ago."""
        failing, busy_until = self._failing, now - age + busy_for
        is_learning = failing is not None and not failing.learner.knows_a_limit
        news = self._traffic.count_job(job, pages, busy_until, now, is_learning=is_learning)
        self.restore(snapshot, age, now)
        if self._failing:
            self._failing.learner.served_elsewhere(news, now)

    def snapshot(self, now: float) -> dict[str, Any]:
        """Return what is known as JSON values, with times counted from now."""
        traffic, pause = self._traffic, self.pause() or self._pause
        failure = pause.failure and pause.failure.name
        return {
            "idle": min(now - traffic.last_start, NEVER),
            "has_served": traffic.has_served,
            "quotas": self._quotas.snapshot(now, traffic.in_flight) if self._quotas else {},
            "learnt": self._failing and self._failing.learner.snapshot(now),
            "pause": [pause.until - now, failure, pause.description]
            if failure or pause.until > now
            else None,
            "parts": {name: part.snapshot(now) for name, part in (self.parts or {}).items()},
        }

    def restore(self, snapshot: dict[str, Any], age: float, now: float) -> None:
        """Go on from a snapshot that this job or another took `age` seconds ago."""
        traffic, then = self._traffic, now - max(age, 0.0)
        if not traffic.sent:
            traffic.last_start = max(traffic.last_start, then - snapshot["idle"])
            traffic.run_began = now
        traffic.has_served |= bool(snapshot["has_served"])
        if snapshot["quotas"]:
            self._quotas = self._quotas or Quotas(has_served=False)
            self._quotas.restore(snapshot["quotas"], then)
        if snapshot["learnt"] and self._learns:
            has_new_limit = self._watch_failures().restore(snapshot["learnt"], then, now)
            if has_new_limit and self._pause.failure:
                # It was learnt from a served request, which has ended the pause.
                self._pause = _NO_PAUSE
        seconds, failure, description = snapshot.get("pause") or (0.0, None, "")
        if seconds and failure is None:
            self._extend_pause(Hold(then + float(seconds), is_stated=True))
        elif seconds and self._learns:
            self._watch_failures().has_banned |= failure == FailureKind.FORBIDDEN.name
            longest = self._waits.longest if traffic.has_served else self._waits.short
            until = then + min(float(seconds), longest)
            self._extend_pause(Hold(until, FailureKind[str(failure)], str(description)))
        for name, part in snapshot.get("parts", {}).items():
            if limit := self._split_off(name):
                limit.restore(part, age, now)

    def _served(self, sent: SentRequest, now: float, result: DownloadResult) -> Outcome:
        self._traffic.served(sent)
        if self._proxies:
            self._proxies.served(result.proxy)
        if result.control is not None and self._learns:
            self._keep_control(_Control(result.control, result.part, result.has_query))
        if (failing := self._failing) is None:
            return AS_USUAL
        outcome, part = failing.served(sent, now, result), self._failed_part
        is_elsewhere = outcome.diagnosis is Diagnosis.PAGES and result.part != part
        is_part_limited = outcome.cause is FailureKind.TOO_MANY and failing.pages.fails_often(part)
        if is_elsewhere and is_part_limited and self._split_off(part):
            failing.prober.expect_no_failures()
            return outcome._replace(diagnosis=Diagnosis.PART, part=part)
        return outcome

    def _failed(self, sent: SentRequest, now: float, result: DownloadResult) -> Outcome:
        self._traffic.failed += 1
        is_proxys = self._proxies is not None and self._proxies.is_at_fault(result.proxy)
        is_asking = self._failing is not None and self._failing.prober.is_asking
        if not (result.is_stated or (self._learns and (is_asking or not is_proxys))):
            self._undecided(sent, now)
            return AS_USUAL
        if sent.role is not Role.CONTROL:
            self._failed_part = result.part
        failing = self._watch_failures()
        outcome = failing.failed(sent, now, result, has_control=bool(self._controls))
        if self._is_part and outcome.pause:
            self._extend_pause(Hold(now + outcome.pause, is_stated=True))
            return outcome._replace(pause=0.0)
        return outcome

    def _undecided(self, sent: SentRequest, now: float) -> None:
        if self._failing:
            self._failing.prober.undecided(sent, now)

    def _hear(
        self, sent_at: float, now: float, result: DownloadResult | None, overlapping: int
    ) -> None:
        if self._quotas is None:
            is_stated_429 = result and result.status == 429 and result.is_stated
            if not (is_stated_429 or (result and result.stated.quotas)):
                return
            self._quotas = Quotas(has_served=self._traffic.has_served and not self._is_part)
        self._quotas.hear(sent_at, now, result, (overlapping + 1) * self.jobs(now) - 1)

    def _confine_quota(self, result: DownloadResult) -> None:
        """Keep a quota to its part, while only that part names it and others are served."""
        part = self._quota_part
        if not result.stated.quotas:
            is_served = 200 <= result.status < 300 and not result.stated.is_cached
            is_open = part not in (result.part, _ALL_PARTS) and self._quotas
            if part and is_served and is_open and (limit := self._split_off(part)):
                limit._quotas, self._quotas = self._quotas, None
        elif part is None:
            self._quota_part = result.part or _ALL_PARTS
            if any(control.part != result.part for control in self._controls):
                self._split_off(result.part)
        elif part not in (result.part, _ALL_PARTS):
            self._quota_part = _ALL_PARTS
            if self.parts and (limit := self.parts.pop(part, None)):
                self._quotas = limit._quotas

    def _keep_control(self, new: _Control) -> None:
        controls = self._controls
        if controls and new.has_query and not controls[0].has_query:
            if len(controls) == 1 and new.part != controls[0].part:
                self._controls = controls[0], new
        elif controls and new.part != controls[0].part:
            self._controls = new, controls[0]
        else:
            self._controls = new, *controls[1:]

    def _split_off(self, part: str) -> "Limit | None":
        if self._is_part or not part:
            return None
        parts = self.parts = self.parts or {}
        if part not in parts and len(parts) < _MOST_PARTS:
            parts[part] = Limit(self._waits, learns=self._learns, is_part=True)
        return parts.get(part)

    def _extend_pause(self, pause: Hold) -> None:
        if pause.until > self._pause.until:
            self._pause = pause

    def _watch_failures(self) -> FailingSite:
        if self._failing is None:
            self._failing = FailingSite(
                self._traffic, self._waits, learns=self._learns, is_part=self._is_part
            )
        return self._failing
