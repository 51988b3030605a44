"""The ordinary web: seeded sites with real robots.txt files and pages of a real size.

The same seed gives the same sites, so each crawler gets a fresh copy to itself.
"""

import math
import random
import re
import socket
import tarfile
import time
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from protego import Protego

from scrapy_robots_ext import RobotsTxt
from tests.support.content import page, urlset
from tests.support.programs import SHARED_DATA
from tests.support.server import Reply, Web

AGENT = "MyBot"
LAST_MONTH, YESTERDAY = "2026-04-01T08:00:00+00:00", "2026-05-01T08:00:00+00:00"
# A limited site allows so many requests a second, after a burst.
RATE, BURST = 4, 10

_CARD = (
    '<div class="card"><span class="badge" data-id="1" title="Something to click on">New</span>'
    "<h2>A heading</h2><p>" + "Some words that say what it is about. " * 8 + "</p></div>\n"
)
_HEAD = '<meta charset="utf-8"><meta name="robots" content="index, follow"><title>A page</title>'
_SHOP_RULES = "User-agent: *\nDisallow: /cart\nDisallow: /wishlist/\nDisallow: /*?sort=\n"
_SHOP_FORBIDDEN = ("/cart?add=", "/wishlist/", "/list?sort=")
# Sitemap lines name real hosts, and the profile decides which sites ask for a pace.
_LEFT_OUT = re.compile(
    rb"(?im)^.*(?:site.?map|crawl.?delay|request.?rate|visit.?time|https?://).*$"
)


@dataclass(frozen=True)
class Profile:
    """What one site is like."""

    pages: int
    latency: float
    # "plain", "empty", "shop", "paced", "limited", "flaky", "refusing" or "hanging".
    kind: str = "plain"
    crawl_delay: int = 0
    forbidden_links: tuple[int, int] = (0, 8)
    # For a browser to load with each page.
    images: int = 0


def latency(rng, most=2.0):
    """Half of the sites answer within 0.15 s, and one in twenty takes more than a second."""
    return min(most, 0.05 + rng.lognormvariate(math.log(0.1), 1.35))


def whole_web(seed=1):
    rng = random.Random(seed)
    profiles = [Profile(2000, 0.08), Profile(600, 0.12), Profile(300, 0.1, "shop", 0, (15, 15))]
    profiles += [Profile(round(10 * 8 ** rng.random() ** 3), latency(rng)) for _ in range(100)]
    for delay, pages in [(1, 50), (1, 40), (2, 25), (2, 20), (3, 15), (5, 12), (5, 10), (6, 10)]:
        profiles.append(Profile(pages, latency(rng, 0.3), "paced", delay))
    profiles += [Profile(150, latency(rng, 0.2), "limited") for _ in range(3)]
    profiles += [Profile(60, latency(rng, 0.5), "flaky") for _ in range(4)]
    profiles += [Profile(0, 0, kind) for kind in ("refusing", "refusing", "hanging")]
    rng.shuffle(profiles)
    return profiles


def plain_sites(count, pages, seed=2, most_latency=2.0, **more):
    """Sites that ask for no pace, and never fail."""
    rng = random.Random(seed)
    return [Profile(pages, latency(rng, most_latency), **more) for _ in range(count)]


def path_of(number):
    return f"/story-{number}-about-something.html" if number else "/"


@cache
def corpus():
    with tarfile.open(SHARED_DATA / "robots-corpus.tar.xz") as archive:
        return [archive.extractfile(member).read() for member in archive if member.isfile()]


def _draw_robots_txt(rng, paths):
    """Return a real file that allows these paths, and some prefixes that it forbids.

    Protego and our parser must agree on both, so that every crawler has the same work.
    """
    while True:
        body = _LEFT_OUT.sub(b"", rng.choice(corpus()))
        text = body.decode("utf-8", "ignore")
        protego, ours = Protego.parse(text), RobotsTxt(body).for_agent(AGENT)

        def verdicts(path, protego=protego, ours=ours):
            url = f"http://site.test{path}"
            return {protego.can_fetch(url, AGENT), ours.allows(url)}

        is_text = b"\0" not in body and b"<" not in body[:200]
        if is_text and all(verdicts(path) == {True} for path in paths):
            stems = re.findall(r"(?im)^disallow: *(/[\w/-]+)\s*$", text, re.ASCII)[:20]
            prefixes = (f"{stem}?item=" for stem in stems)
            return body, [each for each in prefixes if verdicts(f"{each}1") == {False}]


def _filled(rng, least, most, *links):
    size = least * (most / least) ** rng.random()
    return page(*links, _CARD * max(1, int(size - 70 * len(links)) // len(_CARD)), head=_HEAD)


class OrdinarySite:
    """Serves one profile, and judges what it was asked for.

    Each page links to ten new ones. The rest of its 50 to 200 links are forbidden, or lead to pages
    that others link to as well. One page in twenty is linked by an old URL, which redirects.
    """

    def __init__(self, web, profile, seed, has_sitemap):
        rng, self._seed, self.profile = random.Random(seed), seed, profile
        self.paths = [path_of(number) for number in range(profile.pages)]
        self._numbers = {path: number for number, path in enumerate(self.paths)}
        self._links = [
            f"/old{path}" if number % 20 == 7 else path for number, path in enumerate(self.paths)
        ]
        self._tokens, self._refilled_at, self._has_failed = BURST, 0.0, set()
        self.turned_away, self.changed = 0, set()
        self.server = web.site()
        self.url, self.server.default = f"{self.server.url}/", self._reply
        robots_txt, self._forbidden = self._choose_robots_txt(web, rng, has_sitemap)
        self.server.routes["/robots.txt"] = robots_txt
        self.server.routes["/sitemap.xml"] = self._sitemap

    def _choose_robots_txt(self, web, rng, has_sitemap):
        profile = self.profile
        if profile.kind in ("refusing", "hanging"):
            if profile.kind == "refusing":
                self.url = f"http://{self.server.host}:{web.closed_port(self.server.host)}/"
            return Reply(fault="hang"), []
        if profile.kind == "shop":
            body, forbidden = _SHOP_RULES.encode(), _SHOP_FORBIDDEN
        elif profile.kind == "paced":
            body = f"{_SHOP_RULES}Crawl-delay: {profile.crawl_delay}\n".encode()
            forbidden = _SHOP_FORBIDDEN
        elif rng.random() < 0.2 and not has_sitemap:
            return Reply(_filled(rng, 20_000, 200_000), 404, delay=profile.latency), []
        else:
            body, forbidden = _draw_robots_txt(rng, {*self.paths, *self._links, "/sitemap.xml"})
        if has_sitemap:
            body += f"\nSitemap: {self.url}sitemap.xml\n".encode()
        return Reply(body, delay=profile.latency), forbidden

    def _version(self, path):
        return YESTERDAY if path in self.changed else LAST_MONTH

    def _sitemap(self, hit):
        dates = ((path, f"<lastmod>{self._version(path)}</lastmod>") for path in self.paths)
        body = urlset(*((self.server.url + path, date) for path, date in dates))
        return Reply(body, delay=self.profile.latency)

    def _reply(self, hit):
        profile, path, rng = self.profile, hit.path, random.Random(f"{self._seed} {hit.path}")
        delay = min(2.0, max(0.05, profile.latency * rng.uniform(0.7, 1.4)))
        if profile.kind == "hanging":
            return Reply(fault="hang")
        if profile.kind == "limited" and not self._take_token():
            self.turned_away += 1
            return Reply("Too many requests", 429, delay=0.02)
        if path.startswith("/old/"):
            return Reply("", 301, {"Location": path.removeprefix("/old")}, delay)
        if path.endswith(".png"):
            return Reply("", headers={"Content-Type": "image/png"}, delay=delay)
        if path not in self._numbers:
            return Reply("Not found", 404, delay=delay)
        if profile.kind == "flaky" and rng.random() < 0.1 and path not in self._has_failed:
            self._has_failed.add(path)
            return rng.choice([Reply(status=500), Reply(status=502), Reply(fault="reset")])
        etag = f'"{self._version(path)}"'
        if hit.headers.get("if-none-match") == etag:
            return Reply("", 304, delay=delay)
        rng.seed(f"{self._seed} page {path}")
        return Reply(self._page(rng, self._numbers[path]), headers={"ETag": etag}, delay=delay)

    def _page(self, rng, number):
        links = self._links[10 * number + 1 : 10 * number + 11]
        if self.profile.kind == "empty":
            return page(*links)
        forbidden = rng.randint(*self.profile.forbidden_links) if self._forbidden else 0
        links += [f"{rng.choice(self._forbidden)}{number}-{n}" for n in range(forbidden)]
        # Menus and teasers mostly lead to the first pages.
        count = len(self._links)
        others = range(rng.randint(50, 200) - len(links))
        links += [self._links[int(count * rng.random() ** 3)] for _ in others]
        links += [f'<img src="/story-{number}-{n}.png">' for n in range(self.profile.images)]
        return _filled(rng, 20_000, 300_000, *links) + f"<!-- {self._version(path_of(number))} -->"

    def _take_token(self):
        now = time.monotonic()
        self._tokens = min(BURST, self._tokens + (now - self._refilled_at) * RATE)
        self._refilled_at, has_token = now, self._tokens >= 1
        self._tokens -= has_token
        return has_token

    @property
    def forbidden(self):
        return sum(hit.path.startswith(tuple(self._forbidden)) for hit in self.server.hits)

    @property
    def early(self):
        """From one arrival to the next, with 50 ms of tolerance: the most lenient reading."""
        least = self.profile.crawl_delay - 0.05
        return sum(after.at - before.at < least for before, after in pairwise(self.server.pages))


class OrdinaryWeb(Web):
    """Serves a list of profiles. With `has_sitemaps`, every robots.txt names one."""

    def __init__(self, profiles, *, has_sitemaps=False):
        super().__init__()
        self._bound = []
        self.sites = [
            OrdinarySite(self, profile, seed, has_sitemaps) for seed, profile in enumerate(profiles)
        ]
        self.urls = [site.url for site in self.sites]
        self.pages = {site.server.url + path for site in self.sites for path in site.paths}

    def closed_port(self, host):
        """Return a port that is ours, and refuses connections."""
        self._bound.append(unheard := socket.socket())
        unheard.bind((host, 0))
        return unheard.getsockname()[1]

    def close(self):
        super().close()
        for each in self._bound:
            each.close()

    def change(self, share):
        """Change a share of the pages, with their ETags and their dates in the sitemaps."""
        for site in self.sites:
            site.changed.update(site.paths[:: round(1 / share)])

    @property
    def changed(self):
        return {site.server.url + path for site in self.sites for path in site.changed}

    def count(self, name):
        return sum(getattr(site, name) for site in self.sites)

    @property
    def last_requests(self):
        """For each kind of site, the seconds from the crawl's first request to that kind's last."""
        asked = [site for site in self.sites if site.server.hits]
        start = min(site.server.hits[0].at for site in asked)
        asked.sort(key=lambda site: site.server.hits[-1].at)
        return {site.profile.kind: site.server.hits[-1].at - start for site in asked}

    @property
    def longest_standstill(self):
        """The longest time in which no site had a request to answer."""
        hits = sorted((hit for site in self.sites for hit in site.server.hits), key=lambda h: h.at)
        longest, busy_until = 0.0, hits[0].at
        for hit in hits:
            longest = max(longest, hit.at - busy_until)
            busy_until = max(busy_until, hit.replied_at or hit.at)
        return longest
