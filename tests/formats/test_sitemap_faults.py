"""One fault in a sitemap costs at most its own entry, and is counted."""

import gzip
import random
from xml.sax.saxutils import escape, quoteattr

import pytest
from lxml import etree

from scrapy_robots_ext.formats import unpack
from scrapy_robots_ext.formats.sitemap import reader
from scrapy_robots_ext.formats.sitemap.reader import SitemapReader

from ..support.content import urlset

URL = "https://a.test/sitemap.xml"
OWN, NEXT = "https://a.test/own", "https://a.test/p?a=1&b=2"
WORDS = ["a", "é", "😀", "&", "&amp;", "<", ">", '"', "'", "=", " ", "\n", "-->", "] ", "<b>", "?>"]


def read(body, **options):
    sitemap = SitemapReader(body, URL, **options)
    return [entry for batch in sitemap.batches() for entry in batch], sitemap


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("a\x0b b", "a b"),
        ("a&#11;&#0; b", "a b"),
        ("a<br>b", "a b"),
        ("a</b>b", "a b"),
        ("a &#55357;&#56832;", "a 😀"),
        ("a &#xD83D; &#9999999;", "a \ufffd \ufffd"),
        ("a &unknown; &#xZ;", "a &unknown; &#xZ;"),
        ("<![CDATA[a b", "a b"),
        ("a <!-- b", "a  b"),
        ("a < b", "a"),
    ],
)
def test_a_fault_in_a_title_leaves_the_entry_and_the_next(written, title, log):
    more = f"<v:video><v:title>{written}</v:title></v:video><lastmod>2026</lastmod>"
    (own, following), sitemap = read(urlset((OWN, more), f"<![CDATA[{NEXT}]]>"))
    assert (own.loc, own.videos, own.lastmod_text) == (OWN, ({"title": title},), "2026")
    assert following.loc == NEXT
    assert (sitemap.faults.damaged, sitemap.faults.dropped) == (1, 0)
    assert log.count(f"1 of its entries, first at {OWN}") == 1


@pytest.mark.parametrize("tag", ["<url>", "</url>", "</loc>", "</lastmod>"])
def test_an_entry_survives_a_missing_tag(tag):
    body = urlset((OWN, "<lastmod>2026</lastmod><priority>1</priority>"), escape(NEXT))
    (own, following), sitemap = read(body.replace(tag, "", 1))
    assert (own.loc, own.lastmod_text, own.priority, following.loc) == (OWN, "2026", 1, NEXT)
    assert (sitemap.faults.damaged, sitemap.faults.dropped) == (1, 0)


@pytest.mark.parametrize("loc", ["", "/a<b", "/a<br>b", "/a&#55357;", "<![CDATA[/a]>", "//["])
def test_an_entry_whose_url_is_in_doubt_is_dropped(loc, log):
    entries, sitemap = read(urlset(loc, escape(NEXT)))
    assert [entry.loc for entry in entries] == [NEXT]
    assert (sitemap.faults.damaged, sitemap.faults.dropped) == (0, 1)
    assert log.count("not be read: 1") == 1


@pytest.mark.parametrize(
    ("good", "bad"),
    [("<urlset", "<!-- <urlset"), ("<urlset", "<url set"), ('0.9"', "0.9"), ("?>", "\0")],
)
def test_a_fault_before_the_first_entry_costs_none(good, bad):
    entries, _ = read(urlset(OWN, escape(NEXT)).replace(good, bad))
    assert [entry.loc for entry in entries] == [OWN, NEXT]


@pytest.mark.parametrize(
    ("body", "is_complete"),
    [
        (urlset(OWN), True),
        (urlset(), True),
        ("<urlset/>", True),
        (urlset(OWN) + "<!-- cached --><p>", True),
        (f"# Pages\n{OWN}", True),
        (urlset(OWN).removesuffix("</urlset>\n"), False),
        (urlset(OWN) + urlset(OWN).removesuffix("</urlset>\n"), False),
        (urlset(OWN) + "<urlset>", False),
        (gzip.compress(urlset(OWN).encode(), mtime=0)[:-4], False),
        (gzip.compress(OWN.encode(), mtime=0)[:-4], False),
        (urlset(OWN, ""), False),
        (urlset(OWN).replace("</url>", "</url>Notice: out of memory"), False),
        ("", False),
        ("Database error", False),
        ('<html><a href="/">Back soon</a></html>', False),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_only_a_whole_and_sound_list_is_complete(body, is_complete):
    assert not SitemapReader(body, URL).is_complete
    assert read(body)[1].is_complete == is_complete


def test_a_text_file_that_broke_off_loses_its_half_line():
    entries, sitemap = read(f"{OWN}\n{NEXT[:-3]}", is_cut=True)
    assert ([entry.loc for entry in entries], sitemap.is_complete) == ([OWN], False)


def text(rng, value=None):
    """Write a text in one of the ways that XML has."""
    value = value or "".join(rng.choices(WORDS, k=rng.randrange(5)))
    numbered = "".join(rng.choice(["&#{};", "&#x{:x};"]).format(ord(char)) for char in value)
    return rng.choice([escape(value), f"<![CDATA[{value}]]>", f"\n {escape(value)}\n", numbered])


def tag(rng, name, *content):
    between = rng.choice(["", "", "\n  ", "<!-- a -->"])
    return f"<{name}>{''.join(content)}</{name}>{between}"


def page(rng, url, name="url"):
    children = [
        tag(rng, "lastmod", text(rng, f"20{rng.randrange(10, 27)}")),
        f"<x:link rel=\"alternate\" hreflang = 'de' href={quoteattr(url + '&de')}/>",
        *(
            tag(rng, "x:image", tag(rng, "x:loc", text(rng)), tag(rng, "x:title", text(rng)))
            for _ in range(3)
        ),
        tag(rng, "x:video", *(tag(rng, "x:tag", text(rng), "a") for _ in range(2))),
    ]
    children = [tag(rng, "loc", text(rng, url)), *rng.sample(children, rng.randrange(7))]
    return f"<{name}>{''.join(rng.sample(children, len(children)))}</{name}>"


def item(rng, url):
    children = tag(rng, "title", text(rng)), tag(rng, "link", text(rng, url))
    return f"<item>{''.join(children)}{tag(rng, 'pubDate', text(rng))}</item>"


def atom_entry(rng, url):
    link = f"<link href={quoteattr(url.removeprefix('https://a.test/'))}/>"
    return f"<entry>{tag(rng, 'title', text(rng))}{link}{tag(rng, 'updated', text(rng))}</entry>"


FORMS = {
    "url set": ('<urlset xmlns:x="x">', page, "</urlset>"),
    "index": (
        '<sitemapindex xmlns:x="x">',
        lambda rng, url: page(rng, url, "sitemap"),
        "</sitemapindex>",
    ),
    "rss": ("<rss><channel><link>https://a.test/</link>", item, "</channel></rss>"),
    "atom": ('<feed xml:base="/"><link href="/feed"/>', atom_entry, "</feed>"),
}
INSERTED = [
    *(bytes([code]) for code in b"\0\x01\x02\x0b\x1f\x80\xc3\xe9\xf0\xff<>&\"'=/"),
    *b"<br> </b> <p/> <loc> </loc> <link> <y:a> <y:a>b</y:a> <![CDATA[ ]]> <!-- --> <? <!x".split(),
    *b"<url> </url> <sitemap> </sitemap> <item> </item> <entry> </entry>".split(),
    *b"<urlset> </urlset> </sitemapindex> </rss> </channel> </feed> <feed> <html>".split(),
    *b"&a; &#0; &#11; &#55357; &#xDE00; &#55357;&#56832; &#99999999; &#x; &#".split(),
    *[b"<a b=c>", b'<a b="c>', b"<a b='1' b='2'/>", b"<a b>", b' b="', b'<feed xml:base="/x/">'],
]


def damaged(rng, entry):
    """Insert something, or take out a byte, a stretch, or the start or end of the entry."""
    at = rng.randrange(1, len(entry))
    if rng.random() < 0.6:
        at = rng.choice([at, entry.find(b">", at) + 1, max(1, entry.rfind(b"<", 0, at))])
        at = min(at, len(entry) - 1)
        return entry[:at] + rng.choice(INSERTED) + entry[at:]
    head, tail = (0, min(at, entry.rfind(b"<"))), (at, len(entry))
    start, end = rng.choice([(at, at + 1), (at, at + rng.randrange(30)), head, tail])
    return entry[:start] + entry[end:]


def random_file(rng, form, monkeypatch):
    """Return the parts of a good file, which will be read in pieces of a random size."""
    monkeypatch.setattr(unpack, "_PIECE", rng.choice([7, 60, 5000]))
    monkeypatch.setattr(reader, "_HEAD", 60)
    start, entry, end = FORMS[form]
    entries = [entry(rng, f"https://a.test/{number}?a=é&b=2") for number in range(5)]
    return [part.encode() for part in (start, *entries, end)]


def is_well_formed(body):
    """A bare `&` is let pass, as it can mean only one thing."""
    try:
        return etree.fromstring(body.replace(b"&", b"")) is not None
    except etree.XMLSyntaxError:
        return False


@pytest.mark.parametrize("form", FORMS)
def test_damage_to_one_entry_changes_no_other_and_is_counted(form, monkeypatch):
    rng = random.Random(form)
    for _ in range(60):
        parts = random_file(rng, form, monkeypatch)
        good, sitemap = read(b"".join(parts))
        assert (len(good), sitemap.is_complete) == (5, True), parts
        for _ in range(10):
            at = rng.randrange(5)
            bad = damaged(rng, parts[at + 1])
            body = b"".join([*parts[: at + 1], bad, *parts[at + 2 :]])
            found, sitemap = read(body)
            end = len(found) - (4 - at)
            assert (found[:at], found[end:]) == (good[:at], good[at + 1 :]), body
            assert end >= at, body
            if end == at or (found[at].loc != good[at].loc and not is_well_formed(body)):
                assert not sitemap.is_complete, body


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_anywhere_gives_its_whole_entries_and_is_not_complete(form, monkeypatch):
    rng = random.Random(form)
    for _ in range(15):
        parts = random_file(rng, form, monkeypatch)
        body = b"".join(parts)
        good, _ = read(body)
        for cut in rng.sample(range(len(parts[0]), len(body)), 20):
            found, sitemap = read(body[:cut])
            whole = sum(len(b"".join(parts[:end])) <= cut for end in range(2, 7))
            assert (found, sitemap.is_complete) == (good[:whole], False), body[:cut]


def test_a_good_file_gives_the_texts_that_libxml2_reads(monkeypatch):
    def texts(element, path):
        return ["".join(each.xpath("text()")).strip() for each in element.iterfind(path)]

    rng = random.Random(1)
    for _ in range(200):
        body = b"".join(random_file(rng, "url set", monkeypatch))
        for entry, element in zip(read(body)[0], etree.fromstring(body), strict=True):
            assert [entry.loc] == texts(element, "loc")
            assert (entry.lastmod_text or "") == "".join(texts(element, "lastmod"))
            assert [image["title"] for image in entry.images] == texts(element, "*/{x}title")
            assert "".join(v["tag"] for v in entry.videos) == ", ".join(texts(element, "*/{x}tag"))
            links = element.iterfind("{x}link")
            assert entry.alternates == tuple((each.get("href"), "de") for each in links)
