"""Judges one sent request by the recorded robots.txt, whatever its own record claims."""

from collections.abc import Callable

from ...formats.audit import BYPASS, Refused, Sent
from ...formats.pace import NO_PACE, Pace
from ...formats.robotstxt import AgentRules, is_robots_txt
from .files import OVERRIDE, Files, Version
from .findings import EXAMPLES, Breach, Doubt, Fault
from .runs import Run, Stay, Terms, Visit
from .scope import DAY

# A request is recorded a moment after it was cleared, and a new file or hour may come between.
_MOMENT = 1.0
# RFC 9309 2.4 lets a copy serve for 24 hours.
_MAX_AGE = DAY + 60
_TERMS_KEPT = 64


class Judge:
    def __init__(self, files: Files, on_fault: Callable[[Fault], None]) -> None:
        self._files = files
        self._on_fault = on_fault

    def judge(self, sent: Sent, run: Run, visit: Visit) -> None:
        """Add the request, with its faults and doubts, to its site's summary."""
        stay, time = visit.stay, sent.time
        site, version = stay.site, self._in_force(sent, visit)
        claims = version, sent.token, sent.user_agent, sent.line, sent.basis, sent.would_refuse
        terms = visit.terms.get(claims)
        if terms is None:
            if len(visit.terms) >= _TERMS_KEPT:
                visit.terms.clear()
            terms = visit.terms[claims] = _terms(sent, run, visit, version)
        rules, pace, host = terms.rules, terms.pace, terms.host
        gap = _slowest_gap(time, pace, stay, run.settings.max_delay)
        if sent.delay > gap:
            gap = sent.delay
        own_gap, any_gap = time - stay.ended_at, time - stay.traffic.busy_until
        if sent.gap is not None and sent.gap < own_gap:
            # The job's own figure runs from the end of a response, on a clock that never steps.
            own_gap = sent.gap

        forbidden = _forbidden(sent, rules, visit, run.settings.purpose) if rules else None
        early = _out_of_hours(sent, pace) if pace.visit_times else None
        early = early or stay.traffic.too_soon(sent, gap, own_gap)
        for fault in (forbidden, early):
            if fault:
                site.add_fault(fault)
                self._on_fault(fault)
        for doubt in terms.doubts:
            site.doubts[doubt] += 1
        if terms.may_be_stale and version and self._is_stale(sent, visit, version, terms.token):
            site.doubts[Doubt.STALE_COPY] += 1

        host.pages += 1
        if gap > host.delay:
            host.delay = gap
        if own_gap < host.smallest_gap or any_gap < host.smallest_gap:
            host.smallest_gap = max(0.0, min(own_gap, any_gap))
        site.last = time
        site.timeline.add(time, gap, bool(forbidden or early))

    def reached(self, record: Refused, visit: Visit) -> None:
        """Add a forbidden request that a download handler made by itself."""
        site, time, rule = visit.stay.site, record.time, record.rule or record.reason
        fault = Fault(Breach.FORBIDDEN, time, record.url, record.run, rule, record.line)
        site.add_fault(fault)
        self._on_fault(fault)
        site.host(visit.host).pages += 1
        site.first, site.last = min(site.first, time), time
        site.timeline.add(time, site.host(visit.host).delay, True)

    def _in_force(self, sent: Sent, visit: Visit) -> Version | None:
        held, cited = visit.version, sent.sha256
        if cited and (held is None or held.sha256 != cited):
            if visit.replaced and visit.replaced.sha256 == cited:
                return visit.replaced if sent.time < visit.read_at + _MOMENT else held
            known = visit.stay.site.versions
            visit.adopt(self._files.cited(visit.origin, cited, sent.time, known), sent.time)
        elif held is None and not is_robots_txt(sent.url):
            # This run never looked, but another may have.
            latest = self._files.latest(visit.origin)
            return latest if latest and sent.time < latest.last_read + _MAX_AGE else None
        return visit.version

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


def _terms(sent: Sent, run: Run, visit: Visit, version: Version | None) -> Terms:
    stay, site = visit.stay, visit.stay.site
    robots = version.robots if version else None
    token = run.token_for(sent, robots)
    rules = robots.for_agent(token) if robots else None
    pace = rules.pace if rules else NO_PACE
    if version is visit.version and pace is not NO_PACE and pace not in visit.paces:
        visit.paces.append(pace)
        stay.paces[pace] += 1
    if version:
        version.is_used = True
    if len(site.user_agents) <= EXAMPLES:
        site.user_agents[sent.user_agent] = site.tokens[token] = None
    site.first = min(site.first, sent.time)
    needs_no_file = sent.basis == BYPASS or (sent.basis == "robots.txt" and is_robots_txt(sent.url))
    holds = {
        Doubt.REPORT_ONLY: run.settings.report_only or sent.would_refuse,
        Doubt.BYPASS: sent.basis == BYPASS,
        Doubt.MISSING_TEXT: None in (rules, visit.reservations) and not needs_no_file,
        Doubt.OVERRIDE: OVERRIDE in (sent.basis, version and version.outcome),
        Doubt.STALE_COPY: sent.basis == "stale copy",
    }
    doubts = [doubt for doubt, does_hold in holds.items() if does_hold]
    may_be_stale = not (holds[Doubt.OVERRIDE] or holds[Doubt.STALE_COPY])
    return Terms(token, rules, pace, doubts, may_be_stale, site.host(visit.host))


def _slowest_gap(time: float, own: Pace, stay: Stay, max_delay: float) -> float:
    gap = _gap_around(own, time)
    for pace in stay.paces:
        # An origin that asks for more than the limit is refused, and binds no other.
        if pace is not own and gap < (asked := _gap_around(pace, time)) <= max_delay:
            gap = asked
    return gap


def _gap_around(pace: Pace, time: float) -> float:
    if not pace.request_rates:
        return pace.crawl_delay or 0.0
    return min(pace.gap(time), pace.gap(time - _MOMENT))


def _forbidden(sent: Sent, rules: AgentRules, visit: Visit, purpose: str | None) -> Fault | None:
    verdict = rules.explain(sent.url)
    if verdict.allowed and purpose and sent.content and not is_robots_txt(sent.url):
        verdict = rules.explain_use(sent.url, purpose)
        if verdict.allowed and visit.reservations:
            verdict = visit.reservations.explain(sent.url)
    if verdict.allowed:
        return None
    return Fault(Breach.FORBIDDEN, sent.time, sent.url, sent.run, verdict.rule, verdict.line)


def _out_of_hours(sent: Sent, pace: Pace) -> Fault | None:
    if not (pace.opens_in(sent.time) and pace.opens_in(sent.time - _MOMENT)):
        return None
    hours = ", ".join(map(str, pace.visit_times[:5]))
    return Fault(Breach.VISIT_TIME, sent.time, sent.url, sent.run, f"Visit-time: {hours}")
