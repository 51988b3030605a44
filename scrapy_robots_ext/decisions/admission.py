"""The one function that says whether a request may go now. It changes nothing."""

from collections.abc import Callable
from math import inf
from typing import Any

from ..formats.audit import BYPASS
from ..formats.pace import NO_PACE, Pace
from ..formats.robotstxt import NO_RULE, AgentRules, RobotsTxt, Verdict, is_robots_txt
from ..formats.tdmrep import TdmRep
from . import hours
from .answers import Cause, Decision, Go, Reason, Refuse, Target, Wait
from .clock import Clock
from .config import Config
from .origins import Origins, OriginState
from .outcomes import Copy, Source
from .pacer import Pacer, Turn

_Obstacle = Wait | Refuse | None


class Admission:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        robots: Origins[RobotsTxt],
        reservations: Origins[TdmRep],
        pacer: Pacer,
        audit_wait: Callable[[], Wait | None],
    ) -> None:
        self._config = config
        self._wall = clock.wall
        self._robots = robots
        self._reservations = reservations
        self._pacer = pacer
        self._audit_wait = audit_wait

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
        state = self._robots[target.origin]
        copy = state.copy
        rules = copy.file.for_agent(target.token) if copy else None
        verdict = rules.explain(url) if rules and not target.is_exempt else NO_RULE
        pace = rules.pace if rules else NO_PACE
        reserving = self._reservations[target.origin] if self._reads_tdmrep(target) else None
        pacer, site = self._pacer, target.site

        obstacles: list[_Obstacle] = []
        if not target.is_exempt:
            obstacles.append(self._missing(self._robots, state, target, NO_PACE))
            if copy and rules:
                obstacles.append(self._forbidden(target, url, copy, rules, verdict))
                obstacles.append(self._too_slow(pace))
            if reserving:
                obstacles.append(self._missing(self._reservations, reserving, target, pace))
                obstacles.append(self._reserved(reserving.copy, url))
        if needs_turn:
            obstacles.append(pacer.closure(target, pace))
            if target.not_before:
                obstacles.append(pacer.page_wait(target))
            obstacles.append(self._audit_wait())
            obstacles.append(pacer.limit_wait(site, behind, turn))
            if gap := pacer.gap(site, pace):
                obstacles.append(pacer.store_wait())
                obstacles.append(pacer.turn_wait(site, gap, behind, turn))
            if turn is None:
                obstacles.append(pacer.peers_wait(site))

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
        is_reserved = reserving.copy.file.reserves(url) if reserving and reserving.copy else None
        basis = self._basis(target, url, state, verdict)
        return Go(basis, copy, rules, verdict, pace, is_reserved, refusal, wait)

    def due_file(self, target: Target) -> Origins[Any] | None:
        """Return the kind of file that is to be fetched for the target now, if any."""
        if target.is_exempt:
            return None
        state = self._robots[target.origin]
        if self._robots.needs_fetch(state, target.has_login):
            return None if self._is_closed(target, NO_PACE) else self._robots
        if not (self._reads_tdmrep(target) and state.copy) or self._robots.wait(
            state, target.has_login
        ):
            return None
        is_due = self._reservations.needs_fetch(self._reservations[target.origin], target.has_login)
        pace = state.copy.file.for_agent(target.token).pace
        return self._reservations if is_due and not self._is_closed(target, pace) else None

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

    def _reads_tdmrep(self, target: Target) -> bool:
        return self._config.reads_tdmrep and target.is_content and not target.is_exempt

    def _is_closed(self, target: Target, pace: Pace) -> bool:
        return self._config.paces and self._pacer.closure(target, pace) is not None

    def _missing(
        self, files: Origins[Any], state: OriginState[Any], target: Target, pace: Pace
    ) -> _Obstacle:
        obstacle = files.wait(state, target.has_login)
        if (
            obstacle
            and files.needs_fetch(state, target.has_login)
            and self._is_closed(target, pace)
        ):
            # The fetch itself has to wait for that.
            return self._pacer.closure(target, pace)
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

    def _reserved(self, copy: Copy[TdmRep] | None, url: str) -> Refuse | None:
        return self._against_purpose(copy.file.explain(url)) if copy else None

    def _against_purpose(self, use: Verdict) -> Refuse | None:
        if use.allowed:
            return None
        return Refuse(Reason.PURPOSE, f"{use}, and ROBOTS_PURPOSE is {self._config.purpose}", use)

    def _too_slow(self, pace: Pace) -> Refuse | None:
        limit = self._config.max_delay
        if pace is NO_PACE or hours.opens_in(pace, wall := self._wall(), limit) < inf:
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
