"""What becomes of a page that failed: it goes back to the queue until it is blamed.

It is blamed for failing again and again, although the site served something else in between.
"""

from collections import Counter, deque
from math import inf

from .probing import RECENT
from .traffic import Traffic
from .values import Action, DownloadResult, FailureKind, Outcome, PageFailures, SentRequest

# How often a page must fail again. Once is not enough, as it may be the first to meet a new ban.
# A time-out costs too much for more.
_AGAIN, _AGAIN_AFTER_TIMEOUT = 2, 1
# A limit picks its victims blindly, and hardly ever the same one this often. Until the crawl
# keeps to it, most requests are victims.
_AGAIN_WHEN_PACED, _AGAIN_WHEN_UNPACED = 10, 100
# A control may come from the site's cache, so pages that only controls speak against are tried
# for some seconds more: past a server's restart, or past a limit for each minute.
_PAST_RESTART, _PAST_MINUTE = 15.0, 65.0
# With this many failed pages and a control that says it is cached, an outage is likely.
_MANY, _PAST_OUTAGE = 5, 180.0


class Pages:
    """What the site has served since a page last failed. The page's own count travels with it."""

    def __init__(self, traffic: Traffic, longest_wait: float) -> None:
        self._traffic = traffic
        self._longest_wait = longest_wait
        # When the latest page that was served left, and the latest control with no new page since.
        self._page_served_at = self._control_served_at = -inf
        self._is_control_cached = False
        # Since the latest served page: the first failure, the pages that failed, and those
        # of them that did so for the first time.
        self._failing_since = inf
        self._failed = self._failed_first = 0
        self._probe_failed_at = -inf
        # When those of them go again that wait for a last try.
        self.next_try_at = -inf
        # The part and time of the latest pages' first failures, unless the part has served since.
        self._failed_parts: deque[tuple[str, float]] = deque(maxlen=RECENT)
        # How often a page or the site was served after all, by how it had failed.
        self.recoveries: Counter[FailureKind] = Counter()

    def fails_often(self, part: str) -> bool:
        return sum(each == part for each, _ in self._failed_parts) > 1

    def is_probe(self, earlier: PageFailures | None) -> bool:
        """Tell whether only a control can show why this page has failed again."""
        if earlier is None or self._page_served_at >= earlier.last_at:
            return False
        return self._control_served_at < earlier.last_at or earlier.last_at == self._probe_failed_at

    def new_page_started(self) -> None:
        """While new pages are left, a served control blames nothing."""
        self._control_served_at = -inf

    def served(self, sent: SentRequest, result: DownloadResult) -> None:
        if result.earlier:
            self.count_recovery(result.earlier.kind)
        self._page_served_at = max(self._page_served_at, sent.at)
        if sent.at >= self._failing_since:
            self._failing_since, self.next_try_at = inf, -inf
            self._failed = self._failed_first = 0
        for part, at in list(self._failed_parts):
            if part == result.part and at < sent.at:
                self._failed_parts.remove((part, at))

    def control_served(self, sent: SentRequest, result: DownloadResult) -> None:
        self._control_served_at, self._is_control_cached = sent.at, result.stated.is_cached

    def count_recovery(self, kind: FailureKind) -> None:
        self.recoveries[kind] += 1

    def failed(
        self,
        now: float,
        result: DownloadResult,
        *,
        may_be_limit: bool,
        is_paced: bool,
        is_blind: bool,
    ) -> Outcome:
        """`is_blind` says that there is no control. A lone page's tries then count instead."""
        kind, earlier = result.failure, result.earlier
        assert kind
        self._failing_since = min(self._failing_since, now)
        self._failed += earlier is None or earlier.last_at < self._failing_since
        if earlier is None:
            self._failed_first += 1
            self._failed_parts.append((result.part, now))
            return Outcome(Action.REQUEUE, failures=PageFailures(kind, 1, now))
        if self.is_probe(earlier):
            self._probe_failed_at = now
        if self._page_served_at >= earlier.last_at:
            failures = PageFailures(kind, earlier.tries + 1, now, earlier.after_pages + 1)
        else:
            is_alone = self._failed <= 1
            counts = self._control_served_at >= earlier.last_at or (is_blind and is_alone)
            controls = earlier.after_controls + counts
            failures = PageFailures(kind, earlier.tries + 1, now, earlier.after_pages, controls)

        is_timeout = kind is FailureKind.TIMEOUT
        needed = _AGAIN_AFTER_TIMEOUT if is_timeout else _AGAIN
        if may_be_limit:
            needed = _AGAIN_WHEN_PACED if is_paced else _AGAIN_WHEN_UNPACED
        # Even a limiter seldom lets the control through time after time while it stops the page.
        missing = (
            min(needed - failures.after_pages, _AGAIN + may_be_limit) - failures.after_controls
        )
        is_last = earlier.has_waited and failures.after_pages == earlier.after_pages
        is_proven = failures.after_pages > 0 and not (may_be_limit or self._is_control_cached)
        # A small crawl can end before any limit has shown itself.
        is_proven &= self._traffic.sent >= RECENT
        may_wait = is_last or (missing <= 1 and failures.after_controls and not is_proven)
        wait = may_wait and self._until_next_try(
            now, kind, failures.after_pages, is_paced=is_paced, is_blind=is_blind
        )
        if wait:
            failures = failures._replace(has_waited=True)
            return Outcome(Action.REQUEUE, page_wait=wait, failures=failures)
        # Where the site has failed by itself before, the last tries may have competed for a token.
        if self.recoveries[kind] if is_last else missing > 0:
            return Outcome(Action.REQUEUE, failures=failures)
        if self._may_be_outage(failures.after_pages):
            return Outcome(Action.DEFER)
        # One try more than plain Scrapy makes, as the first may have been the site's fault.
        spent = min(failures.tries - 2 + is_timeout, 2)
        return Outcome(
            Action.BLAME, failures=failures._replace(is_blamed=True), spent_retries=spent
        )

    def _may_be_outage(self, after_pages: int) -> bool:
        return self._is_control_cached and self._failed >= _MANY and not after_pages

    def _until_next_try(
        self, now: float, kind: FailureKind, after_pages: int, *, is_paced: bool, is_blind: bool
    ) -> float:
        """Return 0 when the page has had its last try."""
        is_429, is_cached = kind is FailureKind.TOO_MANY, self._is_control_cached
        is_several = (self._failed if after_pages else self._failed_first) > 1
        if self._may_be_outage(after_pages):
            seconds = _PAST_OUTAGE
        elif is_429 or is_paced:
            seconds = _PAST_MINUTE
        elif is_cached or is_blind or (is_several and kind is not FailureKind.FORBIDDEN):
            seconds = _PAST_RESTART
        else:
            return 0.0
        length = now - self._failing_since
        left = min(seconds, self._longest_wait) - length
        if left > 0 and self.next_try_at <= now:
            # One time for all, so that they share a lane of the queue.
            self.next_try_at = now + min(max(length, 1.0 if is_429 else _PAST_RESTART), left)
        return max(self.next_try_at - now, 0.0) if left > 0 else 0.0
