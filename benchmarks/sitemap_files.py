"""Sitemaps in the styles of common generators. Entries differ in their texts and their tags."""

import random

from tests.support.content import NAMESPACE

WORDS = ["red", "garden", "chair", "summer", "oak", "café", "lamp", "2026", "guide", "small"]
PREFIXES = {
    "xhtml": "http://www.w3.org/1999/xhtml",
    "image": "http://www.google.com/schemas/sitemap-image/1.1",
    "video": "http://www.google.com/schemas/sitemap-video/1.1",
    "news": "http://www.google.com/schemas/sitemap-news/0.9",
}
# Scrapy's reader gets through a file with these, though with wrong URLs.
FAULTS = ["\x0b", "&nbsp;&foo;", " & ", "&#11;", "<b>c</i>"]


def tag(name, *content):
    return f"<{name}>{''.join(content)}</{name}>"


def words(rng, count=4):
    return " ".join(rng.choices(WORDS, k=count))


def url(rng):
    return f"https://site.test/{words(rng, 3).replace(' ', '-')}-{rng.randrange(10**6)}"


def date(rng):
    return f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T10:00:00+00:00"


def bare(rng):
    return [tag("loc", url(rng))]


def plain(rng):
    more = [tag("lastmod", date(rng)), tag("changefreq", "daily"), tag("priority", "0.5")]
    return bare(rng) + more


def shop(rng):
    def image():
        title = tag("image:title", words(rng), rng.choice(["", " &amp; more", " 5&quot;"]))
        return tag("image:image", tag("image:loc", url(rng)), title * (rng.random() < 0.8))

    return plain(rng)[:3] + [image() for _ in range(rng.randrange(5))]


def languages(rng):
    return plain(rng)[:2] + [
        f'<xhtml:link rel="alternate" hreflang="{language}" href="{url(rng)}" />'
        for language in rng.sample(["de", "en", "es", "fr", "it", "x-default"], rng.randint(2, 6))
    ]


def videos(rng):
    parts = [
        tag("video:thumbnail_loc", url(rng)),
        tag("video:title", words(rng)),
        tag("video:description", f"<![CDATA[<p>{words(rng, 30)}</p>]]>"),
        f'<video:player_loc allow_embed="yes">{url(rng)}</video:player_loc>',
        *(tag("video:tag", words(rng, 1)) for _ in range(rng.randrange(6))),
    ]
    return [*bare(rng), tag("video:video", *parts)]


def news(rng):
    paper = tag("news:publication", tag("news:name", "Post"), tag("news:language", "en"))
    story = tag("news:publication_date", date(rng)), tag("news:title", words(rng, 8), "&#8217;s")
    return [*bare(rng), tag("news:news", paper, *story)]


KINDS = {each.__name__: each for each in (plain, shop, languages, videos, news)}


def generated(kind, count, damaged=0):
    """Return a URL set in which the given share of entries has a fault."""
    rng = random.Random(1)
    indent = "" if kind in ("plain", "news") else "\n    "
    entries = []
    for _ in range(count):
        children = KINDS[kind](rng)
        if rng.random() < damaged:
            children.append(tag("note", "a", rng.choice(FAULTS), "b"))
        entries.append(tag("url", *(indent + child for child in children), indent[:3]))
    prefixes = "".join(f' xmlns:{prefix}="{name}"' for prefix, name in PREFIXES.items())
    start = f'<?xml version="1.0" encoding="UTF-8"?>\n<urlset xmlns="{NAMESPACE}"{prefixes}>'
    return "\n".join([start, *entries, "</urlset>"]).encode()
