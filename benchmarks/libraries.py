"""The robots.txt parser and the sitemap reader, beside Protego and Scrapy's reader."""

import gc
import logging
import random
import re
import tracemalloc
import warnings
from functools import partial

from protego import Protego

from scrapy_robots_ext import RobotsTxt, read_sitemap
from tests.support.content import robots, urlset

from .measure import best_times, header, ms, row, target
from .sitemap_files import KINDS, generated
from .web import AGENT, corpus

with warnings.catch_warnings(action="ignore"):
    from scrapy.utils.sitemap import Sitemap


def ours(body, urls):
    robots = RobotsTxt(body)
    allows = robots.for_agent(AGENT).allows
    for url in urls:
        allows(url)
    return robots


def protego(body, urls):
    robots = Protego.parse(body.decode("utf-8", "ignore"))
    for url in urls:
        robots.can_fetch(url, AGENT)
    return robots


def urls_for(body, count, rng):
    """All different. A third start like one of the file's rules."""
    stems = re.findall(r"(?i)allow: *(/[!-\"%-~]*)", body.decode("utf-8", "ignore")) or ["/"]
    usual = ["/news/", "/blog/2026/05/some-title-", "/p/", "/search?q=shoes&page=", "/img/a.png?v="]
    paths = (rng.choice(stems if rng.random() < 1 / 3 else usual) for _ in range(count))
    return [f"https://site.test{path.replace('*', 'x')}{n}" for n, path in enumerate(paths)]


def run_all(check, work):
    return [check(body, urls) and None for body, urls in work]


def held_bytes(check, work):
    gc.collect()
    tracemalloc.start()
    kept = [check(body, urls) for body, urls in work]
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(kept)


def parser():
    rng = random.Random(1)
    header(f"On each of {len(corpus()):,} real files", "Protego", "Ours", "Ratio", "Target")
    for checks, repeat in ((1, 5), (100, 2)):
        work = [(body, urls_for(body, checks, rng)) for body in corpus()]
        works = (partial(run_all, check, work) for check in (protego, ours))
        peer, us = (each / len(work) for each in best_times(*works, repeat=repeat))
        title = f"Parse and {checks} check{'s' * (checks > 1)}"
        row(title, ms(peer), ms(us), f"{peer / us:.2f}x", target("3.5x", peer / us >= 3.5))
    work = [(body, urls[:1]) for body, urls in work]
    peer, us = held_bytes(protego, work), held_bytes(ours, work)
    sizes = f"{peer / 1024:.1f} KiB", f"{us / 1024:.1f} KiB"
    row("Memory held", *sizes, f"{us / peer:.0%}", target("40%", us / peer <= 0.4))


def every_field(body):
    """Scrapy gives the raw text of fields and alternates. We add images, videos and news."""
    count = 0
    for entry in read_sitemap(body, "https://site.test/sitemap.xml"):
        _ = entry.fields, entry.alternates, entry.images, entry.videos, entry.news
        count += 1
    return count


def with_scrapy(body):
    return sum(1 for _ in Sitemap(body))


def sitemap_reader():
    logging.getLogger("scrapy_robots_ext").setLevel(logging.ERROR)
    header("Every field of 10,000 entries", "Scrapy", "Ours", "Ratio", "Target")
    for kind, damaged in [*((kind, 0) for kind in KINDS), ("shop", 0.2)]:
        body = generated(kind, 10_000, damaged)
        # A reader that gave up early would look quick.
        assert min(every_field(body), with_scrapy(body)) >= 10_000 * (1 - damaged)
        peer, us = best_times(partial(with_scrapy, body), partial(every_field, body))
        title = kind.capitalize() + (f", {damaged:.0%} damaged" if damaged else "")
        row(title, ms(peer), ms(us), f"{peer / us:.2f}x", target("1.8x", peer / us >= 1.8))


def hostile_files():
    """Time must grow no faster than the file."""

    def judge(rule):
        def build(count):
            body = robots(*(rule.format(number) for number in range(count))).encode()
            return partial(ours, body, ["https://site.test/" + "a" * 2000])

        return build

    def read(build):
        return lambda count: partial(every_field, build(count).encode())

    header("A hostile file", "1,500 parts", "15,000", "Target")
    for title, build in {
        "Rules with 30 stars": judge(f"Disallow: /{'*a' * 30}*{{}}*a$"),
        "Rules that fail at their last part": judge(f"Disallow: /*aaaaaaaa{'*a' * 25}*{{}}"),
        "Links in unclosed tags": read(lambda n: "<html>" + "<b><a href=b>c</a></i>" * n),
        "Links after a `<base>` each": read(lambda n: "<html>" + '<base href="a/"><a href=b>' * n),
        "Unclosed tags in one entry": read(lambda n: urlset(("/a", "<b>c</d>" * n))),
        "Entries with unclosed CDATA": read(lambda n: urlset(*[("/a", "<b><![CDATA[c</b>")] * n)),
    }.items():
        small, large = best_times(build(1500), build(15_000), repeat=3)
        row(title, ms(small), ms(large), target("under 20x", large / small < 20))


PARTS = [parser, sitemap_reader, hostile_files]
