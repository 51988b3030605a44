"""`scrapy robots`, as whole processes, beside a short script on the nearest peer."""

import random
import subprocess
import sys
from functools import partial

from tests.support.content import robots
from tests.support.programs import SCRAPY
from tests.support.server import Web

from .measure import best_times, header, row
from .parser import urls_for
from .sitemaps import PLAIN, sitemap

PROTEGO = """
import sys, urllib.request, protego
rules = protego.Protego.parse(urllib.request.urlopen(sys.argv[1] + "/robots.txt").read().decode())
for url in sys.stdin.read().split():
    print(rules.can_fetch(url, "Scrapy"), url)
"""
USP = """
import sys, usp.tree
for page in usp.tree.sitemap_tree_for_homepage(sys.argv[1], use_known_paths=False).all_pages():
    print(page.url)
"""


def timed(title, ours, peer=None, stdin="", lines=None):
    def run_once(command):
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        assert done.stdout.count("\n") == lines if lines else done.stdout, done.stderr

    commands = [[*SCRAPY, "robots", *ours], *([[sys.executable, "-c", *peer]] if peer else [])]
    times = best_times(*(partial(run_once, command) for command in commands), repeat=3)
    beside = (f"{times[1]:.2f} s", f"{times[1] / times[0]:.1f}x") if peer else ("none", "")
    row(title, f"{times[0]:.2f} s", *beside)


def run(options):
    header("Command", "Ours", "Peer", "Ratio")
    rules = [f"Disallow: /{'*/' * (n % 4 == 0)}section{n}/" for n in range(100)]
    with Web() as web:
        site = web.site()
        body = site.routes["/robots.txt"] = robots(*rules, f"Sitemap: {site.url}/map.xml")
        for count in (10, 100_000):
            urls = "\n".join(urls_for(body.encode(), count, random.Random(1)))
            urls = urls.replace("https://site.test", site.url)
            timed(f"`check`, {count:,} URLs (Protego)", ["check"], [PROTEGO, site.url], urls, count)
        for count in (100, 50_000):
            site.routes["/map.xml"] = sitemap(site.url, count, PLAIN)
            title = f"`sitemap`, {count:,} URLs (ultimate-sitemap-parser)"
            timed(title, ["sitemap", site.url], [USP, site.url], lines=count)
        timed("`show`, 100 rules", ["show", site.url])
        timed("`lint`, 100 rules", ["lint", site.url])
    start = best_times(partial(subprocess.run, [*SCRAPY, "version"], capture_output=True))[0]
    row("`scrapy version`, for Scrapy's own start-up", f"{start:.2f} s", "", "")
