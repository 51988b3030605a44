"""The counts that every site has, whether it ever fails or not."""

from dataclasses import dataclass
from math import inf

from .values import Role, SentRequest

# After this many seconds without a request, a site allows its full burst again.
_REST = 30.0
# A proxy that is never used again must not vouch for the site for ever.
_PROXIES_REMEMBERED = 16


@dataclass(slots=True)
class Traffic:
    """The requests that this job has sent to a site, and the pages that other jobs got."""

    sent: int = 0
    in_flight: int = 0
    failed: int = 0
    last_start: float = -inf
    # The first request since the latest rest.
    run_began: float = -inf
    sent_before_run: int = 0
    has_served: bool = False
    # The most requests in flight beside a served one, and how often that was seen.
    most_beside: int = 0
    times_most: int = 0
    # The other jobs on the site: the pages that each was served, and until when it is at work.
    others: dict[str, tuple[int, float]] | None = None
    served_elsewhere: int = 0
    # When another job joined this one, or this one others.
    joined_at: float = -inf

    def jobs(self, now: float) -> int:
        return 1 + sum(until > now for _, until in self.others.values()) if self.others else 1

    def served_before(self, number: int) -> int:
        """Return how many requests, of any job, did not fail before ours with this number."""
        return number - self.failed + self.served_elsewhere

    def count_job(
        self, job: str, pages: int, busy_until: float, now: float, *, is_learning: bool
    ) -> int:
        """Return how many pages the job has been served since we last heard from it."""
        others = self.others or {}
        # Those served before we first heard of it count only towards a first failure of ours.
        before = others[job][0] if job in others else 0 if is_learning else pages
        news = max(pages - before, 0)
        if job not in others and busy_until > now and not is_learning:
            self.joined_at = now
        self.others = {name: each for name, each in others.items() if each[1] > now - _REST}
        self.others[job] = pages, busy_until
        self.served_elsewhere += news
        return news

    def start(self, now: float, role: Role) -> SentRequest:
        if now - self.last_start > _REST:
            self.run_began, self.sent_before_run = now, self.sent
        if not self.sent and self.jobs(now) > 1:
            self.joined_at = now
        sent = SentRequest(now, self.sent, self.in_flight, role)
        self.sent += 1
        self.in_flight += 1
        self.last_start = now
        return sent

    def served(self, sent: SentRequest) -> None:
        self.has_served = True
        if sent.beside > self.most_beside:
            self.most_beside, self.times_most = sent.beside, 1
        elif sent.beside == self.most_beside:
            self.times_most += 1


class Proxies:
    """Which proxies a site serves, to tell one bad proxy from a site that fails."""

    def __init__(self) -> None:
        # Those whose latest request did not fail. None is the direct route.
        self._served: dict[str | None, None] = {}
        self._failures_in_a_row = 0

    def served(self, proxy: str | None) -> None:
        self._failures_in_a_row = 0
        self._served[proxy] = None
        if len(self._served) > _PROXIES_REMEMBERED:
            del self._served[next(iter(self._served))]

    def is_at_fault(self, proxy: str | None) -> bool:
        """Count a failure, and tell whether the site still serves some other proxy."""
        self._served.pop(proxy, None)
        self._failures_in_a_row += 1
        if self._failures_in_a_row > _PROXIES_REMEMBERED:
            self._served.clear()
        return bool(self._served)
