"""Judges one sent request by the recorded robots.txt, whatever its own record claims."""

from collections.abc import Callable

from ...formats.audit import BYPASS, RefusedRecord, SentRecord
from ...formats.pace import NO_PACE, Pace
from ...formats.robotstxt import AgentRules, is_robots_txt
from .chart import DAY
from .findings import Author, Breach, Doubt, Fault
from .state import LoggedRun, RulesInForce, RunOrigin, RunSite
from .versions import OVERRIDE, RecordedFiles, RobotsVersion

# A request is recorded a moment after it was cleared, and a new file or hour may come between.
_MOMENT = 1.0
# RFC 9309 2.4 lets a copy serve for 24 hours.
_MAX_AGE = DAY + 60
_IN_FORCE_KEPT = 64


class RequestJudge:
    """Checks each request against the rules and the pace that bound it."""

    def __init__(self, files: RecordedFiles, on_fault: Callable[[Fault], None]) -> None:
        self._files = files
        self._on_fault = on_fault

    def judge(self, sent: SentRecord, run: LoggedRun, run_origin: RunOrigin) -> None:
        """Add the request, with its faults and doubts, to its site's summary."""
        run_site, time = run_origin.run_site, sent.time
        site, version = run_origin.summary, self._in_force(sent, run_origin)
        claims = version, sent.token, sent.user_agent, sent.line, sent.basis, sent.would_refuse
        in_force = run_origin.in_force.get(claims)
        if in_force is None:
            if len(run_origin.in_force) >= _IN_FORCE_KEPT:
                run_origin.in_force.clear()
            in_force = run_origin.in_force[claims] = _rules_in_force(sent, run, run_origin, version)
        rules, pace, host = in_force.rules, in_force.pace, in_force.host
        gap = _slowest_gap(time, pace, run_site, run.settings.max_delay)
        if sent.delay > gap:
            gap = sent.delay
        pace_author = _pace_author(gap, time, in_force, run_site) if gap else None
        if pace_author:
            site.pace_authors.add(pace_author)
        own_gap, any_gap = time - run_site.ended_at, time - run_site.traffic.busy_until
        if sent.gap is not None and sent.gap < own_gap:
            # The job's own figure runs from the end of a response, on a clock that never steps.
            own_gap = sent.gap

        forbidden = _forbidden(sent, rules, run_origin, run.settings.purpose) if rules else None
        early = _out_of_hours(sent, pace) if pace.visit_times else None
        early = early or run_site.traffic.too_soon(sent, run_origin.bare_host, gap, own_gap)
        if forbidden or early:
            faults = [
                _with_author(each, in_force, pace_author) for each in (forbidden, early) if each
            ]
            self._add_faults(faults, run_origin)
        for doubt in in_force.doubts:
            site.doubts[doubt] += 1
        if (
            in_force.may_be_stale
            and version
            and self._is_stale(sent, run_origin, version, in_force.token)
        ):
            site.doubts[Doubt.STALE_COPY] += 1

        host.pages += 1
        if gap > host.delay:
            host.delay = gap
        if own_gap < host.smallest_gap or any_gap < host.smallest_gap:
            host.smallest_gap = max(0.0, min(own_gap, any_gap))
        if sent.basis == "robots.txt":
            site.spiders_fetches += 1
        else:
            site.timeline.add(time, gap, is_forbidden=bool(forbidden), is_early=bool(early))

    def reached(self, record: RefusedRecord, run_origin: RunOrigin) -> None:
        """Add a forbidden request that a download handler made by itself."""
        site, time, rule = run_origin.summary, record.time, record.rule or record.reason
        fault = Fault(Breach.FORBIDDEN, time, record.url, record.run, rule, record.line)
        self._add_faults([fault], run_origin)
        site.host(run_origin.host).pages += 1
        site.timeline.add(time, site.host(run_origin.host).delay, is_forbidden=True)

    def _add_faults(self, faults: list[Fault], run_origin: RunOrigin) -> None:
        if run_origin.is_shown:
            run_origin.summary.add_faults(faults)
            for fault in faults:
                self._on_fault(fault)

    def _in_force(self, sent: SentRecord, run_origin: RunOrigin) -> RobotsVersion | None:
        held, cited = run_origin.version, sent.sha256
        if cited and (held is None or held.sha256 != cited):
            if run_origin.replaced and run_origin.replaced.sha256 == cited:
                return run_origin.replaced if sent.time < run_origin.read_at + _MOMENT else held
            known = run_origin.summary.versions
            run_origin.adopt(
                self._files.cited(run_origin.origin, cited, sent.time, known), sent.time
            )
        elif held is None and not is_robots_txt(sent.url):
            # This run never looked, but another may have.
            latest = self._files.latest(run_origin.origin)
            return latest if latest and sent.time < latest.last_read + _MAX_AGE else None
        return run_origin.version

    def _is_stale(
        self, sent: SentRecord, run_origin: RunOrigin, version: RobotsVersion, token: str
    ) -> bool:
        if run_origin.version and (
            run_origin.is_unreachable or sent.time > run_origin.read_at + _MAX_AGE
        ):
            return True
        # Another job has read a newer file, which would have ruled otherwise.
        latest = self._files.latest(run_origin.origin)
        if latest is version or not (latest and latest.robots and version.robots):
            return False
        new, old = latest.robots.for_agent(token), version.robots.for_agent(token)
        is_slower = new.pace.gap(sent.time) > old.pace.gap(sent.time)
        is_closed = new.pace.opens_in(sent.time) > old.pace.opens_in(sent.time)
        is_stricter = is_slower or is_closed or not new.allows(sent.url)
        return is_stricter and sent.time > latest.first_read + _MOMENT > version.first_read


def _rules_in_force(
    sent: SentRecord, run: LoggedRun, run_origin: RunOrigin, version: RobotsVersion | None
) -> RulesInForce:
    run_site, site = run_origin.run_site, run_origin.summary
    robots = version.robots if version else None
    token = run.token_for(sent, robots)
    rules = robots.for_agent(token) if robots else None
    pace = rules.pace if rules else NO_PACE
    if version is run_origin.version and pace is not NO_PACE and pace not in run_origin.paces:
        run_origin.paces.append(pace)
        run_site.paces[pace] += 1
    if version:
        version.is_used = True
    site.add_agent(sent.user_agent, token)
    needs_no_file = sent.basis == BYPASS or (sent.basis == "robots.txt" and is_robots_txt(sent.url))
    holds = {
        Doubt.REPORT_ONLY: run.settings.report_only or sent.would_refuse,
        Doubt.BYPASS: sent.basis == BYPASS,
        Doubt.MISSING_TEXT: None in (rules, run_origin.reservations) and not needs_no_file,
        Doubt.OVERRIDE: OVERRIDE in (sent.basis, version and version.outcome),
        Doubt.STALE_COPY: sent.basis == "stale copy",
    }
    doubts = [doubt for doubt, does_hold in holds.items() if does_hold]
    may_be_stale = not (holds[Doubt.OVERRIDE] or holds[Doubt.STALE_COPY])
    author = Author.OVERRIDE if holds[Doubt.OVERRIDE] else Author.SITE
    return RulesInForce(
        token, rules, pace, doubts, may_be_stale, site.host(run_origin.host), author
    )


def _pace_author(gap: float, time: float, in_force: RulesInForce, run_site: RunSite) -> Author:
    """A gap longer than the origin's own comes from its twin, or from another host of its group."""
    if gap <= in_force.pace.gap(time):
        return in_force.author
    if run_site.is_group:
        return Author.GROUP
    return Author.OVERRIDE if run_site.has_override else Author.SITE


def _with_author(fault: Fault, in_force: RulesInForce, pace_author: Author | None) -> Fault:
    if fault.breach is Breach.PAUSE:
        author = Author.GROUP if fault.other_host else Author.SITE
    else:
        author = pace_author if pace_author and fault.breach is Breach.GAP else in_force.author
    return fault if author is Author.SITE else fault._replace(rules_of=author.value)


def _slowest_gap(time: float, own: Pace, run_site: RunSite, max_delay: float) -> float:
    gap = _gap_around(own, time)
    for pace in run_site.paces:
        # An origin that asks for more than the limit is refused, and binds no other.
        if pace is not own and gap < (asked := _gap_around(pace, time)) <= max_delay:
            gap = asked
    return gap


def _gap_around(pace: Pace, time: float) -> float:
    if not pace.request_rates:
        return pace.crawl_delay or 0.0
    return min(pace.gap(time), pace.gap(time - _MOMENT))


def _forbidden(
    sent: SentRecord, rules: AgentRules, run_origin: RunOrigin, purpose: str | None
) -> Fault | None:
    verdict = rules.explain(sent.url)
    if verdict.allowed and purpose and sent.content and not is_robots_txt(sent.url):
        verdict = rules.explain_use(sent.url, purpose)
        if verdict.allowed and run_origin.reservations:
            verdict = run_origin.reservations.explain(sent.url)
    if verdict.allowed:
        return None
    return Fault(Breach.FORBIDDEN, sent.time, sent.url, sent.run, verdict.rule, verdict.line)


def _out_of_hours(sent: SentRecord, pace: Pace) -> Fault | None:
    if not (pace.opens_in(sent.time) and pace.opens_in(sent.time - _MOMENT)):
        return None
    hours = ", ".join(map(str, pace.visit_times[:5]))
    return Fault(Breach.VISIT_TIME, sent.time, sent.url, sent.run, f"Visit-time: {hours}")
