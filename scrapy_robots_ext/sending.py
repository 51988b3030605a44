"""The two ends of a download that holds a turn: the last check, and learning from the answer."""

from dataclasses import dataclass

from scrapy import Request
from scrapy.http import Response

from .identity import Identity
from .inflight import InFlight, RequestState
from .limits import AS_USUAL
from .limits.learning import Learning
from .limits.requeue import Requeue
from .logs.reporter import Reporter
from .policy.admission import Admission
from .policy.decisions import Go
from .services import url_of


@dataclass(eq=False)
class Sending:
    _admission: Admission
    _identity: Identity
    _inflight: InFlight
    _learning: Learning
    _requeue: Requeue
    _reporter: Reporter
    _paces: bool

    def check(self, request: Request, flight: RequestState) -> Go | None:
        """Return why the turn is still good. A new file or a pause may have come since."""
        assert flight.target
        go = self._admission.admit(flight.target, url_of(request), turn=flight.turn)
        return go if isinstance(go, Go) else None

    def start(self, request: Request, flight: RequestState) -> bool:
        """Record that the request leaves. It must not if this returns False: its turn is lost."""
        target, turn, url = flight.target, flight.turn, url_of(request)
        assert target
        assert turn
        if (go := self.check(request, flight)) is None:
            return False
        agent = self._identity.sent_agent(request, target.token)
        if not self._reporter.sending(url, target, go, turn, agent):
            return False
        flight.has_skipped_a_wait = go.waived_wait is not None
        self._inflight.mark_sent(flight, request)
        return True

    def end(self, request: Request, flight: RequestState | None, answer: Response | None) -> None:
        """Report the site's answer, if any, learn from it, and give back what the flight holds."""
        turn = flight.turn if flight else None
        try:
            if turn:
                self._reporter.ended(turn, answer.status if answer else None)
            outcome = self._learning.learn(request, answer, turn) if answer else AS_USUAL
        finally:
            if flight:
                self._inflight.release(flight)
        # One that went in spite of a wait would do so again at once, if it were put back.
        is_paced = self._paces and turn and flight and not flight.has_skipped_a_wait
        if outcome is not AS_USUAL and is_paced and flight and answer:
            flight.outcome = self._requeue.prepare(
                request, answer.status, outcome, has_callback=flight.is_scheduled
            )
