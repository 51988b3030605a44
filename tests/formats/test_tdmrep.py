"""Reading /.well-known/tdmrep.json."""

import json
import random
import re

import pytest

from scrapy_robots_ext.formats.records import MAX_SIZE
from scrapy_robots_ext.formats.tdmrep import TdmRep


def text_of(*rules):
    entries = [{"location": location, "tdm-reservation": value} for location, value in rules]
    return json.dumps(entries, indent=1, ensure_ascii=False)


def test_the_first_matching_location_wins_however_short():
    file = TdmRep(text_of(("/a/*.jpg$", 0), ("/a", 1), ("/a/open", 0)))
    paths = ["/a/b.jpg", "/a/b.jpg?x", "/a/open", "/A", "/b/../a"]
    assert [file.reserves(path) for path in paths] == [False, True, True, None, True]
    assert [file.explain(path).allowed for path in paths] == [True, False, False, True, False]


def test_a_verdict_names_the_location():
    verdict = TdmRep(text_of(("/news/", 1))).explain("https://a.test/news/1")
    assert str(verdict) == "tdm-reservation: 1 for /news/ in tdmrep.json"


@pytest.mark.parametrize("value", [2, -1, True, None, "yes", [1], {}])
def test_a_value_other_than_0_or_1_leaves_its_location_unset(value):
    file = TdmRep(text_of(("/a", value), ("/", 1)))
    assert (file.reserves("/a"), file.reserves("/b")) == (None, True)


@pytest.mark.parametrize(
    "body",
    [
        *(text_of(("/é", 1)).encode(each) for each in ("utf-8", "utf-8-sig", "utf-16")),
        f"<html><head></head><body><pre>{text_of(('/é', 1))}</pre><div></div></body></html>",
        text_of(("/é", 1.0)),
        text_of(("/%c3%a9", "1")),
        text_of(("/é", 1)).strip("[]"),
        b'[7, {"location": 1}, {"location": "/%C3%A9", "tdm-reservation": 1, "note": "\xe9"}]',
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(body):
    file = TdmRep(body)
    assert (file.reserves("/é"), file.reserves("/e"), file.problem) == (True, None, None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b"<html>Not found</html>", "not valid JSON"),
        (b"\xff\x00[", "not valid JSON"),
        (b"[" * 200_000, "not valid JSON"),
        (b"9" * 9000, "no rule"),
        (b'{"error": "not found"}', "no rule"),
        (b'[null, [], {"location": ["/"], "tdm-reservation": 1}]', "no rule"),
        (text_of(("/", 1)) + " " * MAX_SIZE, "larger than 4 MiB"),
    ],
    ids=range(8),
)
def test_junk_reserves_nothing_and_says_why(body, cause):
    file = TdmRep(body)
    assert file.explain("/").allowed
    assert cause in file.problem


def test_the_indexed_match_agrees_with_trying_each_location_in_turn():
    rng = random.Random(5)
    for _ in range(500):
        rules = [
            ("/" + "".join(rng.choices("ab/*", k=rng.randint(0, 4))), rng.randint(0, 1))
            for _ in range(6)
        ]
        file = TdmRep(text_of(*rules))
        for _ in range(8):
            path = "/" + "".join(rng.choices("ab/", k=rng.randint(0, 5)))
            found = (value for place, value in rules if re.match(place.replace("*", ".*"), path))
            assert file.reserves(path) == next(found, None), (rules, path)
