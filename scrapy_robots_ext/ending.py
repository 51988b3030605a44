"""What happens when the crawl has nothing left that it may do."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy.signalmanager import SignalManager
from scrapy.utils.asyncio import call_later

from .compat.closing import AS_ERROR
from .compat.commands import running_command
from .compat.engine import Engine
from .logs import logger
from .logs.reporter import Reporter
from .meta_keys import is_page
from .policy.decisions import give_up
from .policy.ready import Lane, Ready
from .waiting import WaitingRoom

DEFERRED = "robots_deferred"


class Source(Protocol):
    """Something that brings requests from outside the scheduler, such as the seeder."""

    def go_on(self) -> bool:
        """Wake whatever can go on in an idle crawl, and tell whether anything runs."""

    def finish(self) -> bool:
        """Hear that nothing else is left, and tell whether work remains for a later run."""

    def close(self) -> None: ...


@dataclass(eq=False)
class Ending:
    _signals: SignalManager
    _engine: Engine
    _room: WaitingRoom
    # The scheduler's, each with whether it outlives the run.
    _queues: dict[Ready[Any], bool]
    _reporter: Reporter

    def __post_init__(self) -> None:
        self._has_page = False
        self.sources: list[Source] = []
        self._signals.connect(self._received, signals.response_received)
        self._signals.connect(self._idle, signals.spider_idle)
        if running_command() == "shell":
            # Its spider is never idle, and before Scrapy 2.20 its requests pass the scheduler.
            self._signals.connect(self._give_up_soon, signals.scheduler_empty)

    def closing(self) -> None:
        for queue, is_persistent in self._queues.items():
            fate = "stay in the queue for the next run" if is_persistent else "are dropped"
            self._report(queue, list(queue.overdue), fate)
            self._reporter.deferrals.count(sum(lane.size for lane in queue.overdue))
        for source in self.sources:
            source.close()

    def _received(self, request: Request) -> None:
        if not self._has_page and is_page(request):
            self._has_page = True
            # Not at once: the signal's list of handlers is being walked.
            call_later(0, self._signals.disconnect, self._received, signals.response_received)

    def _idle(self) -> None:
        is_running = [source.go_on() for source in self.sources]
        if self._room.holds_work or any(is_running):
            raise DontCloseSpider
        if any(map(self._to_fail, self._queues)):
            # Later, as another handler of this signal may yet bring new work.
            call_later(0, self._give_up_if_idle)
            raise DontCloseSpider
        if any(queue.overdue for queue in self._queues):
            raise CloseSpider(DEFERRED, **AS_ERROR)
        is_unfinished = [source.finish() for source in self.sources]
        if any(is_unfinished) or self._reporter.deferrals.has_given_up:
            raise CloseSpider(DEFERRED, **AS_ERROR)
        if not self._has_page and (denied := self._reporter.denied_start):
            logger.error(
                "Stopping the crawl: a start request leads to a forbidden URL, and no page was "
                "fetched. %s. Start from a URL that `scrapy robots check` allows.",
                denied,
            )
            raise CloseSpider("robotstxt_denied")

    def _to_fail(self, queue: Ready[Lane]) -> list[Lane]:
        """Return the overdue lanes that no later run will get."""
        is_persistent = self._queues[queue]
        waits = queue.overdue.items()
        return [lane for lane, wait in waits if wait.is_dead_link or not is_persistent]

    def _give_up_soon(self) -> None:
        if any(map(self._to_fail, self._queues)):
            call_later(0, self._give_up)

    def _give_up_if_idle(self) -> None:
        if self._engine.is_idle():
            self._give_up()

    def _give_up(self) -> None:
        for queue in self._queues:
            lanes = self._to_fail(queue)
            self._report(queue, lanes, "fail to their errbacks")
            queue.give_up(lanes)

    def _report(self, queue: Ready[Lane], lanes: list[Lane], fate: str) -> None:
        sizes: Counter[str] = Counter()
        refusals = {}
        for lane in lanes:
            if (refusal := give_up(queue.overdue[lane])).is_passing:
                sizes[lane.site] += lane.size
                refusals[lane.site] = refusal
        for site, size in sizes.items():
            self._reporter.deferrals.note(site, refusals[site], fate, size)
