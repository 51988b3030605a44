"""Timing, tables, and crawls in a process of their own."""

import json
import os
import subprocess
import sys
import tempfile
import time

from tests.support.programs import ROOT

# Every crawler gives up on a download after the same time.
PLAIN = {"ROBOTSTXT_OBEY": True, "USER_AGENT": "MyBot/1.0", "DOWNLOAD_TIMEOUT": 10}
OURS = PLAIN | {"ADDONS": {"scrapy_robots_ext.Addon": 100}}


def best_times(*works, repeat=5):
    """Return each function's best time. They take turns, so that drift hits all alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeat):
        for number, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[number] = min(best[number], time.perf_counter() - start)
    return best


def header(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ms(seconds):
    return f"{seconds * 1000:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.001 else 3}f} ms"


def target(text, is_met):
    return text if is_met else f"{text}: MISSED"


class Crawl:
    """Starts `benchmarks.crawler`. The arguments are described there."""

    def __init__(self, settings, cache=None, **arguments):
        self._folder = tempfile.TemporaryDirectory()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.crawler"],
            cwd=ROOT,
            env=os.environ | {"XDG_CACHE_HOME": cache or self._folder.name},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        with self._process.stdin as stdin:
            stdin.write(json.dumps({"settings": settings, **arguments}).encode())

    def result(self):
        with self._folder, self._process:
            return json.load(self._process.stdout)


def crawl(settings, **arguments):
    return Crawl(settings, **arguments).result()
