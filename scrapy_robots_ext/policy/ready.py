"""Which waiting request is next, at O(log n) for each.

Requests wait in lanes, and only a lane's first request is ever asked about. The least busy
site goes first, then the one that has gone longest unserved; within a site, priority decides.
New sites join one by one, unless there is nothing else to do.

A lane is only examined when it comes first. If it must wait, it is set aside, alone or with
its whole site, until a time or until someone names what it waits for. So a needless wake-up
is harmless, and nothing is polled.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import Any, Generic, TypeVar

from .decisions import THIS_LANE, Decision, Go, Refuse, Resource, Wait, give_up
from .heap import KeyedHeap
from .recent import Seen

# A new site costs a robots.txt, a connection, and memory for its links. Were all of them begun
# at once, a broad crawl would yield little meanwhile, and find its connections closed after.
REQUESTS_FOR_EACH_NEW_SITE = 4
NEW_SITES_AT_ONCE = 100


@dataclass(slots=True, eq=False)
class Lane:
    """A line of one site's requests. Its owner keeps them, and this is what `ReadyLanes` knows."""

    site: str
    size: int = field(default=0, init=False)
    # Its priority (lowest first), and a number that is lower the longer it has gone unserved.
    order: tuple[int, int] = field(default=(0, 0), init=False)
    waits_on: str | Resource | None = field(default=None, init=False)
    is_given_up: bool = field(default=False, init=False)


L = TypeVar("L", bound=Lane)


@dataclass(slots=True, eq=False)
class WaitingSite(Generic[L]):
    """A site that has requests waiting, with its lanes in the order in which they go."""

    name: str
    place: int
    size: int = 0
    lanes: KeyedHeap[L] = field(default_factory=KeyedHeap)


class ReadyLanes(Generic[L]):
    """Chooses the next lane.

    `check` asks about a lane's first request, and `load` tells how busy a site is.
    `on_woken` is called when an event has made it worth calling `choose` again.
    """

    def __init__(
        self,
        now: Callable[[], float],
        check: Callable[[L], Decision],
        load: Callable[[str], int],
        on_woken: Callable[[], None],
    ) -> None:
        self._now = now
        self._check = check
        self._load = load
        self._on_woken = on_woken
        self.size = 0
        self.sites: dict[str, WaitingSite[L]] = {}
        self.overdue: dict[L, Wait] = {}
        self._lane_count = 0
        # Places rise by one for each request served. A new site's may lie ahead.
        self._place, self._newcomers_place = 0, -NEW_SITES_AT_ONCE * REQUESTS_FOR_EACH_NEW_SITE
        self._lane_places = count()
        self._known = Seen()
        self._candidates: KeyedHeap[WaitingSite[L]] = KeyedHeap()
        self._timers: KeyedHeap[WaitingSite[L] | L] = KeyedHeap()
        self._set_aside: dict[str | Resource, KeyedHeap[L]] = {}
        self._offers: dict[str | Resource, None] = {}

    @property
    def is_all_overdue(self) -> bool:
        return len(self.overdue) == self._lane_count

    @property
    def wake_at(self) -> float:
        """The next time at which `choose` may answer otherwise, if no event comes first."""
        return self._timers.first_order() if self._timers else inf

    def added(self, lane: L, priority: int, requests: int = 1) -> None:
        """Note new requests in a lane, and the priority that its first one now has."""
        site = self.sites.get(lane.site)
        if site is None:
            site = self.sites[lane.site] = WaitingSite(lane.site, self._place_for(lane.site))
        self._lane_count += not lane.size
        lane.order = priority, lane.order[1] if lane.size else next(self._lane_places)
        self._resize(site, lane, requests)
        self._resume(lane)

    def served(self, lane: L, priority: int, requests: int = 1) -> None:
        """Send a chosen lane and its site to the back, so that none starves."""
        site = self.sites[lane.site]
        site.place = self._place = max(self._place, site.place) + 1
        lane.order = priority, next(self._lane_places)
        self._resize(site, lane, -requests)
        if lane.size:
            self._resume(lane)
            return
        self._lane_count -= 1
        del site.lanes[lane]
        if site.size:
            self._enlist(site)
        else:
            del self.sites[site.name], self._candidates[site]
            self._known.add(site.name)

    def choose(self) -> tuple[L, Go | Refuse] | None:
        """Return the lane whose first request should go next. Asking again gives the same."""
        timers = self._timers
        while timers and timers.first_order() <= self._now():
            sleeper = timers.first()
            if isinstance(sleeper, WaitingSite):
                self._enlist(sleeper)
            else:
                self._resume(sleeper)
        while self._offers or self._candidates:
            if self._offers:
                self._take_offers()
            if self._candidates and (choice := self._examine(self._candidates.first())):
                return choice
        return None

    def wake(self, name: str | Resource) -> None:
        """Examine again a site, or every lane that waits on a resource."""
        if lanes := self._set_aside.get(name):
            for lane in list(lanes):
                self._resume(lane)
            self._on_woken()
        if isinstance(name, str) and (site := self.sites.get(name)) and site.lanes:
            # While there is a candidate, whoever chooses has yet to be told "nothing".
            was_waiting = site not in self._candidates
            self._enlist(site)
            if was_waiting:
                self._on_woken()

    def wake_all(self) -> None:
        for name in [*self.sites, *self._set_aside]:
            self.wake(name)

    def offer(self, name: Resource) -> None:
        """Wake the lanes that wait for something scarce one by one, until it has run out."""
        if name in self._set_aside:
            self._offers[name] = None
            self._on_woken()

    def give_up(self, lanes: list[L]) -> None:
        """Have `choose` refuse the requests of these lanes for as long as they are overdue."""
        for lane in lanes:
            lane.is_given_up = True
            self._resume(lane)
        self._on_woken()

    def _place_for(self, name: str) -> int:
        if name in self._known:
            return self._place
        earliest = self._place - NEW_SITES_AT_ONCE * REQUESTS_FOR_EACH_NEW_SITE
        self._newcomers_place = max(earliest, self._newcomers_place) + REQUESTS_FOR_EACH_NEW_SITE
        return max(self._place, self._newcomers_place)

    def _examine(self, site: WaitingSite[L]) -> tuple[L, Go | Refuse] | None:
        if not site.lanes:
            del self._candidates[site]
            return None
        lane = site.lanes.first()
        decision = self._check(lane)
        if isinstance(decision, Wait) and decision.is_overdue and lane.is_given_up:
            return lane, give_up(decision)
        if not isinstance(decision, Refuse):
            lane.is_given_up = False
        if not isinstance(decision, Wait):
            return lane, decision
        sleeper: WaitingSite[L] | L = site
        if decision.on or decision.is_overdue:
            # Other lanes may go on: even an overdue pause does not bind an exempt request.
            on = None if decision.on is THIS_LANE else decision.on
            sleeper, lane.waits_on = lane, on or site.name
            del site.lanes[lane]
            self._set_aside.setdefault(lane.waits_on, KeyedHeap()).set(lane, lane.order)
            self._offers.pop(lane.waits_on, None)
            if decision.is_overdue:
                self.overdue[lane] = decision
        else:
            del self._candidates[site]
        if decision.wake_at < inf:
            self._timers.set(sleeper, decision.wake_at)
        return None

    def _take_offers(self) -> None:
        for name in list(self._offers):
            self._resume(self._set_aside[name].first())

    def _resize(self, site: WaitingSite[L], lane: L, change: int) -> None:
        lane.size += change
        site.size += change
        self.size += change

    def _resume(self, lane: L) -> None:
        if (name := lane.waits_on) is not None:
            lane.waits_on = None
            self._timers.pop(lane, None)
            self.overdue.pop(lane, None)
            del self._set_aside[name][lane]
            if not self._set_aside[name]:
                del self._set_aside[name]
                self._offers.pop(name, None)
        site = self.sites[lane.site]
        site.lanes.set(lane, lane.order)
        self._enlist(site)

    def _enlist(self, site: WaitingSite[L]) -> None:
        self._timers.pop(site, None)
        self._candidates.set(site, (self._load(site.name), site.place))


class WaitQueues:
    """Every place in which one crawler's requests wait, to be woken and counted together."""

    def __init__(self) -> None:
        self.places: list[ReadyLanes[Any]] = []
        # Those of the scheduler, each with whether it outlives the run.
        self.queues: dict[ReadyLanes[Any], bool] = {}

    def wake(self, site: str) -> None:
        for place in self.places:
            place.wake(site)

    def wake_origin(self, url: str) -> None:
        for place in self.places:
            place.wake(Resource("origin", url))
            # Held requests that need no turn wait under their origin's name, as if it were a site.
            place.wake(url)

    def wake_all(self) -> None:
        for place in self.places:
            place.wake_all()

    def offer(self, resource: Resource) -> None:
        for place in self.places:
            place.offer(resource)

    def __contains__(self, site: str) -> bool:
        return any(site in place.sites for place in self.places)

    def in_downloader(self, site: str) -> bool:
        return any(site in place.sites for place in self.places if place not in self.queues)

    def size(self, site: str) -> int:
        return sum(place.sites[site].size for place in self.places if site in place.sites)

    def queued(self, site: str) -> int:
        return sum(queue.sites[site].size for queue in self.queues if site in queue.sites)
