"""Every form of sitemap that sites serve."""

import gzip
import re
from uuid import uuid4

import pytest

from scrapy_robots_ext import read_sitemap
from scrapy_robots_ext.formats.sitemap import reader
from scrapy_robots_ext.formats.sitemap.locations import resolve_listed

from ..support.content import NAMESPACE, index, urlset

URL = "https://a.test/maps/sitemap.xml"
A, B = "https://a.test/café?x=1&copy=2", "https://a.test/maps/b"
ESCAPED = A.replace("&", "&amp;")
CLEAN = urlset(ESCAPED, B)
PREFIXED = re.sub(r"(</?)(?=[ul])", r"\1s:", CLEAN)


def locs(body):
    return [entry.loc for entry in read_sitemap(body, URL)]


FORMS = {
    "url set": CLEAN,
    "no namespace": CLEAN.replace(f' xmlns="{NAMESPACE}"', ""),
    "prefix": PREFIXED.replace("xmlns=", "xmlns:s="),
    "undeclared prefix": PREFIXED,
    "undeclared extension": urlset((ESCAPED, "<i:image><i:loc>i</i:loc></i:image>"), B),
    "extension named url": urlset((ESCAPED, "<i:image><i:url>i</i:url></i:image>"), B),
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
    "text without scheme": f"{A.removeprefix('https://')}\n{B}",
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


@pytest.mark.parametrize("name", ["hex", "idna", "undefined", "utf-32", "utf-7", "no-such"])
def test_no_declared_encoding_makes_the_reader_raise(name):
    assert locs(urlset(B).replace("UTF-8", name).encode()) == [B]


def test_an_empty_file_is_named_in_a_warning(log):
    assert (locs(b" \n"), log.count(f"{URL} is empty")) == ([], 1)


def test_pages_are_told_from_child_sitemaps():
    entries = [*read_sitemap(urlset(B), URL), *read_sitemap(index(B), URL)]
    assert [entry.is_sitemap for entry in entries] == [False, True]


def test_a_url_element_in_an_index_is_a_child_sitemap():
    (entry,) = read_sitemap(index(B).replace("sitemap>", "url>"), URL)
    assert (entry.loc, entry.is_sitemap) == (B, True)


@pytest.mark.parametrize(
    ("children", "dates"),
    [("a b 1", "1 1"), ("1 a b", "1 1"), ("a 1 b 2", "1 2"), ("1 a 2 b", "1 2"), ("a b", "- -")],
)
def test_each_loc_of_one_url_is_an_entry_with_its_own_date(children, dates):
    tags = (("lastmod" if each.isdigit() else "loc", each) for each in children.split())
    body = "<urlset><url>{}</url></urlset>".format("".join(f"<{t}>{x}</{t}>" for t, x in tags))
    found = [(each.loc[-1], each.lastmod_text or "-") for each in read_sitemap(body, URL)]
    assert found == list(zip("ab", dates.split(), strict=True))


def test_all_locs_are_read_when_one_url_holds_the_whole_file(log):
    urls = [f"https://a.test/{'p' * 400}{number}" for number in range(12_000)]
    assert locs(urlset("</loc><loc>".join(urls))) == urls


@pytest.mark.parametrize(
    ("base", "listed", "url"),
    [
        (URL, "www.a.test/page", "https://www.a.test/page"),
        (URL, "WWW.A.test", "https://WWW.A.test"),
        (URL, "cdn.a.test/map.xml", "https://cdn.a.test/map.xml"),
        ("http://www.a.test/robots.txt", "a.test/map.xml", "http://a.test/map.xml"),
        ("https://maps.a.test/s", "a.test/page", "https://a.test/page"),
        ("https://cdn.test/s", "www.a.test/page", "https://www.a.test/page"),
        ("http://127.0.0.1:81/s", "127.0.0.1:81/page", "http://127.0.0.1:81/page"),
        ("http://localhost:81/s", "localhost:81/page", "http://localhost:81/page"),
        *(
            (URL, path, f"https://a.test/maps/{path}")
            for path in ("page.html", "v1.2/page", "www.xml", "a.test.xml", "test/b", "ba.test/c")
        ),
        (URL, "", None),
        (URL, "//[", None),
    ],
)
def test_a_host_without_a_scheme_is_told_from_a_relative_path(base, listed, url):
    assert resolve_listed(base, listed) == url
    assert [entry.loc for entry in read_sitemap(urlset(listed), base)] == [url] * bool(url)


def test_atom_links_resolve_against_each_xml_base_around_them():
    body = """<feed xml:base="https://a.test/blog/">
        <entry xml:base="2026/"><link href="a"/></entry>
        <entry xml:base="2025/"><link xml:base="may/" href="b"/></entry>
        <entry><link href="c"/></entry></feed>"""
    assert locs(body) == [f"https://a.test/blog/{path}" for path in ("2026/a", "2025/may/b", "c")]


def test_only_the_first_base_of_a_page_counts_and_no_endless_one():
    assert locs('<html><base href="/x/"><a href=b><base href="y/"><a href=c>') == [
        "https://a.test/x/b",
        "https://a.test/x/c",
    ]
    assert locs(f'<html><base href="{"x/" * 2000}"><a href=b>') == [B]


def test_no_link_is_lost_on_a_page_that_never_closes_its_tags():
    page = "<html>" + "".join(f'<font><a href="/{n}">a</a></i>' for n in range(10_000))
    assert locs(page) == [f"https://a.test/{n}" for n in range(10_000)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_object_is_read_only_as_far_as_its_entries_are_taken(pack, tmp_path):
    urls = [f"https://a.test/{uuid4()}" for _ in range(20_000)]
    size = (tmp_path / "map").write_bytes(pack(urlset(*urls).encode()))
    with open(tmp_path / "map", "rb") as file:
        entries = read_sitemap(file, URL)
        assert next(entries).loc == urls[0]
        assert file.tell() < size / 2
        assert [entry.loc for entry in entries] == urls[1:]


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


def test_an_endless_text_is_skipped_as_one_entry(log):
    body = urlset("/1", "/2").replace("<url>", f"<url>{'a' * 3_000_000}</url><url>", 1)
    assert locs(body) == ["https://a.test/1", "https://a.test/2"]
    assert log.count("not be read: 1.") == 1


def test_entries_keep_their_fields_after_the_reader_has_moved_on():
    body = urlset(*((f"/{n}", f"<i:x/><lastmod>{1000 + n}</lastmod>") for n in range(3000)))
    entries = list(read_sitemap(body, URL))
    assert [entry.lastmod.year for entry in entries] == list(range(1000, 4000))
