"""Random arrivals, responses, pauses, files, clock steps and closes, judged by a plain model."""

import random
from collections import Counter
from dataclasses import dataclass, field
from math import inf

import pytest

from scrapy_robots_ext.policy.decisions import Go, Refuse, Wait, give_up
from scrapy_robots_ext.policy.ready import Lane, ReadyLanes

from ..support.content import robots
from ..support.core import Core, target_of

ORIGINS = ["http://a.test", "http://www.a.test", "https://a.test", "http://b.test", "http://c.test"]
SETTINGS = {"cache_ttl": 400, "max_delay": 50, "max_wait": 900, "unreachable_wait": 20}
DAY = 86400


@dataclass
class Rules:
    """What a file asks, kept apart from its text so that the model needs no parser."""

    forbidden: str
    delay: float
    # Seconds after midnight between which the site is closed, in one of two ways.
    closed: tuple[int, int] | None
    closes_by_rate: bool

    @classmethod
    def draw(cls, rng):
        start = rng.randrange(30) * 60
        closed = (start, start + rng.choice([2, 30]) * 60) if rng.random() < 0.3 else None
        delay = rng.choice([0, 0, 1, 7, 7, 99])
        return cls(rng.choice(["/x", "/y", "/z"]), delay, closed, rng.random() < 0.5)

    def text(self):
        lines = [f"Disallow: {self.forbidden}", f"Crawl-delay: {self.delay}"]
        if self.closed:
            start, end = (f"{at // 3600:02}{at // 60 % 60:02}" for at in self.closed)
            by_rate, by_hours = (
                f"Request-rate: 1/1h {start}-{end}",
                f"Visit-time: {end}-{start}",
            )
            lines.append(by_rate if self.closes_by_rate else by_hours)
        return robots(*lines)


@dataclass(slots=True, eq=False)
class FakeRequest:
    origin: str
    path: str
    turn: object = None

    @property
    def target(self):
        return target_of(self.origin)


@dataclass(slots=True, eq=False)
class Line(Lane):
    requests: list = field(default_factory=list)


class Crawl:
    """A request goes from the queue to the gate, then holds a turn in its slot, then is sent."""

    def __init__(self, seed, fake):
        self.rng, self.fake, self.core = random.Random(seed), fake, Core(fake.clock, **SETTINGS)
        self.queue = ReadyLanes(fake.clock.now, self.check, lambda site: 0, lambda: None)
        self.core.waiting.places.append(self.queue)
        self.lines, self.at_gate, self.in_slot, self.sent = {}, [], [], []
        self.requests, self.ends = [], Counter()
        self.rules, self.paused_until, self.last_end = {}, {}, {}

    def check(self, line):
        return self.ask(line.requests[0])

    def ask(self, request):
        return self.core.admission.ask(
            request.target, request.origin + request.path, None, needs_turn=True
        )

    def pick(self, requests):
        return requests.pop(self.rng.randrange(len(requests))) if requests else None

    def enqueue(self, request):
        line = self.lines.setdefault(request.origin, Line(request.target.site))
        line.requests.append(request)
        self.queue.added(line, 0)

    def arrive(self):
        request = FakeRequest(
            self.rng.choice(ORIGINS), self.rng.choice(["/x", "/y", "/page", "/page"])
        )
        self.requests.append(request)
        # Some go past the queue, as media does.
        self.at_gate.append(request) if self.rng.random() < 0.2 else self.enqueue(request)

    def dequeue(self):
        if choice := self.queue.choose():
            line, decision = choice
            request = line.requests.pop(0)
            self.queue.served(line, 0)
            self.at_gate.append(request) if isinstance(decision, Go) else self.refuse(
                request, decision
            )

    def pass_gate(self):
        if not (request := self.pick(self.at_gate)):
            return
        decision = self.ask(request)
        if isinstance(decision, Go):
            request.turn = self.core.pacer.take_turn(request.target, decision.pace)
            self.in_slot.append(request)
        elif isinstance(decision, Refuse):
            self.refuse(request, decision)
        elif decision.is_overdue:
            self.refuse(request, give_up(decision))
        else:
            self.at_gate.append(request)

    def send(self):
        if not (request := self.pick(self.in_slot)):
            return
        url = request.origin + request.path
        if isinstance(self.core.admission.admit(request.target, url, turn=request.turn), Go):
            self.assert_lawful(request)
            self.sent.append(request)
        else:
            self.give_back(request, was_sent=False)
            self.at_gate.append(request)

    def respond(self):
        if not (request := self.pick(self.sent)):
            return
        site = request.target.site
        if self.rng.random() < 0.1:
            seconds = self.rng.choice([3, 40, 2000])
            self.paused_until[site] = max(self.paused_until.get(site, 0), self.fake.now + seconds)
            self.core.pacer.pause(site, seconds)
        self.last_end[site] = self.fake.now
        self.give_back(request, was_sent=True)
        self.ends[request] += 1

    def deliver_file(self):
        if fetch := self.pick(self.core.fetches):
            target = fetch[1]
            rules = None if self.rng.random() < 0.25 else Rules.draw(self.rng)
            self.core.give_file(target, rules and rules.text())
            if rules:
                self.rules[target.origin.url] = rules

    def step_clock(self):
        self.pass_time(self.rng.choice([0.1, 0.1, 1, 1, 1, 3, 7, 120]))

    def pass_time(self, seconds):
        self.fake.now += seconds
        self.core.sync_store()

    def give_back(self, request, was_sent):
        self.core.pacer.give_back(request.turn, was_sent=was_sent)
        self.core.waiting.wake(request.target.site)

    def refuse(self, request, refusal):
        rules = self.rules.get(request.origin)
        assert refusal.is_passing or request.path == rules.forbidden or rules.delay > 50
        self.ends[request] += 1

    def assert_lawful(self, request):
        rules, site, now = self.rules[request.origin], request.target.site, self.fake.now
        assert request.path != rules.forbidden
        assert rules.delay <= 50
        assert now >= self.paused_until.get(site, 0)
        if rules.closed:
            assert not rules.closed[0] <= self.fake.clock.wall() % DAY < rules.closed[1]
        twins = [each for at, each in self.rules.items() if target_of(at).site == site]
        if gap := max(each.delay for each in twins if each.delay <= 50):
            assert not any(other.target.site == site for other in self.sent)
            assert now >= self.last_end.get(site, -inf) + gap

    def work(self):
        return [self.dequeue, self.pass_gate, self.send, self.respond, self.deliver_file]

    def run(self, steps):
        actions = [self.arrive, self.step_clock, self.core.sync_store, *self.work() * 2]
        for _ in range(steps):
            self.rng.choice(actions)()

    def close(self):
        """Stop at once: what is not on the wire stays for the next run."""
        for request in self.in_slot:
            self.give_back(request, was_sent=False)
        while self.sent:
            self.respond()
        queued = [request for line in self.lines.values() for request in line.requests]
        assert len(queued) == self.queue.size
        self.ends.update([*queued, *self.at_gate, *self.in_slot])

    def finish(self):
        """Go on only when the core says that there is something to wait for."""
        core = self.core
        for _ in range(20_000):
            for action in self.work():
                action()
            core.sync_store()
            if self.in_slot or self.sent or core.fetches or self.queue.choose():
                continue
            if not (self.at_gate or self.queue.size):
                return
            if not self.at_gate and self.queue.is_all_overdue:
                self.queue.give_up(list(self.queue.overdue))
                continue
            asked = [self.ask(request) for request in self.at_gate]
            if (
                core.store_job.has_pending
                or core.fetches
                or any(not is_waiting(each) for each in asked)
            ):
                continue
            wake_at = min([self.queue.wake_at, *(wait.wake_at for wait in asked)])
            assert wake_at < inf, "requests wait, and nothing will wake them"
            self.pass_time(max(1e-6, wake_at - self.fake.now))
        raise AssertionError("the crawl does not end")


def is_waiting(decision):
    return isinstance(decision, Wait) and not decision.is_overdue


@pytest.mark.parametrize("first_seed", range(0, 120, 30))
def test_nothing_is_forbidden_or_early_and_each_request_ends_once(fake, first_seed):
    served = 0
    for seed in range(first_seed, first_seed + 30):
        fake.now = 1000.0
        crawl = Crawl(seed, fake)
        crawl.run(600)
        crawl.close() if seed % 3 == 0 else crawl.finish()
        assert crawl.ends == Counter(crawl.requests), seed
        turns = [request.turn for request in crawl.requests if request.turn]
        assert not any(turn.site.turns_out for turn in turns), seed
        served += len(turns)
    assert served > 200
