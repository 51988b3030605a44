"""Judges the URL on which a response ended up, when its handler followed redirects by itself."""

from scrapy import Request

from .exceptions import error_for
from .formats.usage import NOTHING_SAID
from .identity import Identity
from .logs.reporter import Reporter
from .meta_keys import FINAL_URL_KEY, RESERVED_KEY, is_own_fetch
from .policy.decisions import Go, Refuse
from .services import url_of
from .waiting import CLOSING, Waiter, WaitingRoom


def note_verdict(request: Request, url: str, go: Go) -> None:
    """Tell the callback why the URL was lawful, and to which uses its content may be put."""
    meta = request.meta
    meta["robots_basis"] = go.basis
    meta["robots_usage"] = go.rules.usage(url) if go.rules else NOTHING_SAID.copy()
    if go.is_reserved is not None or RESERVED_KEY in meta:
        meta[RESERVED_KEY] = go.is_reserved


def has_moved(request: Request, url: str) -> bool:
    """Tell whether a response's URL is one that has not been judged."""
    if url == request.url or is_own_fetch(request):
        return False
    return url not in (url_of(request), request.meta.get(FINAL_URL_KEY))


class Landing:
    def __init__(self, identity: Identity, room: WaitingRoom, reporter: Reporter) -> None:
        self._identity = identity
        self._room = room
        self._reporter = reporter

    async def judge(self, request: Request, url: str, *, is_cached: bool = False) -> None:
        """Raise the refusal, if the site would have refused a request for this URL."""
        request.meta[FINAL_URL_KEY] = url
        if (sequel := self._identity.sequel(request, url)) is None:
            return
        landed, target = sequel
        decision = await self._room.decide(Waiter(target, landed, needs_turn=False))
        if decision is CLOSING:
            raise error_for(decision)
        if isinstance(decision, Refuse) and is_cached:
            raise self._reporter.refuse(landed, target, decision)
        if isinstance(decision, Refuse):
            raise self._reporter.refuse_landed(landed, url_of(request), target, decision)
        assert isinstance(decision, Go)
        note_verdict(request, url, decision)
        self._reporter.passed(landed, target, decision)
