"""`scrapy robots report` on large folders of logs: its time, and its memory at ten times the size.

No other tool reads these logs. The peer is a loop that only decodes each line with `json`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.audit.logs import Job
from tests.support.programs import SCRAPY

from .measure import header, row, target

RULES = [f"Disallow: /{'*/' * (n % 4 == 0)}section{n}/" for n in range(100)]
DECODE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in open(path, "rb"):
        json.loads(line)
"""
# A process inherits the peak memory of the one that starts it, so a small one has to.
WITH_PEAK = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def write_logs(folder, records, jobs, sites):
    """All jobs run at once, and take turns on every site with 0.05 s between requests."""
    for number in range(jobs):
        job = Job(f"job{number}")
        for site in range(sites):
            job.robots(
                f"# {site}", *RULES, "Crawl-delay: 0.05", origin=f"https://site{site}.example"
            )
        origins, head = list(job.hashes), job.lines(ends=False)
        sent = job.sent(0, "/products/%d", origins[0]).lines(ends=False)[-1]
        start = job.records[-1]["time"]
        sent = sent.replace(b"%d" % start, b"%.6f").replace(origins[0].encode(), b"%s")
        sent = sent.replace(job.hashes[origins[0]].encode(), b"%s")
        sites_as_bytes = [(origin.encode(), sha.encode()) for origin, sha in job.hashes.items()]
        path = folder / f"{number}.jsonl"
        with path.open("wb") as file:
            file.writelines(head)
            for at in range(records // jobs):
                turn, site = divmod(at, len(origins))
                when = start + (turn * jobs + number) * 0.05 + site / 1e6
                origin, sha256 = sites_as_bytes[site]
                file.write(sent % (when, origin, at, sha256))
            file.write(job.add("end", when - start + 1).lines(ends=False)[-1])


def measure(command):
    """Return the exit code, the seconds and the peak memory in MB."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", WITH_PEAK, *command], stdout=subprocess.PIPE)
    return done.returncode, time.perf_counter() - start, int(done.stdout) / 1024


def case(title, records, jobs=8, sites=50):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "audit")
        folder.mkdir()
        write_logs(folder, records, jobs, sites)
        page = ["--html", Path(name, "page.html")]
        code, seconds, memory = measure([*SCRAPY, "robots", "report", folder, *page])
        assert code == 0
        goal = peer = ""
        if records == 1_000_000:
            peer = f"{measure([sys.executable, '-c', DECODE, folder])[1]:.1f} s"
            goal = target("10 s", seconds < 10)
    row(title, f"{records:,}", f"{seconds:.1f} s", f"{memory:.0f} MB", peer, goal)


def report():
    header("`report --html`", "Records", "Time", "Memory", "Decoding alone", "Target")
    case("8 jobs on 50 sites", 100_000)
    case("8 jobs on 50 sites", 1_000_000)
    case("One job on 10,000 sites", 1_000_000, jobs=1, sites=10_000)


PARTS = [report]
