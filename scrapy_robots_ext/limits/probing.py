"""Is it the page or the site? Failures cannot tell, so this asks with a probe and a control.

    probe    control   diagnosis
    served             LOAD: the learner slows the site down
    fails    served    PAGES: go on at full speed
    fails    fails     SITE: pause, ask again, and double the pause

While it asks, one request at a time goes to the site.
"""

from collections import deque
from dataclasses import dataclass, field
from math import inf, sqrt

from .traffic import Traffic
from .values import Diagnosis, DownloadResult, FailureKind, Hold, Role, SentRequest, StartQuery

# Failures are "several" when this many of the recent requests have failed. Errors at 1% of the
# responses then raise a question once in some thousand requests.
RECENT, SEVERAL = 20, 3
# Long enough for most limiters to have a token again, too short for a user to notice.
_SILENCE = 0.3
# A full server fails at once and serves slowly, so what is in flight is heard out: this long
# before the next request, and this long before a probe.
_BRAKE, DRAIN = 2.0, 5.0
# A site that is down is not kept down by asking, so it is asked once a minute.
_LONGEST_OUTAGE_PAUSE = 60.0
# By then a short ban is over, and an expired session is the likelier cause of 403s.
_LOGIN_AFTER = 10.0
# Above this share of failures that are taken as usual, a ban could not be told from them.
_MOST_USUAL_SHARE = 0.5
# So many requests tell the share of failures to within a few percent.
_SHARE_OVER = 100


@dataclass(slots=True)
class Episode:
    """Failures, from the first until a request that was sent after them is served."""

    # The first failed request, when it ended, and how many had not failed before it.
    first: SentRequest
    began: float
    served_before: int
    # The same for the latest, and how it failed.
    last: SentRequest
    last_heard: float
    kind: FailureKind
    description: str = ""
    failures: int = 0
    proxies: set[str | None] = field(default_factory=set)
    # Whether several came in a row, and whether the site said when to come back.
    has_run: bool = False
    is_stated: bool = False
    # The end of the latest Retry-After.
    not_before: float = 0.0
    # The fewest requests that were in flight beside a failed one, and the shortest that one took.
    least_beside: float = inf
    quickest: float = inf
    # Requests that were in flight when it began, and were served.
    served: int = 0

    # Once the site is being asked: since when, with which request next, and not before when.
    asked_at: float = inf
    asks: Role | None = None
    ask_at: float = 0.0
    # The probe or control that is in flight.
    question: SentRequest | None = None
    failed_probes: int = 0
    has_failed_alone: bool = False
    has_probed_repeat: bool = False
    # How the latest control failed.
    failed_control: FailureKind | None = None
    # How long a limiter may need for its next token.
    refill: float = 0.0
    # When the latest pause began.
    paused_at: float | None = None
    has_asked_errback: bool = False


class Prober:
    """Decides when to ask, holds all other requests meanwhile, and names the diagnosis."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self.episode: Episode | None = None
        self._recent: deque[bool] = deque(maxlen=RECENT)
        # The share of the last hundred requests that failed, and the share that fails at any speed.
        self._share = self._usual_share = 0.0
        self._counted = 0
        # The longest that recent pages took, and the mean time between starts.
        self._slowest = self._usual_gap = 0.0
        self._started_at = traffic.last_start
        # After PAGES, no question is asked before the request with this number.
        self._ask_from = 0
        self._repeats_at = -inf
        self._is_control_out = self._is_control_unheard = False

    @property
    def is_asking(self) -> bool:
        return self.episode is not None and self.episode.asks is not None

    @property
    def is_paused(self) -> bool:
        return self.episode is not None and self.episode.paused_at is not None

    def hold(self, now: float, query: StartQuery, longest_wait: float) -> Hold | None:
        episode = self.episode
        if episode and episode.asks:
            return self._hold_while_asking(episode, now, query, episode.began + longest_wait)
        until = self._repeats_at if query.role is Role.REPEAT else -inf
        is_unusual = self._traffic.sent >= self._ask_from and self._usual_share < 1 / RECENT
        if episode and is_unusual and self._traffic.in_flight and self._recent[-1]:
            until = max(until, episode.last_heard + _BRAKE)
        return Hold(until) if until > now else None

    def take_control(self) -> bool:
        """Tell whether the caller is the one to send the control that is due."""
        if self._is_control_out:
            return False
        self._is_control_out = self._is_control_unheard = True
        return True

    def control_ended(self) -> bool:
        """Tell whether the control has shown nothing, as when a middleware dropped it."""
        was_in_vain, self._is_control_out = self._is_control_unheard, False
        if was_in_vain and self.episode and self.episode.asks is Role.CONTROL:
            self.episode.asks = Role.REPEAT
        return was_in_vain

    def started(self, sent: SentRequest) -> None:
        episode = self.episode
        if episode and episode.asks and episode.question is None:
            episode.question = sent
        elif sent.at < self._started_at + _LONGEST_OUTAGE_PAUSE:
            self._usual_gap += (sent.at - self._started_at - self._usual_gap) / 4
        self._started_at = sent.at

    def undecided(self, sent: SentRequest, now: float) -> None:
        """Note a redirect, or an error of our own. The request that follows it may ask next."""
        if (episode := self.episode) and episode.question is sent:
            episode.question = None
            episode.ask_at = now if episode.asks is Role.CONTROL else now + _SILENCE

    def served(self, sent: SentRequest, now: float) -> Diagnosis | None:
        episode, is_control = self.episode, sent.role is Role.CONTROL
        self._slowest = max(0.9 * self._slowest, now - sent.at)
        if is_control:
            self._is_control_unheard = False
        else:
            self._count(has_failed=False)
            self._repeats_at = -inf
        if episode is None:
            return None
        if episode.question is not sent:
            episode.served += 1
            if not episode.asks and sent.number > episode.last.number:
                self.episode = None
            return None
        self.episode = None
        self._recent.clear()
        if is_control:
            # The probe gets as long a rest as the control had, which may have taken the one token.
            rest = min(sent.at - episode.last_heard, episode.refill)
            self._repeats_at = now + max(rest, _SILENCE)
        if episode.failed_control or (episode.paused_at is not None and not is_control):
            self._share = self._usual_share
            return Diagnosis.BACK
        if not is_control:
            return Diagnosis.LOAD
        self._ask_from = self._traffic.sent + RECENT
        return Diagnosis.PAGES

    def failed(
        self,
        sent: SentRequest,
        now: float,
        result: DownloadResult,
        gap: float,
        *,
        is_probe: bool,
        has_control: bool,
    ) -> Diagnosis | None:
        """`gap` is that of the learnt rate, if that may be the cause.

        `is_probe` marks a repeat with nothing served since it last failed, asked for or not.
        """
        kind, episode, may_ask = result.failure, self.episode, sent.number >= self._ask_from
        assert kind
        self._is_control_unheard &= sent.role is not Role.CONTROL
        if episode is None or (not episode.asks and sent.at > episode.last_heard + DRAIN):
            served = self._traffic.served_before(sent.number) + 1
            episode = self.episode = Episode(sent, now, served, sent, now, kind)
            self._repeats_at = max(self._repeats_at, now + _SILENCE * may_ask)
        episode.kind, episode.last, episode.last_heard = kind, max(episode.last, sent), now
        episode.description = result.description
        episode.failures += 1
        episode.is_stated |= result.is_stated
        episode.proxies.add(result.proxy)
        episode.refill = max(gap, result.stated.retry_after or 0.0, _BRAKE * self.is_paused)
        episode.not_before = max(episode.not_before, now + (result.stated.retry_after or 0.0))
        if episode.question is sent:
            episode.has_failed_alone |= not sent.beside
            return self._question_failed(episode, sent, gap, has_control=has_control)
        episode.least_beside = min(episode.least_beside, sent.beside)
        episode.quickest = min(episode.quickest, now - sent.at)
        self._count(has_failed=True)
        episode.has_run |= sum(list(self._recent)[-SEVERAL:]) == SEVERAL
        if episode.asks:
            return None
        if is_probe:
            episode.asked_at = now
            return self._question_failed(episode, sent, gap, has_control=has_control)
        if may_ask and sum(self._recent) >= self._several(is_paced=gap > 0):
            # A probe that times out may take minutes.
            is_control_first = has_control and kind is FailureKind.TIMEOUT
            episode.asks = Role.CONTROL if is_control_first else Role.REPEAT
            episode.asked_at, episode.ask_at = now, now + (gap or _SILENCE)
        return None

    def accept_failures(self, share: float = 0.0) -> None:
        """Take the present share of failures, or a higher one, as usual for the site."""
        self._share = max(self._share, share)
        self._usual_share = min(self._share, _MOST_USUAL_SHARE)

    def expect_no_failures(self) -> None:
        self._usual_share = 0.0

    def should_ask_errback(self, now: float) -> bool:
        """Tell, once in each ban, whether it is time to let the spider log in again."""
        episode = self.episode
        if not episode or episode.has_asked_errback or now - episode.began < _LOGIN_AFTER:
            return False
        episode.has_asked_errback = self.is_paused
        return self.is_paused

    def _count(self, *, has_failed: bool) -> None:
        self._recent.append(has_failed)
        self._counted += 1
        self._share += (has_failed - self._share) / min(self._counted, _SHARE_OVER)
        # What was usual is forgotten once the failures have clearly become fewer.
        self._usual_share = min(self._usual_share, 1.5 * self._share)

    def _several(self, *, is_paced: bool) -> float:
        """Return how many recent failures are too many for chance: three standard deviations."""
        usual = RECENT * self._usual_share
        return SEVERAL - is_paced + usual + 3 * sqrt(usual * (1 - self._usual_share))

    def _question_failed(
        self, episode: Episode, question: SentRequest, gap: float, *, has_control: bool
    ) -> Diagnosis | None:
        now, was_control = episode.last_heard, question.role is Role.CONTROL
        length, episode.question = now - episode.asked_at, None
        episode.failed_probes += not was_control
        episode.has_probed_repeat |= question.role is Role.REPEAT
        if was_control:
            episode.failed_control = episode.kind
        # Under a known limit a failed probe is no surprise, so every other one goes unchecked.
        if has_control and not was_control and not (gap and episode.failed_probes % 2):
            # A broken page also takes a limiter's token, so later controls leave time for one.
            rest = min(length / 8, _BRAKE) if self.is_paused else 0.0
            episode.asks, episode.ask_at = Role.CONTROL, now + rest
            return None
        # As long as all before it, which doubles it.
        pause = max(length, gap or _SILENCE)
        if not episode.kind.is_ban:
            pause = min(pause, _LONGEST_OUTAGE_PAUSE)
        if episode.kind is FailureKind.FORBIDDEN and now < episode.began + _LOGIN_AFTER:
            pause = min(pause, episode.began + _LOGIN_AFTER - now)
        episode.paused_at, episode.ask_at = now, now + pause
        if was_control and episode.kind is FailureKind.TIMEOUT:
            episode.asks = Role.CONTROL
        else:
            # Now and then a new page, in case both the probe and the control are broken.
            episode.asks = Role.NEW if episode.failed_probes % 3 == 2 else Role.REPEAT
        return Diagnosis.SITE if was_control or not has_control else None

    def _hold_while_asking(
        self, episode: Episode, now: float, query: StartQuery, deadline: float
    ) -> Hold | None:
        until, length = episode.ask_at, episode.last_heard - episode.began
        is_overdue = episode.paused_at is not None and episode.paused_at >= deadline
        if self.is_paused and not is_overdue:
            # One last probe as the wait ends. A ban gets half the wait in silence before that.
            middle = (episode.began + deadline) / 2
            is_before_middle = episode.kind.is_ban and episode.last_heard < middle
            until = min(until, middle if is_before_middle else deadline)
        if self._traffic.in_flight:
            until = max(until, episode.last_heard + max(DRAIN, 2 * self._slowest))
        until = max(until, min(episode.not_before, deadline))
        needs_control = False
        if query.role is Role.LOGIN:
            until, is_overdue = now, False
        elif episode.asks is Role.CONTROL and query.role is not Role.CONTROL:
            needs_control = until <= now
            until = inf if needs_control else until
        elif query.role is not episode.asks:
            # Any request will do if none of the wanted kind turns up, as a delay allows.
            until += _SILENCE / 3 + 2 * self._usual_gap
        if episode.question or query.unsent:
            until, needs_control = inf, False
        if until <= now:
            return None
        return Hold(
            *(until, episode.kind, episode.description, length, deadline - episode.began),
            is_overdue=is_overdue,
            needs_control=needs_control,
        )
