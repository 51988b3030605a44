"""The one function that says whether a request may go now."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from msgspec.structs import replace

from ..formats.audit import BYPASS
from ..formats.pace import NO_PACE, Pace
from ..formats.robotstxt import NO_RULE, AgentRules, RobotsTxt, Verdict, is_robots_txt
from ..formats.tdmrep import TdmRep
from . import hours
from .clock import Clock
from .config import Config
from .decisions import ROOM_TO_FETCH, Cause, Decision, Go, Reason, Refuse, Target, Wait
from .files import Copy, Source
from .origins import Origins, OriginState
from .pacer import Pacer, Turn

_Obstacle = Wait | Refuse | None


@dataclass(eq=False)
class Admission:
    """`admit` answers and changes nothing. `ask` also starts what the request has to wait for."""

    _config: Config
    _clock: Clock
    _robots: Origins[RobotsTxt]
    _reservations: Origins[TdmRep]
    _pacer: Pacer
    _audit_wait: Callable[[], Wait | None]
    # Returns False when too many fetches are under way.
    _start_fetch: Callable[[Origins[Any], Target, Any], bool]
    _on_wait: Callable[[Target, Wait], None]

    def ask(
        self, target: Target, url: str, request: Any, *, needs_turn: bool, behind: float = -inf
    ) -> Decision:
        """Admit the request. A file that is due is fetched by the route that it would take."""
        files = self.due_file(target)
        lacks_room = files is not None and not self._start_fetch(files, target, request)
        decision = self.admit(target, url, needs_turn=needs_turn, behind=behind)
        if not isinstance(decision, Wait):
            return decision
        if lacks_room and decision.cause in (Cause.FETCHING, Cause.UNREACHABLE):
            return replace(decision, on=ROOM_TO_FETCH, wake_at=inf)
        if decision.pursue:
            decision.pursue()
        self._on_wait(target, decision)
        return decision

    def admit(
        self,
        target: Target,
        url: str,
        *,
        needs_turn: bool = True,
        behind: float = -inf,
        turn: Turn | None = None,
    ) -> Decision:
        """Return the first obstacle that is enforced, or else Go.

        `needs_turn` is False for a request that is only judged, as before the HTTP cache.
        Until the time `behind`, other requests have the first claim on the site's turn.
        `turn` is the turn that the request has taken already.
        """
        config, pacer = self._config, self._pacer
        state = self._robots.peek(target.origin)
        copy = state.copy
        rules = copy.file.for_agent(target.token) if copy else None
        pace = rules.pace if rules else NO_PACE
        verdict, is_reserved = NO_RULE, None
        is_paced = needs_turn and pacer.binds(target, pace)

        obstacles: list[_Obstacle] = []
        if not target.is_exempt:
            obstacles.append(self._missing(self._robots, state, target, NO_PACE))
            if copy and rules:
                verdict = rules.explain(url)
                obstacles.append(self._forbidden(target, url, copy, rules, verdict))
            if pace is not NO_PACE:
                obstacles.append(self._too_slow(pace))
            if config.reads_tdmrep and target.is_content:
                tdmrep = self._reservations.peek(target.origin)
                obstacles.append(self._missing(self._reservations, tdmrep, target, pace))
                if tdmrep.copy:
                    is_reserved = tdmrep.copy.file.reserves(url)
                    obstacles.append(self._against_purpose(tdmrep.copy.file.explain(url)))
        if is_paced:
            obstacles += pacer.closure(target, pace), pacer.page_wait(target)
        if needs_turn:
            obstacles.append(self._audit_wait())
        if is_paced:
            obstacles += pacer.turn_waits(target, pace, behind, turn)

        refusal = wait = None
        for obstacle in filter(None, obstacles):
            if self._is_enforced(obstacle, target, turn):
                return obstacle
            if isinstance(obstacle, Refuse):
                refusal = refusal or obstacle
            elif obstacle.cause is Cause.UNREACHABLE:
                refusal = refusal or Refuse(Reason.UNREACHABLE, obstacle.detail)
            else:
                wait = wait or obstacle
        basis = self._basis(target, url, state, verdict)
        return Go(basis, copy, rules, verdict, pace, is_reserved, refusal, wait, is_paced)

    def due_file(self, target: Target) -> Origins[Any] | None:
        """Return the kind of file that is to be fetched for the target now, if any."""
        if target.is_exempt:
            return None
        robots, reservations, has_login = self._robots, self._reservations, target.has_login
        state = robots[target.origin]
        if robots.needs_fetch(state, has_login):
            return None if self._closure(target, NO_PACE) else robots
        reads_tdmrep = self._config.reads_tdmrep and target.is_content
        if not (reads_tdmrep and state.copy) or robots.wait(state, has_login):
            return None
        is_due = reservations.needs_fetch(reservations[target.origin], has_login)
        pace = state.copy.file.for_agent(target.token).pace
        return reservations if is_due and not self._closure(target, pace) else None

    def _is_enforced(self, obstacle: Wait | Refuse, target: Target, turn: Turn | None) -> bool:
        config = self._config
        if isinstance(obstacle, Refuse):
            if obstacle.reason is Reason.MAX_DELAY:
                return config.paces
            # In report-only mode, only what Scrapy itself refused before is still refused.
            was_refused = obstacle.reason is Reason.RULE and not target.is_past_scrapy
            return config.enforces or ((config.obey or target.is_own_fetch) and was_refused)
        if obstacle.cause is Cause.FETCHING:
            # A file that expires in a download slot could do so at every attempt.
            return turn is None
        if obstacle.cause is Cause.UNREACHABLE:
            return config.enforces
        if obstacle.cause is Cause.AUDIT_LOG:
            return True
        # An exempt request is never refused, so it goes where others would give up.
        return config.paces and not (obstacle.is_overdue and target.is_exempt)

    def _closure(self, target: Target, pace: Pace) -> Wait | None:
        return self._pacer.closure(target, pace) if self._config.paces else None

    def _missing(
        self, files: Origins[Any], state: OriginState[Any], target: Target, pace: Pace
    ) -> _Obstacle:
        obstacle = files.wait(state, target.has_login)
        if obstacle and files.needs_fetch(state, target.has_login):
            # The fetch itself has to wait for that.
            return self._closure(target, pace) or obstacle
        return obstacle

    def _forbidden(
        self, target: Target, url: str, copy: Copy[RobotsTxt], rules: AgentRules, verdict: Verdict
    ) -> Refuse | None:
        config = self._config
        if not verdict.allowed:
            return Refuse(Reason.RULE, str(verdict), verdict)
        if copy.source is Source.FORBIDDEN and config.deny_on_403:
            detail = f"robots.txt answered HTTP {copy.status}, and ROBOTS_DENY_ON_403 is set"
            return Refuse(Reason.BANNED, detail)
        if config.purpose and target.is_content:
            return self._against_purpose(rules.explain_use(url, config.purpose))
        return None

    def _against_purpose(self, use: Verdict) -> Refuse | None:
        if use.allowed:
            return None
        return Refuse(Reason.PURPOSE, f"{use}, and ROBOTS_PURPOSE is {self._config.purpose}", use)

    def _too_slow(self, pace: Pace) -> Refuse | None:
        limit = self._config.max_delay
        if hours.opens_in(pace, wall := self._clock.wall(), limit) < inf:
            return None
        gap = pace.gap(wall + pace.opens_in(wall))
        detail = (
            f"the site asks for {gap:g} s between requests, "
            f"more than ROBOTS_MAX_DELAY ({limit:g} s)"
        )
        return Refuse(Reason.MAX_DELAY, detail)

    def _basis(
        self, target: Target, url: str, state: OriginState[RobotsTxt], verdict: Verdict
    ) -> str:
        if target.is_exempt or not self._config.judges:
            return "robots.txt" if is_robots_txt(url) else BYPASS
        if state.copy is None:
            return "unreachable"
        if state.failure:
            return "stale copy"
        if state.copy.source is Source.FILE:
            return "rule" if verdict.rule else "no rule"
        return state.copy.source.value
