"""Random arrivals, answers, pauses, files, clock steps and closes, judged by a plain model."""

import random
from collections import Counter
from dataclasses import dataclass, field
from math import inf

import pytest

from scrapy_robots_ext.policy.decisions import Go, Refuse, Wait, give_up
from scrapy_robots_ext.policy.ready import Lane, Ready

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
            by_rate, by_hours = f"Request-rate: 1/1h {start}-{end}", f"Visit-time: {end}-{start}"
            lines.append(by_rate if self.closes_by_rate else by_hours)
        return robots(*lines)


@dataclass(slots=True, eq=False)
class Visit:
    origin: str
    path: str
    turn: object = None

    @property
    def target(self):
        return target_of(self.origin)


@dataclass(slots=True, eq=False)
class Line(Lane):
    batches: list = field(default_factory=list)


class Crawl:
    """A request goes from the queue to the gate, then holds a turn in its slot, then is sent."""

    def __init__(self, seed, fake):
        self.rng, self.fake, self.core = random.Random(seed), fake, Core(fake.clock, **SETTINGS)
        self.queue = Ready(fake.clock.now, self.check, lambda site: 0, lambda: None)
        self.core.waiting.places.append(self.queue)
        self.lines, self.at_gate, self.in_slot, self.sent = {}, [], [], []
        self.batches, self.ends = [], Counter()
        self.rules, self.paused_until, self.last_end = {}, {}, {}

    def check(self, line):
        return self.ask(line.batches[0])

    def ask(self, visit):
        return self.core.admission.ask(
            visit.target, visit.origin + visit.path, None, needs_turn=True
        )

    def pick(self, batches):
        return batches.pop(self.rng.randrange(len(batches))) if batches else None

    def enqueue(self, visit):
        line = self.lines.setdefault(visit.origin, Line(visit.target.site))
        line.batches.append(visit)
        self.queue.added(line, 0)

    def arrive(self):
        visit = Visit(self.rng.choice(ORIGINS), self.rng.choice(["/x", "/y", "/page", "/page"]))
        self.batches.append(visit)
        # Some go past the queue, as media does.
        self.at_gate.append(visit) if self.rng.random() < 0.2 else self.enqueue(visit)

    def dequeue(self):
        if choice := self.queue.choose():
            line, decision = choice
            visit = line.batches.pop(0)
            self.queue.served(line, 0)
            self.at_gate.append(visit) if isinstance(decision, Go) else self.refuse(visit, decision)

    def pass_gate(self):
        if not (visit := self.pick(self.at_gate)):
            return
        decision = self.ask(visit)
        if isinstance(decision, Go):
            visit.turn = self.core.pacer.take_turn(visit.target, decision.pace)
            self.in_slot.append(visit)
        elif isinstance(decision, Refuse):
            self.refuse(visit, decision)
        elif decision.is_overdue:
            self.refuse(visit, give_up(decision))
        else:
            self.at_gate.append(visit)

    def send(self):
        if not (visit := self.pick(self.in_slot)):
            return
        url = visit.origin + visit.path
        if isinstance(self.core.admission.admit(visit.target, url, turn=visit.turn), Go):
            self.assert_lawful(visit)
            self.sent.append(visit)
        else:
            self.give_back(visit, was_sent=False)
            self.at_gate.append(visit)

    def answer(self):
        if not (visit := self.pick(self.sent)):
            return
        site = visit.target.site
        if self.rng.random() < 0.1:
            seconds = self.rng.choice([3, 40, 2000])
            self.paused_until[site] = max(self.paused_until.get(site, 0), self.fake.now + seconds)
            self.core.pacer.pause(site, seconds)
        self.last_end[site] = self.fake.now
        self.give_back(visit, was_sent=True)
        self.ends[visit] += 1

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
        self.core.answer_store()

    def give_back(self, visit, was_sent):
        self.core.pacer.give_back(visit.turn, was_sent=was_sent)
        self.core.waiting.wake(visit.target.site)

    def refuse(self, visit, refusal):
        rules = self.rules.get(visit.origin)
        assert refusal.is_passing or visit.path == rules.forbidden or rules.delay > 50
        self.ends[visit] += 1

    def assert_lawful(self, visit):
        rules, site, now = self.rules[visit.origin], visit.target.site, self.fake.now
        assert visit.path != rules.forbidden
        assert rules.delay <= 50
        assert now >= self.paused_until.get(site, 0)
        if rules.closed:
            assert not rules.closed[0] <= self.fake.clock.wall() % DAY < rules.closed[1]
        twins = [each for at, each in self.rules.items() if target_of(at).site == site]
        if gap := max(each.delay for each in twins if each.delay <= 50):
            assert not any(other.target.site == site for other in self.sent)
            assert now >= self.last_end.get(site, -inf) + gap

    def work(self):
        return [self.dequeue, self.pass_gate, self.send, self.answer, self.deliver_file]

    def run(self, steps):
        actions = [self.arrive, self.step_clock, self.core.answer_store, *self.work() * 2]
        for _ in range(steps):
            self.rng.choice(actions)()

    def close(self):
        """Stop at once: what is not on the wire stays for the next run."""
        for visit in self.in_slot:
            self.give_back(visit, was_sent=False)
        while self.sent:
            self.answer()
        queued = [visit for line in self.lines.values() for visit in line.batches]
        assert len(queued) == self.queue.size
        self.ends.update([*queued, *self.at_gate, *self.in_slot])

    def finish(self):
        """Go on only when the core says that there is something to wait for."""
        core = self.core
        for _ in range(20_000):
            for action in self.work():
                action()
            core.answer_store()
            if self.in_slot or self.sent or core.fetches or self.queue.choose():
                continue
            if not (self.at_gate or self.queue.size):
                return
            if not self.at_gate and self.queue.is_all_overdue:
                self.queue.give_up(list(self.queue.overdue))
                continue
            asked = [self.ask(visit) for visit in self.at_gate]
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
        assert crawl.ends == Counter(crawl.batches), seed
        turns = [visit.turn for visit in crawl.batches if visit.turn]
        assert not any(turn.site.turns_out for turn in turns), seed
        served += len(turns)
    assert served > 200
