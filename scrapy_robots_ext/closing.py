"""All of a crawl's end: whether it may close, with which reason, and what is kept for a resume.

1. Idle: the crawl stays open while any source of work has some. Requests whose wait is beyond
   its limit stay in a queue that outlives the run, and otherwise fail to their errbacks.
2. Closing: scheduled requests go back to the queue. The last items' downloads may still wait
   briefly for a first robots.txt.
3. Cut off: whatever still waits is refused, and our own fetches are stopped.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy.signalmanager import SignalManager
from scrapy.utils.asyncio import call_later

from .compat.commands import running_command
from .compat.engine import Engine
from .compat.items import forget_passing_refusals
from .compat.requests import past_dupefilter
from .compat.scheduler import SCRAPYS_KEYS, DupeFilter
from .compat.versions import AS_ERROR
from .formats.text import count, printable
from .logs import logger
from .logs.reporter import Reporter
from .loop import Alarm
from .meta_keys import is_page
from .policy.decisions import give_up
from .policy.ready import Lane, ReadyLanes
from .waiting import HeldRequests

DEFERRED = "robots_deferred"
# A container is killed within seconds of being told to stop.
_GRACE = 2.0
# No event tells that only our own fetches are left.
_LOOK_EVERY = 0.05


class WorkSource(Protocol):
    """Something that brings requests from outside the scheduler, such as the seeder."""

    def continue_work(self) -> bool:
        """Wake whatever can go on in an idle crawl, and tell whether anything runs."""

    def finish(self) -> bool:
        """Hear that nothing else is left, and tell whether work remains for a later run."""

    def close(self) -> None: ...


@dataclass(eq=False)
class Closing:
    """Takes the crawl through the three steps above."""

    _now: Callable[[], float]
    _signals: SignalManager
    _engine: Engine
    _held_requests: HeldRequests
    # The scheduler's, each with whether it outlives the run.
    _queues: dict[ReadyLanes[Any], bool]
    _reporter: Reporter
    _unfinished: "UnfinishedPages"
    _abort_fetches: Callable[[], None]

    def __post_init__(self) -> None:
        self._has_page = False
        self._alarm = Alarm(self._now, self._cut_off_when_due)
        self._deadline = 0.0
        self.sources: list[WorkSource] = []
        self._signals.connect(self._received, signals.response_received)
        self._signals.connect(self._idle, signals.spider_idle)
        if running_command() == "shell":
            # Its spider is never idle, and before Scrapy 2.20 its requests pass the scheduler.
            self._signals.connect(self._give_up_soon, signals.scheduler_empty)

    def begin(self) -> None:
        for queue, is_persistent in self._queues.items():
            fate = "stay in the queue for the next run" if is_persistent else "are dropped"
            self._report(queue, list(queue.overdue), fate)
            self._reporter.deferrals.count(sum(lane.size for lane in queue.overdue))
        for source in self.sources:
            source.close()
        self._unfinished.closing()
        self._deadline = self._now() + _GRACE
        self._held_requests.close(with_grace=True)
        self._cut_off_when_due()

    def cut_off(self) -> None:
        self._alarm.cancel()
        self._engine.is_cut_off = True
        self._held_requests.close(with_grace=False)
        self._abort_fetches()

    def _cut_off_when_due(self) -> None:
        if self._now() < self._deadline and any(map(is_page, self._engine.requests_under_way())):
            self._alarm.set(self._now() + _LOOK_EVERY)
        else:
            self.cut_off()

    def _received(self, request: Request) -> None:
        if not self._has_page and is_page(request):
            self._has_page = True
            # Not at once: the signal's list of handlers is being walked.
            call_later(0, self._signals.disconnect, self._received, signals.response_received)

    def _idle(self) -> None:
        is_running = [source.continue_work() for source in self.sources]
        if self._held_requests.holds_work or any(is_running):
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

    def _to_fail(self, queue: ReadyLanes[Lane]) -> list[Lane]:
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

    def _report(self, queue: ReadyLanes[Lane], lanes: list[Lane], fate: str) -> None:
        sizes: Counter[str] = Counter()
        refusals = {}
        for lane in lanes:
            if (refusal := give_up(queue.overdue[lane])).is_passing:
                sizes[lane.site] += lane.size
                refusals[lane.site] = refusal
        for site, size in sizes.items():
            self._reporter.deferrals.note(site, refusals[site], fate, size)


class UnfinishedPages:
    """Leaves a page in the queue for the next run, when its items lack a download that we stopped.

    Nothing tells which page a download was for, and items share their media. So every page
    that is still being scraped goes back: a repeat, never a miss.
    """

    def __init__(self, crawler: Crawler, engine: Engine, *, is_kept: bool) -> None:
        self._crawler = crawler
        self._engine = engine
        # Whether the queue outlives this run.
        self.is_kept = is_kept
        self._put_back: WeakSet[Request] = WeakSet()
        self._has_begun = False
        self._for_next_run: set[Request] = set()
        # Those that have come to be scraped since the last look, as there may be thousands.
        self._newcomers: WeakSet[Request] | None = None

    def keep(self, *pages: Request) -> None:
        """Not in the queue before closing, as this run would fetch the pages again and again."""
        if self._engine.is_closing and self.is_kept:
            self._queue(pages)
        elif self.is_kept:
            self._for_next_run.update(pages)

    def keep_for_next_run(self) -> None:
        """Keep the pages that may have needed a download which was given up on."""
        forget_passing_refusals(self._crawler, self.keep_for_next_run)
        if self.is_kept:
            self.keep(*self._newly_scraped())

    def closing(self) -> None:
        if pages := self._for_next_run:
            logger.info(
                "Putting %s back in the queue, as they or downloads that they need were given up "
                "on. A resumed job yields their items whole.",
                count(len(pages), "page"),
            )
            self._queue(pages)

    def put_back(self, cut_off: Request) -> None:
        pages = self._engine.pages_being_scraped()
        if not (self.is_kept and pages):
            logger.warning(
                "Not fetched, and not kept for a resume: %s, as the crawl closed while it was "
                "waiting. With a JOBDIR, a page whose items still need a download is kept.",
                printable(cut_off.url),
            )
        elif not self._has_begun:
            self._has_begun = True
            logger.info(
                "The crawl closed while downloads such as %s were waiting, so the last items may "
                "lack them. Their pages go back to the queue, and a resumed job yields them whole.",
                printable(cut_off.url),
            )
            # A later page may meet the failure in a pipeline's cache, and download nothing.
            for signal in (signals.item_scraped, signals.item_dropped, signals.item_error):
                self._crawler.signals.connect(self._requeue, signal)
            self._stop_remembering_follow_ups()
        if self._has_begun:
            self._requeue()

    def _requeue(self) -> None:
        self._queue(self._newly_scraped())

    def _newly_scraped(self) -> set[Request]:
        pages = self._engine.pages_being_scraped()
        if self._newcomers is None:
            self._newcomers = WeakSet(pages)
            self._engine.before_each_scrape(self._newcomers.add)
        newcomers = pages.intersection(self._newcomers)
        self._newcomers.clear()
        return newcomers

    def _queue(self, pages: Iterable[Request]) -> None:
        for page in pages:
            if page not in self._put_back:
                self._put_back.add(page)
                self._engine.crawl(past_dupefilter(page))

    def _stop_remembering_follow_ups(self) -> None:
        """A request may carry half an item on. It must not shut out the one with the whole."""
        dupes = DupeFilter(self._crawler)

        def seen(request: Request) -> bool:
            if request.cb_kwargs or request.meta.keys() - SCRAPYS_KEYS:
                return dupes.holds(self._crawler.request_fingerprinter.fingerprint(request))
            return dupes.seen(request)

        dupes.replace(seen)
