"""What becomes of a request that was answered with 429 or 503."""

from .episode import Episode
from .learner import Learner
from .pages import Page, Pages
from .traffic import Traffic
from .values import AS_USUAL, Action, Flight, Outcome, Patience, Result

# When only one page is refused and no other is asked for, the page may be broken or the site at
# its limit. It is tried for this many seconds: a 429 is likelier to be a limit, often per minute.
_LONE_PATIENCE = {429: 62.0, 503: 12.0}
# How often a page may be refused among others. Without a learnt rate, most requests are.
_ROUNDS, _UNPACED_ROUNDS = 10, 100
# A small site can end before its limit is learnt, and Scrapy's retries come all at once. So a
# page that may yet be sound is tried after these waits before it fails.
_REPRIEVES = (1.0, 4.0, 12.0)
# So many later requests must have been served to show that only this page is at fault.
_WITNESSES = 4


class Refusals:
    def __init__(self, traffic: Traffic, learner: Learner, patience: Patience) -> None:
        self._traffic = traffic
        self._learner = learner
        self._patience = patience
        self.pages = Pages()
        # The latest served request when pages were last given up.
        self._gave_up_after: int | None = None

    def judge(self, flight: Flight, now: float, answer: Result) -> Outcome:
        learner = self._learner
        page = self.pages.refused(answer.page, flight, self._traffic.latest_served)
        # Retries come last in the queue, so broken pages come in a row.
        page.is_given_up |= page.rounds > 0 and self._gave_up_after == self._traffic.latest_served
        has_limit = learner.knows_a_limit or learner.is_probing
        has_limit |= answer.is_stated and self.pages.ever_refused > 1
        if page.is_broken(
            _ROUNDS if learner.knows_a_limit else _UNPACED_ROUNDS, site_has_limit=has_limit
        ):
            return self._of_broken_page(page, answer)
        pause = answer.stated.retry_after or 0.0
        episode = page.episode = learner.refused(flight, now, answer)
        if episode is None:
            return Outcome(Action.REQUEUE, pause)
        episode.new_pages += page.refusals == 1
        episode.is_stated |= answer.is_stated
        patience = self._time_left(episode, page, answer)
        if patience <= 0:
            self.pages.give_up(episode)
            learner.episode, self._gave_up_after = None, self._traffic.latest_served
            return self._of_broken_page(page, answer)
        if answer.is_stated or learner.is_probing or len(episode.pages) > 1:
            return Outcome(Action.REQUEUE, pause)
        may_be_chance = episode.refusals == 1 and learner.suspicion.score < 2 and not has_limit
        if may_be_chance and answer.status == 503 and answer.can_retry:
            return AS_USUAL
        # The page waits and the site does not, so any other page can show which is at fault.
        wait = max(learner.pause(episode), episode.length)
        return Outcome(Action.REQUEUE, page_wait=min(wait, patience))

    def _time_left(self, episode: Episode, page: Page, answer: Result) -> float:
        """Return for how much longer the pages of an episode may be taken for sound."""
        has_served = self._traffic.latest_served >= 0
        if self._learner.is_probing and (episode.new_pages > 1 or not has_served):
            return float("inf")
        if answer.is_stated:
            return _stated_tries(answer) - page.tries
        patience = max(_LONE_PATIENCE[answer.status], 2 * self._learner.horizon)
        return min(patience, self._patience.served) - episode.length

    def _of_broken_page(self, page: Page, answer: Result) -> Outcome:
        if wait := answer.stated.retry_after:
            # Scrapy's retries would not wait as the site asks.
            is_over = page.is_given_up or page.refusals >= _stated_tries(answer)
            if is_over or wait > self._patience.served:
                return Outcome(Action.FAIL)
            return Outcome(Action.REQUEUE, page_wait=wait)
        if answer.status == 429 and page.refusals <= 2 and not page.is_given_up:
            return Outcome(Action.REQUEUE, page_wait=1.0)
        is_about_to_fail = not (answer.can_retry or page.is_given_up)
        if is_about_to_fail and page.reprieves < len(_REPRIEVES) and self._is_in_doubt(page):
            page.reprieves += 1
            return Outcome(Action.REQUEUE, page_wait=_REPRIEVES[page.reprieves - 1])
        return AS_USUAL

    def _is_in_doubt(self, page: Page) -> bool:
        witnesses = self._traffic.latest_served - page.first.number
        return self.pages.ever_refused > 1 or witnesses < _WITNESSES


def _stated_tries(answer: Result) -> int:
    """Return how often to try a page for which the site keeps saying when to come back."""
    return 6 if (answer.stated.retry_after or 0.0) < 10 else 3
