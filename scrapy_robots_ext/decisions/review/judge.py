"""Judges one sent request by the recorded robots.txt, whatever its own record claims."""

from collections.abc import Callable

from ...formats.audit import BYPASS, Sent
from ...formats.pace import NO_PACE, Pace
from ...formats.robotstxt import AgentRules, is_robots_txt
from .files import OVERRIDE, Files, Version
from .findings import EXAMPLES, Breach, Doubt, Fault
from .runs import Run, Visit
from .scope import DAY

# A request is recorded a moment after it was cleared, and a new file or hour may come between.
_MOMENT = 1.0
# RFC 9309 2.4 lets a copy serve for 24 hours.
_MAX_AGE = DAY + 60


class Judge:
    def __init__(self, files: Files, on_fault: Callable[[Fault], None]) -> None:
        self._files = files
        self._on_fault = on_fault

    def judge(self, sent: Sent, run: Run, visit: Visit) -> None:
        """Add the request, with its faults and doubts, to its site's summary."""
        stay, time = visit.stay, sent.time
        site, traffic = stay.site, stay.traffic
        version = self._in_force(sent, visit)
        robots = version.robots if version else None
        token = run.token_for(sent, robots)
        rules = robots.for_agent(token) if robots else None
        pace = rules.pace if rules else NO_PACE
        gap = self._gap(sent, run, visit, token, pace)
        own_gap = time - stay.ended_at
        if sent.gap is not None and sent.gap < own_gap:
            # The job's own figure runs from the end of a response, on a clock that never steps.
            own_gap = sent.gap

        forbidden = _forbidden(sent, rules, run.settings.purpose) if rules else None
        early = _out_of_hours(sent, pace) if pace.visit_times else None
        early = early or traffic.too_soon(sent, gap, own_gap)
        if forbidden or early:
            for fault in filter(None, (forbidden, early)):
                site.add_fault(fault)
                self._on_fault(fault)
        self._weigh_proof(sent, run, visit, version, token)

        if version:
            version.requests += 1
        host = site.host(visit.host)
        host.pages += 1
        if gap > host.delay:
            host.delay = gap
        if own_gap < host.smallest_gap or time - traffic.busy_until < host.smallest_gap:
            host.smallest_gap = max(0.0, min(own_gap, time - traffic.busy_until))
        if time < site.first:
            site.first = time
        site.last = time
        if len(site.user_agents) <= EXAMPLES:
            site.user_agents[sent.user_agent] = site.tokens[token] = None
        site.timeline.add(time, gap, bool(forbidden or early))

    def _in_force(self, sent: Sent, visit: Visit) -> Version | None:
        held, cited = visit.version, sent.sha256
        if cited and (held is None or held.sha256 != cited):
            if visit.replaced and visit.replaced.sha256 == cited:
                return visit.replaced if sent.time < visit.read_at + _MOMENT else held
            known = visit.stay.site.versions
            visit.version = self._files.cited(visit.origin, cited, sent.time, known)
            visit.read_at = sent.time
        elif held is None and not is_robots_txt(sent.url):
            # This run never looked, but another may have.
            latest = self._files.latest(visit.origin)
            return latest if latest and sent.time < latest.last_read + _MAX_AGE else None
        return visit.version

    def _gap(self, sent: Sent, run: Run, visit: Visit, token: str, pace: Pace) -> float:
        paces = visit.stay.paces
        if pace is NO_PACE and not paces:
            return sent.delay
        paces[visit.origin, token] = pace
        gap = _gap_around(pace, sent.time)
        if len(paces) > 1:
            # An origin that asks for more than the limit is refused, and binds no other.
            others = (_gap_around(each, sent.time) for each in paces.values())
            gap = max([gap, *(each for each in others if each <= run.settings.max_delay)])
        return gap if gap > sent.delay else sent.delay

    def _weigh_proof(
        self, sent: Sent, run: Run, visit: Visit, version: Version | None, token: str
    ) -> None:
        doubts, basis = visit.stay.site.doubts, sent.basis
        if run.settings.report_only or sent.would_refuse:
            doubts[Doubt.REPORT_ONLY] += 1
        if basis == BYPASS:
            doubts[Doubt.BYPASS] += 1
        elif basis == "robots.txt" and is_robots_txt(sent.url):
            return
        elif version is None or version.robots is None:
            doubts[Doubt.MISSING_TEXT] += 1
        if basis == OVERRIDE or (version and version.outcome == OVERRIDE):
            doubts[Doubt.OVERRIDE] += 1
        elif basis == "stale copy" or (version and self._is_stale(sent, visit, version, token)):
            doubts[Doubt.STALE_COPY] += 1

    def _is_stale(self, sent: Sent, visit: Visit, version: Version, token: str) -> bool:
        if visit.version and (visit.is_unreachable or sent.time > visit.read_at + _MAX_AGE):
            return True
        # Another job has read a newer file, which would have ruled otherwise.
        latest = self._files.latest(visit.origin)
        if latest is version or not (latest and latest.robots and version.robots):
            return False
        new, old = latest.robots.for_agent(token), version.robots.for_agent(token)
        is_slower = new.pace.gap(sent.time) > old.pace.gap(sent.time)
        is_closed = new.pace.opens_in(sent.time) > old.pace.opens_in(sent.time)
        is_stricter = is_slower or is_closed or not new.allows(sent.url)
        return is_stricter and sent.time > latest.first_read + _MOMENT > version.first_read


def _gap_around(pace: Pace, time: float) -> float:
    if not pace.request_rates:
        return pace.crawl_delay or 0.0
    return min(pace.gap(time), pace.gap(time - _MOMENT))


def _forbidden(sent: Sent, rules: AgentRules, purpose: str | None) -> Fault | None:
    verdict = rules.explain(sent.url)
    if verdict.allowed and purpose and not is_robots_txt(sent.url):
        verdict = rules.explain_use(sent.url, purpose)
    if verdict.allowed:
        return None
    return Fault(Breach.FORBIDDEN, sent.time, sent.url, sent.run, verdict.rule, verdict.line)


def _out_of_hours(sent: Sent, pace: Pace) -> Fault | None:
    if not (pace.opens_in(sent.time) and pace.opens_in(sent.time - _MOMENT)):
        return None
    hours = ", ".join(map(str, pace.visit_times[:5]))
    return Fault(Breach.VISIT_TIME, sent.time, sent.url, sent.run, f"Visit-time: {hours}")
