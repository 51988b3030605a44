"""Every form of sitemap that sites serve."""

import gzip
import pickle
import re
from datetime import UTC, datetime

import pytest

from scrapy_robots_ext import SitemapEntry, read_sitemap
from scrapy_robots_ext.formats.sitemap import reader
from scrapy_robots_ext.formats.sitemap.entry import Details

from ..support.content import NAMESPACE, index, urlset

URL = "https://a.test/maps/sitemap.xml"
A, B = "https://a.test/café?x=1&copy=2", "https://a.test/maps/b"
ESCAPED = A.replace("&", "&amp;")
CLEAN = urlset(ESCAPED, B)
PREFIXED = re.sub(r"(</?)(?=[ul])", r"\1s:", CLEAN)


def locs(body):
    return [entry.loc for entry in read_sitemap(body, URL)]


def dated(lastmod):
    return SitemapEntry(B, details=Details({"lastmod": lastmod}))


FORMS = {
    "url set": CLEAN,
    "no namespace": CLEAN.replace(f' xmlns="{NAMESPACE}"', ""),
    "prefix": PREFIXED.replace("xmlns=", "xmlns:s="),
    "undeclared prefix": PREFIXED,
    "undeclared extension": urlset((ESCAPED, "<i:image><i:loc>i</i:loc></i:image>"), B),
    "blank lines": "\n\n  " + CLEAN,
    "php notice": "<br />\n<b>Notice</b>: Undefined index in <b>/a.php</b><br />\n" + CLEAN,
    "comment": "<!-- <urlset> by a plugin -->" + CLEAN,
    "trailing junk": CLEAN + "<script>cached()</script>",
    "cdata": urlset(f"<![CDATA[{A}]]>", B),
    "white space": urlset(f"\n\t {ESCAPED}\r\n", B),
    "bare ampersand": urlset(A, B),
    "html entity": urlset(ESCAPED.replace("é", "&eacute;"), B),
    "no scheme": urlset(ESCAPED.removeprefix("https://"), B),
    "two in one entry": urlset((ESCAPED, f"<loc>{B}</loc>")),
    "instruction": urlset((ESCAPED, "<?cache hit?>"), B),
    "entry in a comment": urlset((ESCAPED, "<!-- a -->"), B).replace(
        "<url>", "<!-- <url><loc>/old</loc></url> --><url>"
    ),
    "entry in cdata": urlset((ESCAPED, "<a><![CDATA[</url><url><loc>/c</loc></url>]]></a>"), B),
    "two files in one": urlset(ESCAPED) + urlset(B),
    "relative": urlset(ESCAPED.removeprefix("https:"), "b"),
    "index": index(ESCAPED, B),
    "index without loc": re.sub("</?loc>", " ", index(A, B)),
    "text": f"{A}\r\n\r\n {B}",
    "rss": f"""<rss><channel><link>https://a.test/</link>
        <item><link>{A}</link></item><item><guid>{B}</guid></item></channel></rss>""",
    "atom": f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="/"/>
        <entry><link rel="edit" href="/e"/><link href="{A}"/><link href="/fr"/></entry>
        <entry><link rel="alternate" href="b"/></entry></feed>""",
    "html": f"""<!DOCTYPE html><body><a href="{ESCAPED}#top">A</a>
        <a href="mailto:x@a.test"></a><A HREF=b>B""",
}
SAVED_AS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip twice": lambda text: gzip.compress(gzip.compress(text.encode())),
    "str": str,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_urls_however_it_is_saved(form, log):
    for name, save in SAVED_AS.items():
        assert locs(save(FORMS[form])) == [A, B], name
    assert log.warnings == []


def test_a_declared_encoding_is_used_and_a_wrong_one_is_named(log):
    assert locs(CLEAN.replace("UTF-8", "ISO-8859-1").encode("latin-1")) == [A, B]
    assert locs(CLEAN.replace("UTF-8", "UTF-16").encode()) == [A, B]
    assert locs(CLEAN.encode("latin-1")) == [B]
    assert log.count("encoding") == 1


def test_pages_are_told_from_child_sitemaps():
    entries = [*read_sitemap(urlset(B), URL), *read_sitemap(index(B), URL)]
    assert [entry.is_sitemap for entry in entries] == [False, True]


def test_an_entry_carries_its_fields_and_extensions():
    more = """
        <lastmod>2026-05-01T10:00+02:00</lastmod><changefreq>Daily</changefreq>
        <priority>0.8</priority>
        <x:link xmlns:x="x" rel="alternate" hreflang="de" href="/de"/>
        <i:image xmlns:i="i"><i:loc>https://a.test/1.png</i:loc></i:image>
        <v:video xmlns:v="v"><v:title>Film</v:title><v:tag>a</v:tag><v:tag>b</v:tag></v:video>
        <n:news xmlns:n="n"><n:publication><n:name>Post</n:name></n:publication></n:news>"""
    (entry,) = read_sitemap(urlset((B, more)), URL)
    assert (entry.loc, entry.changefreq, entry.priority) == (B, "daily", 0.8)
    assert entry.lastmod == datetime(2026, 5, 1, 8, tzinfo=UTC)
    assert entry.alternates == (("https://a.test/de", "de"),)
    assert entry.images == ({"loc": "https://a.test/1.png"},)
    assert entry.videos == ({"title": "Film", "tag": "a, b"},)
    assert entry.news == {"name": "Post"}
    assert pickle.loads(pickle.dumps(next(read_sitemap(urlset((B, more)), URL)))) == entry


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026", (2026, 1, 1)),
        ("2026-05", (2026, 5, 1)),
        ("2026-05-02", (2026, 5, 2)),
        ("2026-05-02T03:04Z", (2026, 5, 2, 3, 4)),
        ("2026-05-02 03:04:05.5-0100", (2026, 5, 2, 4, 4, 5, 500000)),
        ("Sat, 02 May 2026 03:04:05 EST", (2026, 5, 2, 8, 4, 5)),
        *((text, None) for text in ("", "yesterday", "0000-00-00", "2026-13-01", "01/02/2026")),
    ],
)
def test_lastmod(text, moment):
    expected = moment and datetime(*moment, tzinfo=UTC)
    assert dated(text).lastmod == expected


def test_a_date_lasts_all_its_day_and_news_stands_in_for_lastmod():
    noon = datetime(2026, 5, 2, 12, tzinfo=UTC)
    assert not dated("2026-05-02").is_older_than(noon)
    assert dated("2026-05-02T11:00Z").is_older_than(noon)
    assert SitemapEntry(B, details=Details({}, news={"publication_date": "2026-04"})).is_older_than(
        noon
    )
    assert not SitemapEntry(B).is_older_than(noon)


@pytest.mark.parametrize("as_text", [False, True])
def test_gzip_cut_short_gives_only_whole_entries_and_a_warning(log, as_text):
    urls = [f"https://a.test/{number * 7919}/end" for number in range(5000)]
    packed = gzip.compress(("\n".join(urls) if as_text else urlset(*urls)).encode())
    found = locs(packed[: len(packed) // 2])
    assert 1000 < len(found) < 5000
    assert found == urls[: len(found)]
    assert log.warnings


def test_entities_are_never_expanded(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("leaked")
    doctype = f'<!DOCTYPE urlset [<!ENTITY file SYSTEM "{secret.as_uri()}"><!ENTITY b "boom">]>'
    assert locs(doctype + urlset("/&file;&b;")) == ["https://a.test/&file;&b;"]


def test_reading_is_lazy_and_stops_at_the_size_limit(monkeypatch, log):
    monkeypatch.setattr(reader, "MAX_SIZE", 1 << 20)
    entries = read_sitemap(gzip.compress(urlset(*[B] * 100_000).encode()), URL)
    assert (next(entries).loc, log.warnings) == (B, [])
    assert sum(1 for _ in entries) < 30_000
    assert log.count("larger than 1 MiB") == 1


@pytest.mark.parametrize(
    "filling", ["<a/>", "text", "<![CDATA[" + "a" * 4_000_000 + "]]>"], ids=len
)
def test_of_an_endless_entry_only_the_start_is_read(log, filling):
    body = urlset("/1", ("/2", filling * (4_000_000 // len(filling) or 1)), "/3")
    assert locs(gzip.compress(body.encode(), 1)) == [f"https://a.test/{n}" for n in (1, 2, 3)]
    assert log.count("larger than 2 MiB") == 1


def test_an_entry_pickled_into_a_version_1_jobdir_still_loads():
    stored = bytes.fromhex(
        "800495a4000000000000008c277363726170795f726f626f74735f6578742e666f726d6174732e736974656d"
        "61702e656e747279948c0c536974656d6170456e7472799493948c1568747470733a2f2f612e746573742f6d"
        "6170732f62948968008c0744657461696c73949394287d948c076c6173746d6f64948c043230323694736800"
        "8c09416c7465726e6174659493948c032f6465948c0264659486948194859429294e74948194879452942e"
    )
    entry = pickle.loads(stored)
    assert (entry.loc, entry.lastmod.year, entry.alternates[0].hreflang) == (B, 2026, "de")


def test_entries_keep_their_fields_after_the_reader_has_moved_on():
    body = urlset(*((f"/{n}", f"<i:x/><lastmod>{1000 + n}</lastmod>") for n in range(3000)))
    entries = list(read_sitemap(body, URL))
    assert [entry.lastmod.year for entry in entries] == list(range(1000, 4000))
