"""Seeded property tests of the parsers."""

import gzip
import random
import re
from xml.sax.saxutils import escape

from scrapy_robots_ext import RobotsTxt, read_sitemap
from scrapy_robots_ext.formats.directives import read_page
from scrapy_robots_ext.formats.lint import lint
from scrapy_robots_ext.formats.sitemap.repair import repaired

from ..support.content import robots, urlset


def text_of(rng, pieces, longest):
    return "".join(rng.choices(pieces, k=rng.randint(0, longest)))


def plain_verdict(rules, path):
    """RFC 9309 2.2.2, written for reading and not for speed."""
    matching = [(0, True)]
    for allow, pattern in rules:
        body = ".*".join(map(re.escape, pattern.removesuffix("$").split("*")))
        if pattern[:1] in ("/", "*") and re.match(body + "$" * pattern.endswith("$"), path):
            matching.append((len(pattern), allow))
    return max(matching)[1]


def test_the_fast_matcher_agrees_with_a_plain_one_and_explain_with_allows():
    rng = random.Random(9309)
    for _ in range(1500):
        rules = [
            (rng.random() < 0.5, rng.choice("///*a") + text_of(rng, "aab/?**$", 5))
            for _ in range(rng.randint(0, 10))
        ]
        lines = [f"{'Allow' if allow else 'Disallow'}: {pattern}" for allow, pattern in rules]
        group = RobotsTxt(robots(*lines)).for_agent("x")
        for _ in range(12):
            path = "/" + text_of(rng, "aab/?*$", 6)
            verdict = group.explain(path)
            assert group.allows(path) == verdict.allowed == plain_verdict(rules, path), (
                lines,
                path,
            )
            assert verdict.rule is None or lines[verdict.line - 2] == verdict.rule


def test_a_rule_cut_from_a_url_matches_every_spelling_that_a_server_reads_alike():
    rng = random.Random(6)

    def spelt(pieces):
        return [
            f"%{ord(char):02X}" if must or (may and rng.random() < 0.5) else char
            for char, may, must in pieces
        ]

    def data(separators):
        return [(char, True, char in separators) for char in text_of(rng, "a:/?&=+", 3)]

    for _ in range(3000):
        slash, mark, equals, ampersand = ([(char, False, False)] for char in "/?=&")
        pieces = slash + data("/?") + slash + data("/?")
        for start in [mark, ampersand][: rng.randint(0, 2)]:
            pieces += start + data("&+=") + equals + data("&+")
        rule = "/" + "".join("*" if rng.random() < 0.2 else each for each in spelt(pieces)[1:])
        url = "".join(spelt(pieces))
        assert not RobotsTxt(robots(f"Disallow: {rule}$")).for_agent("x").allows(url), (rule, url)


def mangled(rng, body):
    body = bytearray(body)
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(body) + 1)
        insert = rng.choice(
            [rng.randbytes(2), b"%", b"&", b"<", b"\n", b"\xff\xfe", b"\xc5\xbf", b""]
        )
        body[at : at + rng.randint(0, 4)] = insert
    return bytes(body)


def test_no_bytes_make_the_robots_txt_parser_raise():
    rng = random.Random(1)
    clean = robots(
        "Disallow: /a%2f*b$",
        "Crawl-delay: 1,5s",
        "Request-rate: 1/5m 0100-0200",
        "Visit-time: 01:00-02:00",
        "Content-Usage: /a train-ai=n",
        "Sitemap: http://a/s",
    ).encode()
    for _ in range(3000):
        body = rng.choice([b"", b"<html><pre>&#9", b"\xff\xfe", b"\0\0\xfe\xff"]) + mangled(
            rng, clean
        )
        group = RobotsTxt(body).for_agent("MyBot")
        url = mangled(rng, b"http://a/a%2fb?c").decode(errors="surrogateescape") + "\ud800"
        assert group.allows(url) == group.explain(url).allowed
        assert min(group.pace.gap(0), group.pace.opens_in(0)) >= 0
        assert len(group.usage(url)) == 3
        assert all(finding.line > 0 for finding in lint(body))


def test_no_bytes_make_the_sitemap_reader_raise():
    rng = random.Random(2)
    more = '<lastmod>2026-01-02</lastmod><link rel="alternate" href="//[b"/><image><loc/></image>'
    forms = [
        urlset(("/a?b&amp;c", more), "<![CDATA[http://a/b]]>").encode(),
        b"<rss><item><link>http://a/</link><pubDate>1 Jan 2026 1:00</pubDate></item></rss>",
        b'<html><base href="/b/"><a href="c">d</a></html>',
        b"http://a/b\n//[c\n",
    ]
    for _ in range(4000):
        body = rng.choice(forms)
        body = mangled(rng, gzip.compress(body, mtime=0) if rng.random() < 0.2 else body)
        for entry in read_sitemap(body, "http://a/sitemap.xml"):
            assert entry.loc
            assert entry.lastmod is None or entry.lastmod.tzinfo


def test_a_sitemap_cut_anywhere_gives_exactly_its_whole_entries():
    urls = [f"https://a.test/{number}?x=1&y=2" for number in range(4)]
    body = urlset(*map(escape, urls)).encode()
    for cut in range(len(body)):
        found = [entry.loc for entry in read_sitemap(body[:cut], "https://a.test/")]
        assert found == urls[: body[:cut].count(b"</url>")]


def test_repair_does_not_depend_on_where_the_text_is_cut():
    rng = random.Random(3)
    pieces = ["&", "&amp;", "&eacute;", "&#38;", "<![CDATA[", "]]>", "]", "<", ">", "a", "/" * 30]
    for _ in range(3000):
        text = text_of(rng, pieces, 14)
        cuts = sorted(rng.choices(range(len(text) + 1), k=3))
        parts = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert "".join(repaired(parts)) == "".join(repaired([text])), parts


def test_another_directive_never_undoes_a_nofollow():
    rng = random.Random(4)
    words = [
        "follow",
        "all",
        "Other:",
        "max-snippet:",
        "unavailable_after:",
        ",",
        " ",
        ":",
        "5",
        "é",
    ]
    for _ in range(2000):
        headers = [("X-Robots-Tag", text_of(rng, words, 8)), ("X-Robots-Tag", "nofollow")]
        rng.shuffle(headers)
        directives = read_page(headers, [], "MyBot").directives
        assert "nofollow" in directives
        assert "follow" not in directives
