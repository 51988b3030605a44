"""Broadcasts facts about sites to all jobs on a store. Pauses are one kind."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..policy.clock import Clock
from ..policy.pacer import Pauses
from .client import StoreClient
from .transaction import DAY, Note, Operation, Transaction

_PAUSE = "pause"
# Release 0.1.0 kept all pauses in this one row.
_OLD_PAUSES = "pauses"


class SharedNotes:
    """Posts this job's notes, and passes those of other jobs to their listeners.

    `site_of` maps a stored name to ours, as another job may group its sites differently.
    """

    def __init__(
        self, client: StoreClient, clock: Clock, site_of: Callable[[str], str], pauses: Pauses
    ) -> None:
        self._client = client
        self._now = clock.now
        self._site_of = site_of
        self._listeners: dict[str, Callable[[str, Any, float], None]] = {
            _PAUSE: self._receive_pause
        }
        self._pauses = pauses
        pauses.on_begun.append(self._post_pause)
        client.on_note.append(self._receive)
        client.on_reset.append(self._post_pauses_again)
        client.submit(Operation((_OLD_PAUSES,), _read_old_pauses, self._receive_old_pauses))

    def post(self, kind: str, site: str, value: Any, ttl: float) -> None:
        """Tell the other jobs a JSON value. It replaces our last of that kind about the site."""
        self._client.post(Note(kind, site, value, self._now()), min(ttl, DAY))

    def listen(self, kind: str, listener: Callable[[str, Any, float], None]) -> None:
        """Call the listener with the site, the value and its age, for each post of another job."""
        self._listeners[kind] = listener

    def _post_pause(self, site: str, seconds: float) -> None:
        # One absurd header must not close a site to all later jobs for good.
        self.post(_PAUSE, site, min(seconds, DAY), seconds)

    def _receive(self, note: Note) -> None:
        # A garbled note must not keep the others from being read.
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            if listener := self._listeners.get(note.kind):
                listener(self._site_of(note.site), note.value, self._now() - note.at)

    def _receive_pause(self, site: str, seconds: float, age: float) -> None:
        self._pauses.extend(site, min(seconds, DAY) - age)

    def _receive_old_pauses(self, notes: list[Note]) -> None:
        for note in notes:
            self._receive(note)

    def _post_pauses_again(self) -> None:
        now = self._now()
        for site, end in self._pauses.items():
            if end > now:
                self._post_pause(site, end - now)


def _read_old_pauses(transaction: Transaction) -> list[Note]:
    try:
        ends = json.loads(transaction.values.get(_OLD_PAUSES, "{}"))
        return [
            Note(_PAUSE, host, end - transaction.now, transaction.after)
            for host, end in ends.items()
        ]
    except (AttributeError, TypeError, ValueError):
        return []
