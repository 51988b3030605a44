"""The two ends of a download that holds a turn: the last check, and learning from the answer."""

from scrapy import Request
from scrapy.http import Response

from ..decisions.admission import Admission
from ..decisions.answers import Go
from ..decisions.limits import AS_USUAL, Outcome
from .identity import Identity
from .inflight import Flight, Inflight
from .learning import Learning
from .reporting.reporter import Reporter
from .services import url_of


class Sending:
    def __init__(
        self,
        admission: Admission,
        identity: Identity,
        inflight: Inflight,
        learning: Learning,
        reporter: Reporter,
    ) -> None:
        self._admit = admission.admit
        self._identity = identity
        self._inflight = inflight
        self._learn = learning.learn
        self._reporter = reporter

    def start(self, request: Request, flight: Flight) -> bool:
        """Record that the request leaves. It must not if this returns False: its turn is lost."""
        target, turn, url = flight.target, flight.turn, url_of(request)
        assert target
        assert turn
        # A new file or a pause may have come since the turn was taken.
        go = self._admit(target, url, turn=turn)
        if not isinstance(go, Go):
            return False
        agent = self._identity.sent_agent(request, target.token)
        if not self._reporter.sending(url, target, go, turn, agent):
            return False
        flight.has_skipped_a_wait = go.waived_wait is not None
        self._inflight.mark_sent(flight, request)
        return True

    def end(self, request: Request, flight: Flight | None, answer: Response | None) -> Outcome:
        """Report the site's answer, if any, learn from it, and give back what the flight holds."""
        turn = flight.turn if flight else None
        try:
            if turn:
                self._reporter.ended(turn, answer.status if answer else None)
            return self._learn(request, answer, turn) if answer else AS_USUAL
        finally:
            if flight:
                self._inflight.release(flight)
