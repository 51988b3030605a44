"""Turns within one job and among several, on a fake clock."""

import pytest

from scrapy_robots_ext.formats.pace import Pace, Window
from scrapy_robots_ext.formats.urls import origin_of
from scrapy_robots_ext.policy.clock import Clock
from scrapy_robots_ext.policy.config import Config
from scrapy_robots_ext.policy.decisions import Cause, Target
from scrapy_robots_ext.policy.pacer import Pacer
from scrapy_robots_ext.store.backends import MemoryStore, Row, StoreError
from scrapy_robots_ext.store.transaction import RECOVERY
from scrapy_robots_ext.store.turns import LEASE

from ..support.jobs import StoreJob

HOST = "a.test"
TARGET, PACE = Target(origin_of("https://a.test"), HOST, "MyBot"), Pace(10)


class FlakyStore(MemoryStore):
    is_down = is_read_only = False

    def read(self, *arguments):
        if self.is_down:
            raise StoreError("down")
        return super().read(*arguments)

    def write(self, *arguments):
        if self.is_read_only:
            raise StoreError("read-only")
        return super().write(*arguments)


class Job(StoreJob):
    def __init__(self, store, clock):
        super().__init__(store, clock)
        self.pacer = Pacer(Config(), clock, self.pauses, [self.leases])

    def look(self, turn=None):
        pacer = self.pacer
        waits = pacer.closure(TARGET, PACE), *pacer.turn_waits(TARGET, PACE, 0, turn)
        return next(filter(None, waits), None)

    def hold(self):
        if (wait := self.look()) and wait.pursue:
            wait.pursue()
        self.sync()
        return self.look()

    def start(self):
        self.turn = None if self.hold() else self.pacer.take_turn(TARGET, PACE)
        return self.turn is not None

    def end(self, was_sent=True):
        self.pacer.give_back(self.turn, was_sent=was_sent)
        self.sync()


@pytest.fixture
def store(fake):
    return FlakyStore(fake.clock.wall)


@pytest.fixture
def jobs(store, fake):
    return [Job(store, fake.clock) for _ in range(3)]


def test_the_gap_runs_from_the_end_of_the_download(jobs, fake):
    job = jobs[0]
    assert job.start()
    fake.now += 4
    assert job.hold().cause is Cause.DELAY
    job.end()
    assert job.hold().wake_at == fake.now + 10
    fake.now += 10
    assert job.start()


def test_an_unused_turn_costs_no_gap(jobs):
    jobs[0].start()
    jobs[0].end(was_sent=False)
    assert jobs[1].start()


def test_jobs_get_turns_in_the_order_in_which_they_asked(jobs, fake):
    served = []
    for _ in range(150):
        for number, job in enumerate(jobs):
            if job.start():
                served.append((number, fake.now))
                job.end()
        fake.now += 0.5
    assert [number for number, _ in served] == [0, 1, 2, 0, 1, 2, 0, 1]
    assert [at for _, at in served] == list(range(1000, 1080, 10))


def test_a_killed_jobs_turn_lapses_but_a_slow_download_keeps_its_own(jobs, fake):
    jobs[0].start()
    for _ in range(100):
        fake.now += 1
        jobs[0].sync()
        assert not jobs[1].start()
    killed_at = fake.now
    while not jobs[1].start():
        fake.now += 0.5
    assert killed_at + 10 < fake.now <= killed_at + LEASE + 10


def test_a_turn_that_is_granted_but_never_used_is_given_back(jobs, fake):
    assert jobs[0].hold() is None
    fake.now += 6
    jobs[0].sync()
    assert jobs[1].start()


def test_a_store_that_returns_empty_lets_nobody_go_early(jobs, store, fake):
    jobs[0].start()
    store.is_down = True
    jobs[0].sync()
    assert (jobs[1].hold().cause, jobs[1].hold().is_overdue) == (Cause.STORE, False)
    fake.now += 60
    assert jobs[1].hold().is_overdue
    store.close()
    store.is_down = False
    jobs[1].sync()
    assert not jobs[1].start()
    for _ in range(round(RECOVERY) + 20):
        jobs[0].sync()
        fake.now += 1
        assert not jobs[1].start()
    jobs[0].end()
    fake.now += 10
    assert jobs[1].start()


def test_a_pause_reaches_the_other_jobs_at_their_next_tick(jobs, fake):
    jobs[0].pacer.pause(HOST, 3700)
    jobs[0].sync()
    jobs[1].sync()
    assert (jobs[1].hold().cause, jobs[1].hold().is_overdue) == (Cause.RETRY_AFTER, True)
    fake.now = jobs[1].hold().wake_at
    assert not jobs[1].hold().is_overdue
    fake.now = jobs[1].hold().wake_at
    assert jobs[1].start()


def test_a_pause_that_ends_after_hours_lasts_until_they_open_again(jobs, fake):
    hours = Pace(visit_times=(Window(0, 600),))
    assert jobs[0].pacer.closure(TARGET, hours) is None
    jobs[0].pacer.pause(HOST, 700)
    assert jobs[0].pacer.closure(TARGET, hours).until == fake.now + 86400


def test_a_store_that_only_reads_is_not_taken_for_back(jobs, store, fake):
    store.is_read_only = True
    for _ in range(60):
        assert (jobs[0].hold().cause, jobs[0].hold().is_overdue) == (Cause.STORE, False)
        fake.now += 1
    assert jobs[0].hold().is_overdue


def test_a_pause_is_heard_from_a_store_that_only_reads(jobs, store, fake):
    jobs[0].pacer.pause(HOST, 100)
    jobs[0].sync()
    store.is_read_only = True
    jobs[1].leases.ask("other.test", 10)
    jobs[1].sync()
    assert jobs[1].client.is_down
    assert jobs[1].pacer.paused_until(HOST) == fake.now + 100


def test_a_job_puts_back_what_an_emptied_store_has_lost_for_one_that_starts_later(
    jobs, store, fake
):
    jobs[0].start()
    jobs[0].end()
    jobs[0].pauses.begin("b.test", 100)
    jobs[0].sync()
    store.close()
    fake.now += 1
    jobs[0].sync()
    newcomer = Job(store, fake.clock)
    assert newcomer.pacer.paused_until("b.test") == 1100
    assert first_start(newcomer, fake) == 1010


@pytest.mark.parametrize("clocks", ["both clocks ran", "only the wall clock ran"])
def test_a_job_that_was_frozen_past_its_lease_does_not_send(store, fake, clocks):
    slept = 0
    frozen = Job(store, Clock(lambda: fake.now - slept, fake.clock.wall))
    assert frozen.start()
    assert frozen.look(frozen.turn) is None
    fake.now += LEASE + 10
    slept = LEASE + 10 if clocks == "only the wall clock ran" else 0
    other = Job(store, fake.clock)
    assert other.start()
    assert frozen.look(frozen.turn)
    frozen.sync()
    assert frozen.look(frozen.turn)
    frozen.end(was_sent=False)
    for _ in range(30):
        fake.now += 1
        other.sync()
        assert not frozen.start()


@pytest.mark.parametrize("step", [3600, -3600])
@pytest.mark.parametrize("is_downloading", [True, False])
def test_a_store_whose_clock_is_set_keeps_gaps_and_pauses_as_they_were(fake, step, is_downloading):
    offset = 0
    clock = Clock(fake.clock.now, lambda: fake.clock.wall() + offset)
    store = MemoryStore(clock.wall)
    one, other = Job(store, clock), Job(store, clock)
    one.pauses.begin("b.test", 100)
    one.start()
    if not is_downloading:
        one.end()
    offset = step
    while is_downloading and fake.now < 1020:
        assert not other.start()
        one.sync()
        fake.now += 0.25
    if is_downloading:
        one.end()
    one.sync()
    ended = fake.now
    assert ended + 10 <= first_start(other, fake) <= ended + 10 + RECOVERY
    assert Job(store, clock).pacer.paused_until("b.test") == 1100


def test_a_dead_jobs_turn_lapses_in_time_after_the_clock_is_set_back(fake):
    offset = 0
    store = MemoryStore(lambda: fake.clock.wall() + offset)
    Job(store, fake.clock).start()
    Job(store, fake.clock).hold()
    offset = -3600
    assert first_start(Job(store, fake.clock), fake) == 1000 + LEASE + 10


def test_no_stored_pause_outlasts_a_day(jobs, store, fake):
    jobs[0].pacer.pause(HOST, 2e9)
    jobs[0].sync()
    fake.now += 86399
    assert Job(store, fake.clock).pacer.paused_until(HOST) == fake.now + 1
    fake.now += 1
    assert Job(store, fake.clock).start()


def test_a_shorter_pause_of_another_job_does_not_replace_a_longer_one(jobs, store, fake):
    jobs[0].pacer.pause(HOST, 500)
    jobs[1].pacer.pause(HOST, 5)
    jobs[0].sync()
    jobs[1].sync()
    assert Job(store, fake.clock).pacer.paused_until(HOST) == fake.now + 500


@pytest.mark.parametrize("garbage", ["", "[1]", '{"gap": "x"}', '{"line": 3}', '{"new": 1}'])
def test_garbled_rows_cost_one_gap_and_stop_nothing(store, fake, garbage):
    rows = dict.fromkeys([f"turn {HOST}", f"turn www.{HOST}", "pauses"], Row(garbage, 86400))
    store.write(rows, {}, rows)
    assert first_start(Job(store, fake.clock), fake) == 1010


def test_a_group_hears_of_its_own_pauses_although_its_name_matches_another_group(store, fake):
    config = Config(pace_groups={"shops": ["*.shops.test"], "rest": ["*"]})
    one = StoreJob(store, fake.clock, config)
    one.pauses.begin("shops", 100)
    one.sync()
    assert list(StoreJob(store, fake.clock, config).pauses) == ["shops"]


def first_start(job, fake):
    for _ in range(400):
        if job.start():
            return fake.now
        fake.now += 0.25
    return None
