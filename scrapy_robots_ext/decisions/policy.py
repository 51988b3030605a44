"""Whether a request may be sent, and whether it may be sent now."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from ..formats.audit import BYPASS
from ..formats.pace import NO_PACE
from ..formats.robotstxt import NO_RULE, AgentRules, Verdict, is_robots_txt
from ..formats.urls import Origin
from .clock import Clock
from .config import Config
from .holds import Cause, Hold
from .origins import Origins, OriginState
from .outcomes import Copy, Source
from .pacer import Pacer, Turn


class Target(NamedTuple):
    """All that decides when a request may go."""

    origin: Origin
    token: str
    # An exempt request triggers no fetch and is never refused.
    is_exempt: bool


class Reason(StrEnum):
    RULE = "rule"
    BANNED = "banned"
    PURPOSE = "purpose"
    MAX_DELAY = "max_delay"
    UNREACHABLE = "unreachable"
    STORE = "store"
    RETRY_AFTER = "retry_after"
    VISIT_TIME = "visit_time"
    CLOSING = "closing"


class Refusal(NamedTuple):
    reason: Reason
    detail: str
    verdict: Verdict = NO_RULE
    # The cause will pass, so a later run can fetch the page.
    is_passing: bool = False


@dataclass(slots=True)
class Ruling:
    """Why a request is lawful or, with a refusal, why not."""

    basis: str
    copy: Copy | None = None
    rules: AgentRules | None = None
    verdict: Verdict = NO_RULE
    refusal: Refusal | None = None


@dataclass(slots=True)
class SharedRulings:
    """A target's present file, and its rulings by the lines that decide on fetching and on use."""

    state: OriginState
    copy: Copy
    rules: AgentRules
    by_lines: dict[object, Ruling] = field(default_factory=dict)


@dataclass(slots=True)
class Clearance:
    """That a target sets no pace: found once, and confirmed for each request."""

    rulings: SharedRulings
    turn: Turn
    until: float


# Finding a clearance again counts as a use of its origin and host, so neither is evicted.
_CLEARED_FOR = 5.0
_LIMITS = {
    Cause.UNREACHABLE: "ROBOTS_UNREACHABLE_WAIT",
    Cause.STORE: "ROBOTS_UNREACHABLE_WAIT",
    Cause.RETRY_AFTER: "ROBOTS_MAX_WAIT",
    Cause.VISIT_TIME: "ROBOTS_MAX_WAIT",
}


def refusal_for(hold: Hold) -> Refusal:
    """Return the refusal of a request whose hold is overdue."""
    detail = f"{hold.detail}, and the wait is longer than {_LIMITS[hold.cause]}"
    return Refusal(Reason(hold.cause), detail, is_passing=True)


class Policy:
    def __init__(self, config: Config, clock: Clock, origins: Origins, pacer: Pacer) -> None:
        self._config = config
        self._clock = clock
        self._origins = origins
        self._pacer = pacer

    def file_hold(self, target: Target) -> tuple[Hold | None, bool]:
        """Return why the target cannot be judged yet, and whether a fetch should start."""
        if target.is_exempt or self._origins.fresh_copy(target.origin):
            return None, False
        state = self._origins[target.origin]
        hold, is_due = self._origins.hold(state), self._origins.needs_fetch(state)
        if not self._config.enforces:
            return (hold if hold and hold.cause is Cause.FETCHING else None), is_due
        if is_due and (pause := self._pacer.closure(target.origin.host)):
            return pause, False
        return hold, is_due

    def judge(self, target: Target, url: str) -> Ruling:
        state = self._origins[target.origin]
        copy = state.copy
        rules = copy.robots.for_agent(target.token) if copy else None
        if target.is_exempt:
            return Ruling("robots.txt" if is_robots_txt(url) else BYPASS, copy, rules)
        if copy is None or rules is None:
            assert state.failure
            detail = str(state.failure)
            return Ruling("unreachable", refusal=Refusal(Reason.UNREACHABLE, detail))
        return self._rule(state, copy, rules, rules.explain(url), url)

    def shared_rulings(self, target: Target) -> SharedRulings:
        """Prepare to judge many URLs of a target that has a file and is not exempt."""
        state = self._origins[target.origin]
        assert state.copy
        return SharedRulings(state, state.copy, state.copy.robots.for_agent(target.token))

    def judge_shared(self, shared: SharedRulings, url: str) -> Ruling:
        rules, purpose = shared.rules, self._config.purpose
        verdict = rules.explain(url)
        lines = verdict.line, purpose and rules.explain_use(url, purpose).line
        ruling = shared.by_lines.get(lines)
        if ruling is None:
            ruling = self._rule(shared.state, shared.copy, rules, verdict, url)
            shared.by_lines[lines] = ruling
        return ruling

    def is_enforced(self, refusal: Refusal) -> bool:
        """In report-only mode, only what Scrapy itself refused before is still refused."""
        return self._config.enforces or (self._config.obey and refusal.reason is Reason.RULE)

    def clear(self, target: Target) -> Clearance | None:
        """Return a clearance when neither `file_hold` nor `turn_hold` would hold the target."""
        copy = None if target.is_exempt else self._origins.fresh_copy(target.origin)
        if copy is None or copy.robots.for_agent(target.token).pace is not NO_PACE:
            return None
        rulings = self.shared_rulings(target)
        until = min(rulings.state.expires_at, self._clock.now() + _CLEARED_FOR)
        clearance = Clearance(rulings, self._pacer.free_turn(target.origin.host), until)
        return clearance if self.stands(clearance) else None

    def stands(self, clearance: Clearance) -> bool:
        return (
            clearance.rulings.state.copy is clearance.rulings.copy
            and self._clock.now() < clearance.until
            and self._pacer.is_free(clearance.turn)
        )

    def turn_hold(self, target: Target, *, ask_store: bool = True) -> Hold | None:
        """Return why it is not the host's turn."""
        hold = self.asked_hold(target)
        if not self._config.enforces:
            return None
        if hold is None and ask_store:
            hold = _unless_waived(target, self._pacer.shared_hold(target.origin.host))
        return hold

    def asked_hold(self, target: Target) -> Hold | None:
        """Return the wait that the site asks of this job, enforced or not."""
        return self._apply_pace(target) or self._pacer.own_hold(target.origin.host)

    def is_outdated(self, origin: Origin, ruling: Ruling) -> bool:
        """Tell whether a newer file has come since the ruling."""
        state = self._origins.peek(origin.url)
        return state is not None and state.copy is not ruling.copy and state.copy is not None

    def is_still_lawful(self, target: Target, turn: Turn) -> bool:
        """Tell whether a turn holds after a wait in Scrapy's download slot."""
        if not self._config.enforces:
            return True
        return self._apply_pace(target) is None and self._pacer.gap(turn.name) <= turn.gap

    def _apply_pace(self, target: Target) -> Hold | None:
        """Bind the host to the pace in the target's present file, and return what closes it."""
        origin, copy = target.origin, self._origins[target.origin].copy
        pace = copy.robots.for_agent(target.token).pace if copy else NO_PACE
        self._pacer.learn(origin.host, (origin.url, target.token), pace)
        return _unless_waived(target, self._pacer.closure(origin.host, pace))

    def _rule(
        self, state: OriginState, copy: Copy, rules: AgentRules, verdict: Verdict, url: str
    ) -> Ruling:
        if state.failure:
            basis = "stale copy"
        elif copy.source is Source.FILE:
            basis = "rule" if verdict.rule else "no rule"
        else:
            basis = copy.source.value
        return Ruling(basis, copy, rules, verdict, self._refusal(copy, rules, verdict, url))

    def _refusal(self, copy: Copy, rules: AgentRules, verdict: Verdict, url: str) -> Refusal | None:
        config = self._config
        if not verdict.allowed:
            return Refusal(Reason.RULE, str(verdict), verdict)
        if copy.source is Source.FORBIDDEN and config.deny_on_403:
            detail = f"robots.txt answered HTTP {copy.status}, and ROBOTS_DENY_ON_403 is set"
            return Refusal(Reason.BANNED, detail)
        if config.purpose and not (use := rules.explain_use(url, config.purpose)).allowed:
            return Refusal(Reason.PURPOSE, f"{use}, and ROBOTS_PURPOSE is {config.purpose}", use)
        if rules.pace is not NO_PACE:
            gap = rules.pace.gap(self._clock.wall())
            if gap > config.max_delay:
                detail = (
                    f"the site asks for {gap:g} s between requests, "
                    f"more than ROBOTS_MAX_DELAY ({config.max_delay:g} s)"
                )
                return Refusal(Reason.MAX_DELAY, detail)
        return None


def _unless_waived(target: Target, hold: Hold | None) -> Hold | None:
    """An exempt request is never refused, so it goes where others would give up."""
    return None if hold and hold.overdue and target.is_exempt else hold
