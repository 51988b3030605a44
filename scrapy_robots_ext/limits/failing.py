"""A site that has failed: which failures count, and what each end of a request leads to."""

from math import inf
from typing import Any

from .learner import Learner
from .pages import Pages
from .probing import DRAIN, RECENT, Episode, Prober
from .traffic import Traffic
from .values import (
    AS_USUAL,
    Action,
    Diagnosis,
    DownloadResult,
    FailureKind,
    Hold,
    MaxWaits,
    Outcome,
    PageFailures,
    Role,
    SentRequest,
    StartQuery,
)

# A site that names no time is waited for a minute for each waiting request, and at least for
# long enough to outlast a limit for each two minutes.
_WAIT_FOR_EACH, _LEAST_WAIT = 60.0, 180.0
# A part of a site that answers only 429 for longer than that is closed to us, not limited.
_PART_WAIT = 125.0
_SITES_DOING = (Diagnosis.LOAD, Diagnosis.BACK)


class FailingSite:
    """Tells the prober, the learner and the pages of each request, and acts on their diagnoses."""

    def __init__(self, traffic: Traffic, waits: MaxWaits, *, learns: bool, is_part: bool) -> None:
        self._traffic = traffic
        self._waits = waits
        self._learns = learns
        self._is_part = is_part
        self.prober = Prober(traffic)
        self.learner = Learner(traffic)
        self.pages = Pages(traffic, waits.longest)
        # The requests that had left when the first failure came, and how long they are heard out.
        self._first_requests = traffic.sent
        self._first_page_due = -inf
        self._is_closed = False
        # An earlier run or another job has seen a control fail with a 403.
        self.has_banned = False

    def hold(self, now: float, query: StartQuery) -> Hold | None:
        traffic, (short, longest) = self._traffic, self._waits
        if now < self._first_page_due and traffic.in_flight and not traffic.has_served:
            return Hold(self._first_page_due)
        has_short_wait = query.is_awaited or not traffic.has_served
        wait = min(max(_WAIT_FOR_EACH * query.waiting, _LEAST_WAIT), longest)
        asking = self.prober.hold(now, query, min(short, longest) if has_short_wait else wait)
        pacing = self.learner.hold(now, query.unsent)
        if asking and pacing:
            return asking._replace(until=max(asking.until, pacing.until))
        return asking or pacing

    def started(self, sent: SentRequest) -> None:
        self.prober.started(sent)
        self.learner.started(sent)
        if sent.role is Role.NEW:
            self.pages.new_page_started()

    def served(self, sent: SentRequest, now: float, result: DownloadResult) -> Outcome:
        episode = self.prober.episode
        if sent.role is not Role.CONTROL:
            self.pages.served(sent, result)
            self._is_closed = False
        elif episode and result.stated.is_cached and self._may_be_limit(episode.kind):
            # It has not reached the limiter, so it speaks neither for the site nor against a page.
            return self._control_failed(
                sent, now, DownloadResult(0, episode.kind, description=episode.description)
            )
        else:
            self.pages.control_served(sent, result)
        diagnosis = self.prober.served(sent, now)
        if episode and self.prober.episode is None and self._learns:
            self._conclude(episode, diagnosis, sent, now, result)
        self.learner.served(sent, now)
        learnt = self.learner.news()
        if episode and diagnosis:
            cause, words = episode.kind, episode.description
            return Outcome(learnt=learnt, diagnosis=diagnosis, cause=cause, description=words)
        return Outcome(learnt=learnt) if learnt else AS_USUAL

    def failed(
        self, sent: SentRequest, now: float, result: DownloadResult, *, has_control: bool
    ) -> Outcome:
        earlier, retry_after = result.earlier, result.stated.retry_after or 0.0
        if sent.role is Role.CONTROL:
            return self._control_failed(sent, now, result)
        if (earlier and earlier.is_blamed) or self._is_closed:
            self.prober.undecided(sent, now)
            return Outcome(Action.BLAME, page_wait=retry_after, failures=earlier)
        if not self._is_worth_waiting_for(result, has_control=has_control):
            return self._ordinary(sent, now, result)
        return self._page_failed(sent, now, result, has_control=has_control)

    def restore(self, snapshot: dict[str, Any], then: float, now: float) -> bool:
        """Take over another job's limit if it is newer, and tell whether it was."""
        is_newer, episode = self.learner.restore(snapshot, then, now), self.prober.episode
        if is_newer and episode and episode.last.at < self.learner.learnt_at:
            # That job has been served since, and has learnt from the same failures.
            self.prober.episode = None
        return is_newer

    def _page_failed(
        self, sent: SentRequest, now: float, result: DownloadResult, *, has_control: bool
    ) -> Outcome:
        kind, pause = result.failure, result.stated.retry_after or 0.0
        assert kind
        is_probe, may_be_limit = self.pages.is_probe(result.earlier), self._may_be_limit(kind)
        is_broken = not may_be_limit or (result.earlier and result.earlier.after_pages)
        if self.learner.knows_a_limit and is_broken:
            # It has likely passed the limiter, so it counts towards the rate like a served one.
            self._traffic.failed -= 1
        # Nothing could ever show that a page is broken, so its tries alone have to.
        is_blind = self._traffic.has_served and not (has_control or self._is_part)
        outcome = self.pages.failed(
            now,
            result,
            may_be_limit=self.pages.recoveries[kind] > 0,
            is_paced=may_be_limit and self.learner.gap > 0,
            is_blind=is_blind,
        )
        if (failures := outcome.failures) is None:
            self.prober.undecided(sent, now)
            return outcome._replace(pause=pause)
        if outcome.action is Action.BLAME or failures.has_waited:
            # It says nothing more of the site.
            self.prober.undecided(sent, now)
            if is_blind:
                self.prober.episode = None
            return outcome._replace(pause=pause)
        diagnosis = self._count(sent, now, result, is_probe=is_probe, has_control=has_control)
        is_bare_403 = result.status == 403 and kind is FailureKind.FORBIDDEN and not pause
        if is_bare_403 and result.has_errback and self.prober.should_ask_errback(now):
            outcome = outcome._replace(action=Action.ASK_ERRBACK)
        if self._is_part and kind is FailureKind.TOO_MANY and not result.is_stated:
            episode = self.prober.episode
            if episode and now - episode.began >= min(_PART_WAIT, self._waits.longest):
                self._is_closed, self.prober.episode = True, None
        return outcome._replace(
            pause=pause, diagnosis=diagnosis, cause=kind, description=result.description
        )

    def _control_failed(self, sent: SentRequest, now: float, result: DownloadResult) -> Outcome:
        diagnosis = self._count(sent, now, result, is_probe=False, has_control=True)
        pause = result.stated.retry_after or 0.0
        return Outcome(
            pause=pause, diagnosis=diagnosis, cause=result.failure, description=result.description
        )

    def _ordinary(self, sent: SentRequest, now: float, result: DownloadResult) -> Outcome:
        """Leave a failure to Scrapy, unless it may only have run ahead of the site's first page."""
        traffic, earlier, kind = self._traffic, result.earlier, result.failure
        assert kind
        self.prober.undecided(sent, now)
        if earlier or traffic.has_served:
            return AS_USUAL
        if sent.number < self._first_requests and traffic.in_flight:
            self._first_page_due = now + DRAIN
            return Outcome(Action.REQUEUE_IF_SERVED, failures=PageFailures(kind, 1, now))
        is_many = traffic.failed >= RECENT
        return (
            Outcome(diagnosis=Diagnosis.NEVER_SERVED, cause=kind, description=result.description)
            if is_many
            else AS_USUAL
        )

    def _conclude(
        self,
        episode: Episode,
        diagnosis: Diagnosis | None,
        served: SentRequest,
        now: float,
        result: DownloadResult,
    ) -> None:
        """Learn from an episode that has ended, if it was the site's doing."""
        learner, kind = self.learner, episode.kind
        # Failures that raised no question count only where we have gone past the estimate.
        if diagnosis is None and not (learner.is_above_estimate and episode.failures <= 2):
            return
        if result.proxy not in episode.proxies:
            return
        if episode.failed_control:
            self.pages.count_recovery(episode.failed_control)
        elif diagnosis in _SITES_DOING and not (result.earlier or episode.has_probed_repeat):
            # A queue that is not ours may offer only new pages as probes.
            self.pages.count_recovery(kind)
        # Where 429s have shown a limit, a served control is more likely to come from a cache.
        is_limit = (
            kind is FailureKind.TOO_MANY and learner.knows_a_limit and self._may_be_limit(kind)
        )
        is_pages = (diagnosis is Diagnosis.PAGES and not is_limit) or episode.has_asked_errback
        is_pages |= learner.knows_a_limit and not self._may_be_limit(kind)
        # An overloaded server may have caught up between the probe and the control.
        if is_pages and not kind.is_slow:
            learner.skip(episode, served)
            if diagnosis is Diagnosis.PAGES and not learner.knows_a_limit:
                self.prober.accept_failures()
        elif not learner.learn(episode, served, now):
            self.prober.accept_failures(learner.failed_share)
        elif episode.failures > RECENT / 2:
            self.prober.expect_no_failures()

    def _count(
        self,
        sent: SentRequest,
        now: float,
        result: DownloadResult,
        *,
        is_probe: bool,
        has_control: bool,
    ) -> Diagnosis | None:
        assert result.failure
        if not self.prober.is_asking and self.learner.explains(sent):
            return None
        gap = self.learner.gap if self._may_be_limit(result.failure) else 0.0
        return self.prober.failed(
            sent, now, result, gap, is_probe=is_probe, has_control=has_control
        )

    def _may_be_limit(self, kind: FailureKind) -> bool:
        """Tell whether such failures have passed by themselves, and not just once by chance."""
        is_likely = self.learner.knows_a_limit or kind is FailureKind.TOO_MANY
        return self.pages.recoveries[kind] + is_likely > 1

    def _is_worth_waiting_for(self, result: DownloadResult, *, has_control: bool) -> bool:
        kind = result.failure
        assert kind
        if result.is_stated or kind.means_not_now:
            return True
        if kind is FailureKind.FORBIDDEN:
            return has_control or self.has_banned
        return self._traffic.has_served
