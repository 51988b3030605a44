"""Turns a second in each store, and the time that three jobs take on one site."""

import multiprocessing
import tempfile
import time

from scrapy_robots_ext.decisions.shared.board import Board
from scrapy_robots_ext.decisions.stores import MEMORY, open_store
from tests.support.content import delay
from tests.support.programs import RedisServer
from tests.support.server import Web

from .measure import OURS, Crawl, header, row, target

SECONDS = 3


def take_turns(address, start):
    """Take and give back turns on 1,000 hosts that all jobs share."""
    board, turns, asked = Board(open_store(address)), 0, multiprocessing.current_process().pid * 61
    time.sleep(max(0, start - time.monotonic()))
    while time.monotonic() < start + SECONDS:
        host = f"{start}-{(asked := asked + 1) % 1000}.test"
        while (wait := board.take(host, 0.0)) and time.monotonic() < start + SECONDS:
            time.sleep(wait)
        if not wait:
            board.give_back(host, 0.0)
            turns += 1
    return turns


def turns_a_second(address, jobs):
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        return sum(pool.starmap(take_turns, [(address, time.monotonic() + 1)] * jobs, 1)) / SECONDS


def three_jobs(address, folder):
    with Web() as web:
        site = web.site(delay(0.4))
        settings = OURS | {"ROBOTS_STORE": address}
        for job in [Crawl(settings, folder, urls=site.urls(15, f"/{name}")) for name in "abc"]:
            job.result()
    assert len(site.pages) == 45
    return site, (site.pages[-1].at - site.pages[0].at) / (44 * 0.4)


def run(options):
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
        named = {"SQLite": f"sqlite://{folder}/store.db", "Redis": redis.url}
        header("Turns a second", "1 job", "4 jobs", "16 jobs", "Target")
        for name, address in {"Memory (not shared)": MEMORY, **named}.items():
            rates = [turns_a_second(address, jobs) for jobs in (1, 4, 16)]
            row(name, *(f"{rate:,.0f}" for rate in rates), target("1,000", min(rates) >= 1000))
        header("Three jobs, 0.4 s", "Smallest gap", "Of fastest lawful", "Fetches", "Target")
        for name, address in {"No setting": None, **named}.items():
            site, ratio = three_jobs(address, folder)
            aim = target("0.4 s, 1.25", min(site.gaps) >= 0.4 and ratio <= 1.25)
            row(name, f"{min(site.gaps):.4f} s", f"{ratio:.3f}", len(site.fetches), aim)
