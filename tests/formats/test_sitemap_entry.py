"""An entry's fields, and the forms in which it is stored."""

import base64
import json
import marshal
import pickle
from datetime import UTC, datetime, timedelta

import pytest

from scrapy_robots_ext import SitemapEntry, read_sitemap
from scrapy_robots_ext.formats.sitemap.entry import Details

from ..support.content import index, urlset

URL = "https://a.test/"
FIELDS = """
    <lastmod>2026-05-01T10:00+02:00</lastmod><changefreq>Daily</changefreq>
    <priority>0.8</priority>
    <x:link xmlns:x="x" rel="alternate" hreflang="de" href="/de"/>
    <i:image xmlns:i="i"><i:loc>https://a.test/1.png</i:loc></i:image>
    <v:video xmlns:v="v"><v:title>Film</v:title><v:tag>a</v:tag><v:tag>b</v:tag></v:video>
    <n:news xmlns:n="n"><n:publication><n:name>Post</n:name></n:publication></n:news>"""
# What `entries()` gives, as version 0.1.0 (commit 04bc9b5) read and pickled it.
PICKLED_BY_0_1_0 = base64.b64decode(
    "gASVuwEAAAAAAABdlCiMJ3NjcmFweV9yb2JvdHNfZXh0LmZvcm1hdHMuc2l0ZW1hcC5lbnRyeZSMDFNpdGVtYXBFbnRy"
    "eZSTlIwQaHR0cHM6Ly9hLnRlc3QvYpSJaAGMB0RldGFpbHOUk5QofZQojANsb2OUjAIvYpSMB2xhc3Rtb2SUjBYyMDI2"
    "LTA1LTAxVDEwOjAwKzAyOjAwlIwKY2hhbmdlZnJlcZSMBURhaWx5lIwIcHJpb3JpdHmUjAMwLjiUjAVpbWFnZZSMAJSM"
    "BXZpZGVvlGgRjARuZXdzlGgRdWgBjAlBbHRlcm5hdGWUk5SMEWh0dHBzOi8vYS50ZXN0L2RllIwCZGWUhpSBlIWUfZSM"
    "A2xvY5SMFGh0dHBzOi8vYS50ZXN0LzEucG5nlHOFlH2UKIwFdGl0bGWUjARGaWxtlIwDdGFnlIwEYSwgYpR1hZR9lIwE"
    "bmFtZZSMBFBvc3SUc3SUgZSHlFKUaAOMEGh0dHBzOi8vYS50ZXN0L2OUiGgGKH2UaAiMAi9jlHMpKSlOdJSBlIeUUpRo"
    "A4wQaHR0cHM6Ly9hLnRlc3QvZJSJaAYofZQpKSlOdJSBlIeUUpRlLg=="
)


def entries():
    bodies = urlset(("/b", FIELDS)), index("/c"), "/d"
    return [entry for body in bodies for entry in read_sitemap(body, URL)]


def dated(lastmod):
    return SitemapEntry(URL, details=Details({"lastmod": lastmod}))


STORES = {
    "as read": lambda each: each,
    "pickle": lambda each: pickle.loads(pickle.dumps(each)),
    "pickled by 0.1.0": lambda each: pickle.loads(PICKLED_BY_0_1_0),
    "marshal": lambda each: [
        SitemapEntry.from_data(marshal.loads(marshal.dumps(entry.to_data()))) for entry in each
    ],
    "json": lambda each: [
        SitemapEntry.from_data(json.loads(json.dumps(entry.to_data()))) for entry in each
    ],
}


@pytest.mark.parametrize("store", STORES)
def test_an_entry_has_all_its_fields_however_it_was_stored(store):
    page, child, line = stored = STORES[store](entries())
    assert stored == entries()
    assert (page.loc, page.changefreq, page.priority) == (f"{URL}b", "daily", 0.8)
    assert page.lastmod == datetime(2026, 5, 1, 8, tzinfo=UTC)
    assert page.lastmod_text == "2026-05-01T10:00+02:00"
    assert [(each.href, each.hreflang) for each in page.alternates] == [(f"{URL}de", "de")]
    assert page.images == ({"loc": "https://a.test/1.png"},)
    assert page.videos == ({"title": "Film", "tag": "a, b"},)
    assert page.news == {"name": "Post"}
    assert [each.is_sitemap for each in stored] == [False, True, False]
    assert (child.loc, line.fields, line.lastmod_text) == (f"{URL}c", {}, None)


def test_the_plain_data_keeps_its_stored_form():
    details = {"lastmod": "2026"}, (("/de", "de"),), ({"loc": "i"},), ({"tag": "v"},), {"a": "n"}
    entry = SitemapEntry.from_data((URL, True, *details))
    assert (entry.fields, entry.alternates, entry.images, entry.videos, entry.news) == details
    assert entry.to_data() == (URL, True, *details)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026", (2026, 1, 1)),
        ("2026-05", (2026, 5, 1)),
        ("2026-05-02", (2026, 5, 2)),
        ("2026-05-02Z", (2026, 5, 2)),
        ("2026-05-02+02:00", (2026, 5, 1, 22)),
        ("2026-05-02-05:30", (2026, 5, 2, 5, 30)),
        ("2026-05-02 +0200", (2026, 5, 1, 22)),
        ("2026-05-02+02", (2026, 5, 1, 22)),
        ("2026-05+02:00", (2026, 4, 30, 22)),
        ("2026-05-02T03:04Z", (2026, 5, 2, 3, 4)),
        ("2026-05-02 03:04:05.5-0100", (2026, 5, 2, 4, 4, 5, 500000)),
        ("Sat, 02 May 2026 03:04:05 EST", (2026, 5, 2, 8, 4, 5)),
        *((text, None) for text in ("", "yesterday", "0000-00-00", "2026-13-01", "01/02/2026")),
        ("2026-05-02+25:00", None),
    ],
)
def test_lastmod_is_given_as_a_moment_and_as_written(text, moment):
    assert dated(text).lastmod == (moment and datetime(*moment, tzinfo=UTC))
    assert dated(text).lastmod_text == (text or None)


def test_a_date_lasts_all_its_day_in_its_own_zone():
    midnight = datetime(2026, 5, 2, 22, tzinfo=UTC)
    assert dated("2026-05-02+02:00").is_older_than(midnight)
    assert not dated("2026-05-02+02:00").is_older_than(midnight - timedelta(seconds=1))
    assert not dated("2026-05-02").is_older_than(midnight)
    assert dated("2026-05-02T11:00Z").is_older_than(midnight)


def test_the_date_of_a_news_story_stands_in_for_lastmod():
    story = SitemapEntry(URL, details=Details({}, news={"publication_date": "2026-04"}))
    may = datetime(2026, 5, 1, tzinfo=UTC)
    assert (story.is_older_than(may), SitemapEntry(URL).is_older_than(may)) == (True, False)
