"""Serves three demo sites on loopback, crawls them, and prints what they saw."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

from scrapy_robots_ext import RobotsTxt

PROJECT = Path(__file__).parent
SITE = PROJECT / "demo_site"
RATE, BURST, PAGES = 25, 20, 150
BAN_AFTER, BAN_SECONDS = 40, 2
visits = []


class DemoSite(SimpleHTTPRequestHandler):
    def __init__(self, *args):
        super().__init__(*args, directory=SITE)

    def do_GET(self):
        visits.append((time.monotonic(), self.path))
        super().do_GET()

    def log_message(self, *args):
        pass


class StrictSite(BaseHTTPRequestHandler):
    """Has no robots.txt, gives no hint of its limits, and keeps what it has responded."""

    lock = threading.Lock()

    def do_GET(self):
        with self.lock:
            now, status = time.monotonic(), 404
            if self.path != "/robots.txt":
                status = self.status_at(now, self.server.responses)
                self.server.responses.append((now, status, self.path))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


class LimitedSite(StrictSite):
    def status_at(self, now, earlier):
        # The time at which the client's full burst is back.
        full_at = 0.0
        for at in [*(at for at, status, _ in earlier if status == 200), now]:
            full_at = max(full_at, at) + 1 / RATE
        return 200 if full_at - now <= BURST / RATE else 429


class BanningSite(StrictSite):
    def status_at(self, now, earlier):
        is_banned = len(earlier) >= BAN_AFTER and now < earlier[BAN_AFTER - 1][0] + BAN_SECONDS
        return 403 if is_banned else 200


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(site):
    with Server(("127.0.0.1", 0), site) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def scrapy_crawl(*words):
    # A store of its own, so that no run starts with what the last one learnt.
    command = [sys.executable, "-m", "scrapy", "crawl", *words, "-s", "ROBOTS_STORE=memory://"]
    subprocess.run(command, cwd=PROJECT, check=True)


def show_rules():
    with serving(DemoSite) as server, tempfile.TemporaryDirectory() as folder:
        url, audit = server.url, Path(folder, "audit.jsonl")
        print(f"Crawling the demo site at {url} ...", flush=True)
        scrapy_crawl("site", "-a", f"url={url}", "-s", f"ROBOTS_AUDIT_LOG={audit}", "-L", "WARNING")
        records = [json.loads(line) for line in audit.read_text().splitlines()]

    print("\nFetched, as the site saw it:")
    for at, path in visits:
        print(f"  {at - visits[0][0]:5.2f} s  {path}")
    print("\nRefused, and never requested:")
    for record in records:
        if record["event"] == "refused":
            print(f"  {record['url'].removeprefix(url):24}{record['detail']}")
    times = [at for at, path in visits if path != "/robots.txt"]
    gap = min(after - before for before, after in pairwise(times))
    asked = RobotsTxt((SITE / "robots.txt").read_bytes()).for_agent("ExampleBot").crawl_delay
    print(f"\nSmallest gap: {gap:.3f} s. Crawl-delay asked for: {asked} s.")


def compare(site, description):
    print(f"\nCrawling {PAGES} pages of a site that {description} ...")
    for name, options in (("Plain Scrapy", ["-s", "ADDONS={}"]), ("With the add-on", [])):
        with serving(site) as server:
            server.responses = []
            arguments = ["-a", f"url={server.url}/item/", "-a", f"count={PAGES}"]
            scrapy_crawl("catalogue", *arguments, *options, "-L", "CRITICAL")
        times, statuses, _ = zip(*server.responses, strict=True)
        pages = {path for _, status, path in server.responses if status == 200}
        print(
            f"  {name:17}{len(pages):3} pages in {times[-1] - times[0]:.1f} s, "
            f"{len(statuses) - statuses.count(200)} requests failed",
            flush=True,
        )


if __name__ == "__main__":
    show_rules()
    compare(LimitedSite, f"answers 429 beyond {RATE} requests a second")
    print(f"The limit allows all {PAGES} in {(PAGES - BURST) / RATE:.1f} s.")
    compare(BanningSite, f"answers only 403 for {BAN_SECONDS} s after {BAN_AFTER} pages")
