"""The robots.txt parser beside Protego, from bytes to verdicts."""

import gc
import random
import re
import tarfile
import tracemalloc
from functools import partial

from protego import Protego
from scrapy.robotstxt import ProtegoRobotParser

from scrapy_robots_ext import RobotsParser, RobotsTxt
from tests.support.programs import SHARED_DATA

from .measure import best_times, header, ms, row, target

AGENT = "MyBot"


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


def through_scrapy(parser_class, body, urls):
    parser = parser_class.from_crawler(None, body)
    for url in urls:
        parser.allowed(url, b"MyBot/1.0")


def load_corpus(folder):
    if folder:
        return [path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()]
    if not SHARED_DATA.is_dir():
        return []
    with tarfile.open(SHARED_DATA / "robots-corpus.tar.xz") as archive:
        return [archive.extractfile(member).read() for member in archive if member.isfile()]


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


def real_files(corpus):
    rng = random.Random(1)
    header(f"On each of {len(corpus):,} real files", "Ours", "Protego", "Ratio", "Target")
    adapters = partial(through_scrapy, RobotsParser), partial(through_scrapy, ProtegoRobotParser)
    for title, checks, pair, wanted in [
        ("Parse and 1 check", 1, (ours, protego), 3.5),
        ("Parse and 100 checks", 100, (ours, protego), 3.5),
        ("Parse and 1,000 checks", 1000, (ours, protego), 4),
        ("Parse and 100 checks, as `ROBOTSTXT_PARSER`", 100, adapters, 2),
    ]:
        work = [(body, urls_for(body, checks, rng)) for body in corpus]
        works = (partial(run_all, check, work) for check in pair)
        us, peer = (t / len(work) for t in best_times(*works, repeat={1: 7, 100: 3}.get(checks, 1)))
        row(title, ms(us), ms(peer), f"{peer / us:.1f}x", target(f"{wanted}x", peer / us >= wanted))
    work = [(body, urls[:1]) for body, urls in work]
    us, peer = held_bytes(ours, work), held_bytes(protego, work)
    sizes = f"{us / 1024:.1f} KiB", f"{peer / 1024:.1f} KiB"
    row("Memory held", *sizes, f"{us / peer:.0%}", target("40%", us / peer <= 0.4))


def many_stars(size):
    rules = (f"Disallow: /{'*a' * 30}*{n}*a$\n" for n in range(size // 80))
    return ("User-agent: *\n" + "".join(rules))[:size].encode()


def stars_that_all_nearly_match(size):
    rules = (f"Disallow: /*aaaaaaaa{'*a' * 25}*{n}\n" for n in range(size // 74))
    return ("User-agent: *\n" + "".join(rules))[:size].encode()


def many_agents(size):
    count = size // 512
    agents = "".join(f"User-agent: Bot{n}\n" for n in range(count)) + "User-agent: MyBot\n"
    rules = "".join(f"Disallow: /{n}/{'x' * 470}\n" for n in range(count))
    return (agents + rules)[:size].encode()


def short_rules(size):
    return ("User-agent: *\n" + "".join(f"Allow:/*{n:x}\n" for n in range(size // 12)))[
        :size
    ].encode()


def worst_files():
    header("Parse and first verdict, 2,000-character URL", "500 KiB", "4 MiB", "Target at 500 KiB")
    urls = ["https://site.test/" + "a" * 2000]
    for title, make in [
        ("Many-star rules", many_stars),
        ("Many-star rules that fail at their last part", stars_that_all_nearly_match),
        ("1,000 agents sharing 1,000 rules", many_agents),
        ("The most rules that fit", short_rules),
    ]:
        works = (partial(ours, make(size), urls) for size in (500 * 1024, 4096 * 1024))
        small, large = best_times(*works, repeat=3)
        row(title, ms(small), ms(large), target("250 ms", small <= 0.25))


def run(options):
    if corpus := load_corpus(options.corpus):
        real_files(corpus)
    else:
        print("\nNo real files were timed: name a folder of them with --corpus.")
    worst_files()
