"""Reading a page's meta tags and headers."""

import pytest
from scrapy.http import HtmlResponse, Response

from scrapy_robots_ext.formats.directives import read_page
from scrapy_robots_ext.spidermiddlewares import read_response

from ..support.content import page

TAG = '<meta name="robots" content="nofollow">'


def read(head="", headers=None, encoding="utf-8"):
    body = page(head=head).encode(encoding)
    response = HtmlResponse("https://a.test/", body=body, headers=headers)
    return read_response(response, "MyBot") or read_page([], [], "MyBot")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("NoIndex,NOFOLLOW", "noindex nofollow"),
        ("noindex nofollow", "noindex nofollow"),
        ("none", "noindex nofollow"),
        ("MyBot: noindex, nofollow", "noindex nofollow"),
        ("Other: noindex, nofollow", ""),
        ("noarchive, Other: none, mybot: noindex", "noarchive noindex"),
        ("max-image-preview: none", "max-image-preview"),
        ("MyBot: max-snippet:0, nofollow", "max-snippet nofollow"),
        ("max-snippet:, nofollow", "nofollow"),
        (
            "unavailable_after: Fri, 25 Jun 2100 15:00:00 GMT, nofollow",
            "unavailable_after nofollow",
        ),
        ("unavailable_after: 2100-06-25T15:00:00Z, nofollow", "unavailable_after nofollow"),
    ],
)
def test_x_robots_tag_on_any_content_type(value, expected):
    response = Response("https://a.test/a.pdf", headers={"x-robots-tag": value})
    assert list(read_response(response, "MyBot").directives) == expected.split()


DATES = [
    "25 Jun 2030 15:00:00 PST",
    "Tue, 25 Jun 2030 15:00:00 -0800",
    "Tuesday, 25-Jun-30 15:00:00 GMT",
    "25-Jun-2030 15:00:00 EST",
    "Tue Jun 25 15:00:00 2030",
    "Tuesday, June 25, 2030 15:00 PST",
    "25 Nov 2030",
    "2030-06-25",
    "2030-06-25T15:00:00,5-08:00",
    "2030-06-25 15:00:00 PST",
]


@pytest.mark.parametrize("date", [*DATES, "never"])
@pytest.mark.parametrize(
    "rest",
    [", nofollow", ",NOFOLLOW", " nofollow", "; nofollow", ", MyBot: nofollow, 360Spider: none"],
)
def test_a_date_neither_swallows_nor_hides_the_next_directive(date, rest):
    text = f"unavailable_after: {date}{rest}"
    expected = {"unavailable_after": date, "nofollow": True}
    assert read(headers={"X-Robots-Tag": text}).directives == expected
    assert read(f'<meta name="robots" content="{text}">').directives == expected


@pytest.mark.parametrize("date", DATES)
def test_the_earlier_of_two_dates_wins_in_any_form(date):
    for other, winner in (("2031-01-01", date), ("2029-01-01", "2029-01-01")):
        headers = {"X-Robots-Tag": [f"unavailable_after: {each}" for each in (other, date)]}
        assert read(headers=headers).directives == {"unavailable_after": winner}


@pytest.mark.parametrize(
    "head",
    [
        TAG,
        "<META CONTENT='NOFOLLOW' NAME='ROBOTS'/>",
        "<meta\ncontent=nofollow name = mybot>",
        '<meta data-note="a > b" content="nofollow" name=" robots ">',
        f"<style>{'a{}' * 200_000}</style>{TAG}",
        f"</head><body>{TAG}",
    ],
    ids=range(6),
)
def test_a_tag_counts_however_it_is_written(head):
    assert read(head).directives == read(head, encoding="utf-16").directives == {"nofollow": True}


@pytest.mark.parametrize(
    "head",
    [f"<!-- {TAG} -->", f"<script>write('{TAG}')</script>", TAG.replace("robots", "mybot-news")],
)
def test_tags_in_comments_in_scripts_or_for_others_do_not_count(head):
    assert read(head).directives == {}


def test_tags_and_headers_add_up_and_the_stricter_wins():
    headers = {"X-Robots-Tag": ["index, max-snippet: 20", "max-image-preview: standard"]}
    head = '<meta name="robots" content="noindex, follow, max-snippet:-1, max-image-preview:large">'
    expected = {"noindex": True, "follow": True, "max-snippet": "20"}
    assert read(head, headers).directives == expected | {"max-image-preview": "standard"}


@pytest.mark.parametrize(
    ("head", "headers", "search_input_train"),
    [
        ("", {}, [None, None, None]),
        ("", {"Content-Usage": "train-ai=n, search=y"}, [True, None, False]),
        ("", {"tdm-reservation": "1"}, [None, False, False]),
        ("", {"tdm-reservation": "0, 1"}, [None, False, False]),
        ("", {"tdm-reservation": "yes"}, [None, None, None]),
        ('<meta name="tdm-reservation" content="0">', {"tdm-reservation": "1"}, [None, True, True]),
        (
            '<meta name="robots" content="noai">',
            {"Content-Usage": "train-ai=y"},
            [None, None, False],
        ),
    ],
)
def test_ai_use_signals_become_one_answer_for_each_use(head, headers, search_input_train):
    assert list(read(head, headers).usage.values()) == search_input_train


def test_a_page_without_tags_is_never_parsed():
    class Unparsable(HtmlResponse):
        selector = None

    body = page("/robots", head='<meta name="description" content="robots">').encode()
    assert read_response(Unparsable("https://a.test/", body=body), "MyBot") is None


def test_quotes_do_not_make_the_search_run_away():
    head = '<meta name="a" content="b">' * 2000 + '<meta " a="' * 2000
    assert read(head).directives == {}


@pytest.mark.parametrize(
    ("in_file", "header", "tag", "may_train"),
    [
        (True, "", "", False),
        (False, "", "", True),
        (None, "", "", None),
        (True, "0", "", True),
        (False, "1", "", False),
        (True, "1", "0", True),
        (True, "junk", "junk", False),
    ],
)
def test_a_header_outranks_tdmrep_json_and_a_tag_the_header(in_file, header, tag, may_train):
    name = "tdm-reservation"
    signals = read_page([(name, header)], [(name, tag)], "MyBot", tdm_reserved=in_file)
    assert signals.usage["ai-train"] is may_train


@pytest.mark.parametrize(
    ("head", "header", "names_us"),
    [
        (TAG, "nofollow", False),
        (TAG, "MyBot: noindex", False),
        ("", "MyBot: noindex, *: nofollow", False),
        ("", "Other: nofollow", False),
        (TAG, "mybot: nofollow", True),
        ("", "MyBot: noarchive, none", True),
        ('<meta name="MYBOT" content="none">', "", True),
    ],
)
def test_a_nofollow_knows_whether_it_names_us(head, header, names_us):
    assert read(head, {"X-Robots-Tag": header}).nofollow_names_us is names_us
