"""Serves the demo site on loopback, crawls it, and prints what the site saw."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

from scrapy_robots_ext import RobotsTxt

PROJECT = Path(__file__).parent
SITE = PROJECT / "demo_site"
visits = []


class DemoSite(SimpleHTTPRequestHandler):
    def __init__(self, *args):
        super().__init__(*args, directory=SITE)

    def do_GET(self):
        visits.append((time.monotonic(), self.path))
        super().do_GET()

    def log_message(self, *args):
        pass


def crawl(url):
    """Run `scrapy crawl`, and return the records of its audit log."""
    with tempfile.TemporaryDirectory() as folder:
        audit = Path(folder, "audit.jsonl")
        command = ["crawl", "site", "-a", f"url={url}", "-s", f"ROBOTS_AUDIT_LOG={audit}"]
        scrapy = [sys.executable, "-m", "scrapy"]
        subprocess.run([*scrapy, *command, "-L", "WARNING"], cwd=PROJECT, check=True)
        return [json.loads(line) for line in audit.read_text().splitlines()]


def main():
    with ThreadingHTTPServer(("127.0.0.1", 0), DemoSite) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        print(f"Crawling the demo site at {url} ...", flush=True)
        records = crawl(url)
        server.shutdown()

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


if __name__ == "__main__":
    main()
