"""RFC 9309 section by section, then what real files add to it."""

import html
import string

import pytest
from scrapy import Request

from scrapy_robots_ext import RobotsParser, RobotsTxt
from scrapy_robots_ext.formats.agents import product_token
from scrapy_robots_ext.formats.records import MAX_SIZE

from ..support.content import robots


def rules(*lines):
    return RobotsTxt(robots(*lines)).for_agent("MyBot")


def refused(body, agent="MyBot"):
    rules = RobotsTxt(body).for_agent(agent)
    return "".join(name for name in "abc" if not rules.allows(f"/{name}"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("User-agent: mybot\nDisallow: /a\nUser-agent: *\nDisallow: /b", "a"),
        ("User-agent: *\nDisallow: /b\nUser-agent: MYBOT\nDisallow:", ""),
        (
            "User-agent: MyBot\nDisallow: /a\nUser-agent: x\nAllow: /\n"
            "User-agent: MyBot\nDisallow: /c",
            "ac",
        ),
        ("User-agent: *\nDisallow: /a\nUser-agent: *\nDisallow: /b", "ab"),
        ("User-agent: MyBot\n\nUser-agent: x\nDisallow: /a", "a"),
        ("User-agent: x\nDisallow: /", ""),
        ("User-agent: *\nDisallow: /\nUser-agent: MyBot", ""),
        ("Disallow: /a\nUser-agent: *\nDisallow: /b", "b"),
        ("User-agent: MyBot/2.1 (old)\nDisallow: /a", "a"),
        ("User-agent: MyBot-News\nUser-agent: MyBot2\nUser-agent: Bot\nDisallow: /a", ""),
        ("User-agent: *bot\nDisallow: /a", ""),
        ("User-agent: Mozilla/5.0 (compatible; MyBot/2.1)\nDisallow: /a", "a"),
        ("User-agent: Mozilla/5.0 (KHTML, like Gecko); compatible; mybot/1\nDisallow: /a", "a"),
        ("User-agent: Mozilla/5.0 (compatible; Other; +http://a.test/MyBot)\nDisallow: /a", ""),
        ("User-agent: Mozilla/5.0 (compatible; MyBot-News/2.1)\nDisallow: /a", ""),
        ("User-agent: Alpha, MyBot\nDisallow: /a\nUser-agent: *\nDisallow: /b", "a"),
        ('User-agent: Alpha/1 (a, b),"MyBot/2",Beta\nDisallow: /a', "a"),
        ("User-agent: Alpha (like Beta, MyBot)\nDisallow: /a", ""),
        ("User-agent: Alpha, *\nDisallow: /a", "a"),
        ("User-agent: Offline MyBot\nDisallow: /a", ""),
    ],
)
def test_2_2_1_groups(body, expected):
    assert refused(body) == expected


@pytest.mark.parametrize(
    ("agent", "token"),
    [
        ("MyBot/1.0 (+https://bot.example)", "MyBot"),
        ("Mozilla/5.0 (compatible; MyBot/1.0)", "MyBot"),
        ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; MyBot/1.2)", "MyBot"),
        ("Mozilla/5.0 (X11; Linux) Chrome/140.0 Safari/537.36 MyBot/3", "MyBot"),
        ("Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/140.0", "Mozilla"),
        ("Mozilla/5.0 (compatible; MSIE 10.0; Windows NT 6.1)", "Mozilla"),
        ("stacks.org_bot", "stacks.org_bot"),
        ("", ""),
    ],
)
def test_2_2_1_product_token(agent, token):
    assert product_token(agent) == token


def test_a_browser_is_named_by_mozilla_but_not_by_a_line_about_another_program():
    body = "User-agent: Mozilla/4.0 (compatible; Other)\nDisallow: /a\n"
    body += "User-agent: Mozilla\nDisallow: /b"
    assert refused(body, "Mozilla/5.0 (X11; Linux)") == "b"


@pytest.mark.parametrize(
    ("lines", "allowed"),
    [
        (["Disallow: /p", "Allow: /page"], True),
        (["Allow: /p", "Disallow: /page"], False),
        (["Disallow: /page", "Allow: /page"], True),
        (["Allow: /page", "Disallow: /*.html"], False),
        (["Disallow: /Page"], True),
        (["Disallow: page"], True),
        (["Disallow:"], True),
    ],
)
def test_2_2_2_the_longest_rule_wins_and_allow_wins_a_tie(lines, allowed):
    assert rules(*lines).allows("/page.html") is allowed
    assert rules(*reversed(lines)).allows("/page.html") is allowed


def test_2_2_2_robots_txt_is_always_allowed():
    assert rules("Disallow: /").allows("https://a.test/robots.txt")


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("/ツ", "/%e3%83%84", True),
        ("/%E3%83%84", "/ツ", True),
        ("/%62az", "/b%61z", True),
        ("/a%2Fb", "/a/b", False),
        ("/a%2fb", "/a%2Fb", True),
        ("/a b", "/a%20b", True),
        ("/wiki/Special:", "/wiki/Special%3ASearch", True),
        ("/list(all)", "/list%28all%29", True),
        ("/*%", "/a%3Ab", True),
        ("/*%", "/a:b", False),
        ("/*url%2", "/?url%2F", True),
        ("/*filter[", "/?filter%5Bsize%5D=1", True),
        ("/*%5b", "/?filter[size]=1", True),
        ("/?q", "https://a.test?q", True),
        ("/$", "https://a.test#top", True),
        ("/private", "/open/../private", True),
        ("/private", "/open/%2e%2e/private", True),
        ("/private", "/open?next=/../private", False),
    ],
)
def test_2_2_2_one_encoding(pattern, url, matches):
    assert rules(f"Disallow: {pattern}").allows(url) is not matches


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("/a*c", "/abbc/d", True),
        ("/a*a", "/a", False),
        ("/*.gif$", "/a.gif.gif", True),
        ("/*.gif$", "/a.gif?x", False),
        ("*", "/a", True),
        ("/a$b", "/a$b", True),
        ("/a%24", "/a$/b", True),
        ("/a%2A", "/a*", True),
        ("/a%2A", "/ab", False),
        ("/a # comment", "/a", True),
    ],
)
def test_2_2_3_special_characters(pattern, path, matches):
    assert rules(f"Disallow: {pattern}").allows(path) is not matches


@pytest.mark.parametrize(
    ("escaped", "plain", "are_alike"),
    [
        *((f"/a%{ord(char):02x}b", f"/a{char}b", True) for char in ":@!'(),;=&+[]"),
        *((f"/a?b=c%{ord(char):02X}d", f"/a?b=c{char}d", True) for char in ":@!'(),;=/?[]"),
        ("/foo/bar?baz=https%3A%2F%2Ffoo.bar", "/foo/bar?baz=https://foo.bar", True),
        ("/a%2Fb", "/a/b", False),
        ("/a%3Fb", "/a?b", False),
        ("/a?b%3Dc", "/a?b=c", False),
        ("/a?b=c%26d", "/a?b=c&d", False),
        ("/a?b=c%2Bd", "/a?b=c+d", False),
    ],
)
def test_2_2_2_a_character_equals_its_escape_unless_it_separates(escaped, plain, are_alike):
    """Also after a star, where a rule does not say whether it is about path or query."""
    for pattern, url in ((escaped, plain), (plain, escaped)):
        for rule in (pattern, f"/*{pattern[1:]}", f"/*{pattern[-5:].lstrip('/')}$"):
            assert rules(f"Disallow: {rule}").allows(url) is not are_alike, rule
            assert not rules(f"Disallow: {rule}").allows(pattern), rule


def test_2_2_2_two_spellings_of_one_rule_tie():
    assert rules("Disallow: /a%3Ab?c=%2F", "Allow: /a:b?c=/").allows("/a%3Ab?c=%2F")


def test_a_rule_matches_its_own_path_after_scrapy_has_escaped_it():
    for char in set(string.punctuation + " é") - set("#*\\%"):
        for path in (f"/a{char}b", f"/a?b{char}c"):
            assert not rules(f"Disallow: {path}").allows(Request(f"https://a.test{path}").url), path


def test_2_2_4_other_records_end_no_group_and_bind_only_the_agents_above():
    file = RobotsTxt("User-agent: A\nCrawl-delay: 7\nSitemap: /s\nUser-agent: B\nDisallow: /")
    assert [file.for_agent(name).crawl_delay for name in "AB"] == [7, None]
    assert not file.for_agent("A").allows("/")


def test_a_pace_above_the_first_group_binds_everyone():
    file = RobotsTxt(
        "Crawl-delay: 5\nVisit-time: 0100-0200\n"
        "User-agent: A\nCrawl-delay: 1\nAllow: /\nUser-agent: B\nCrawl-delay: 9"
    )
    assert [file.for_agent(name).crawl_delay for name in "ABC"] == [5, 9, 5]
    assert file.for_agent("C").visit_times == ((3600, 7200),)
    assert RobotsTxt("Crawl-delay: 5").for_agent("A").crawl_delay == 5


def test_2_2_4_sitemaps_keep_their_order_without_repeats():
    body = (
        "Sitemap: https://a.test/2\nsite-map: https://a.test/1\nSitemap: https://a.test/2\nSitemap:"
    )
    assert RobotsTxt(body).sitemaps == ["https://a.test/2", "https://a.test/1"]


def test_2_5_the_limit_cuts_at_the_last_whole_line():
    start = robots("Disallow: /a")
    file = RobotsTxt((start + "#" * (MAX_SIZE - len(start) - 12) + "\nDisallow: /b\n").encode())
    assert file.truncated
    assert [file.for_agent("x").allows(path) for path in ("/a", "/b", "/c")] == [False, True, True]


@pytest.mark.parametrize(
    "body",
    [
        b"User-agent: *\rDisallow: /a\r",
        b"User-agent: *\r\nDisallow: /a",
        b"  USERAGENT :\t*\nDISSALLOW : /a ",
        b"user agent: *\ndisalow: /a",
        b"User-agent *\nDisallow /a # no colons",
        "User-agent\uff1a*\nDisallow\uff1a/a".encode(),
        "User-agent:\u00a0*\nDisallow:\u00a0/a\u00a0".encode(),
        *("User-agent: *\r\nDisallow: /a".encode(each) for each in ("utf-8-sig", "utf-16")),
        b"# caf\xe9\nUser-agent: *\n\x00\xff\nDisallow: /a",
        b"<html>\nUser-agent: *\n<p>Disallow /b is junk</p>\nAllow me to explain\nDisallow: /a",
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(body):
    assert refused(body) == "a"


STYLE = 'style="word-wrap: break-word; white-space: pre-wrap;"'
WRAPPERS = {
    "plain": "<html><body><pre>{}</pre></body></html>",
    "chromium": '<html><head><meta name="color-scheme" content="light dark"></head>'
    f"<body><pre {STYLE}>{{}}</pre></body></html>",
    "firefox": '<html><head><link rel="stylesheet" href="resource://content-accessible/'
    'plaintext.css"></head><body><pre>{}</pre></body></html>',
    "webkit": f"<html><head></head><body><pre {STYLE}>{{}}</pre></body></html>",
    "saved": "<!DOCTYPE html>\r\n<!-- saved from url=(0025)https://a.test/robots.txt -->\r\n"
    "<HTML><HEAD>\r\n<TITLE>a</TITLE></HEAD>\r\n<BODY><PRE>{}</PRE><div></div></BODY></HTML>",
    "served as HTML": "<html><head></head><body>{}</body></html>",
    "cut short": "<html><body><pre>{}",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
def test_a_file_that_a_browser_wrapped_reads_as_the_plain_one(wrapper, encoding):
    text = "User-agent: *\nDisallow: /é?a&copy=</pre>\nDisallow: /&amp;'\nDisallow: /private"
    wrapped = wrapper.format(html.escape(text)).encode(encoding)
    assert list(RobotsTxt(wrapped).records) == list(RobotsTxt(text).records)


def test_unwrapping_spares_a_bare_ampersand_and_what_follows_the_wrapper():
    assert (
        not RobotsTxt("<pre>User-agent: *<br>Disallow: /?a&copy=1</pre>")
        .for_agent("x")
        .allows("/?a&copy=1")
    )
    assert refused("<pre>Warning: no cache</pre>\nUser-agent: *\nDisallow: /a") == "a"
    assert RobotsTxt("<!-- a -->\n\nSitemap: /?a&amp;b").records[0] == (3, "Sitemap", "/?a&amp;b")
    assert not rules("Disallow: /a&amp;b").allows("/a&amp;b")


def test_bytes_that_are_not_utf_8_match_their_own_escapes():
    assert not RobotsTxt(b"User-agent: *\nDisallow: /caf\xe9").for_agent("x").allows("/caf%E9")


def test_explain_names_the_deciding_rule_as_written():
    group = rules("Disallow: /ツ*", "", "allow: /%e3%83%84/open")
    assert tuple(group.explain("/ツ/x")) == (False, "Disallow: /ツ*", 2)
    assert tuple(group.explain("/ツ/open")) == (True, "Allow: /%e3%83%84/open", 4)
    assert tuple(group.explain("/other")) == (True, None, None)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *(("10", 10), ("0.5", 0.5), (".5", 0.5), ("0,5", 0.5), ("0", 0), ("10s", 10)),
        *(("2 minutes", 120), ("500ms", 0.5), ("[5]", 5), ("3Sitemap: /s", 3)),
        *(("nan", None), ("inf", None), ("-4", None), ("soon", None), ("", None)),
    ],
)
def test_crawl_delay(value, seconds):
    assert rules(f"Crawl-delay: {value}").crawl_delay == seconds


def test_the_slowest_pace_in_force_counts():
    pace = rules(
        "Crawl-delay: 2", "Crawl-delay: 3", "Request-rate: 30/1m", "Request-rate: 6/1h 2200-0200"
    ).pace
    assert [pace.gap(hour * 3600) for hour in (12, 23, 1, 2)] == [3, 600, 600, 3]


@pytest.mark.parametrize(
    ("value", "gap"),
    [("1/5", 5), ("5/1", 0.2), ("10/m", 6), ("24/1d", 3600), ("0/5", 0), ("10", 0)],
)
def test_request_rate(value, gap):
    assert rules(f"Request-rate: {value}").pace.gap(0) == gap


def test_visit_times_add_up_and_may_cross_midnight():
    pace = rules("Visit-time: 2300-0100", "Visit-time: 06:00-07:30", "Visit-time: 9900-0100").pace
    assert [pace.opens_in(hour * 3600) / 3600 for hour in (0, 1, 7, 7.5, 23)] == [0, 5, 0, 15.5, 0]


def test_usage_follows_the_longest_path_and_any_no_wins():
    group = rules(
        "Content-Usage: train-ai=n, search=y",
        "Content-Usage: /open/ train-ai=y",
        "Content-Usage: /open/x train-ai=y",
        "Content-Usage: /open/x train-ai=n",
        "Content-Signal: ai-input=no",
    )
    assert group.usage() == {"search": True, "ai-input": False, "ai-train": False}
    assert group.usage("/open/a") == {"search": None, "ai-input": False, "ai-train": True}
    assert group.explain_use("/open/x", "ai-train").line == 5


def test_a_content_signal_outside_any_group_binds_everyone():
    file = RobotsTxt("Content-Signal: ai-train=no\nUser-agent: A\nContent-Signal: search=no")
    assert file.for_agent("A").usage() == {"search": False, "ai-input": None, "ai-train": False}
    assert file.for_agent("B").usage() == {"search": None, "ai-input": None, "ai-train": False}


def test_a_specific_label_outranks_a_general_one():
    usage = rules("Content-Usage: bots=n, search=y;note=1, train-ai=maybe").usage()
    assert usage == {"search": True, "ai-input": False, "ai-train": False}


@pytest.mark.parametrize(
    ("preferences", "search_input_train"),
    [
        ("ai=n", [None, None, False]),
        ("genai=n", [None, None, False]),
        ("ai=y, genai=n", [None, None, False]),
        ("tdm=n", [False, False, False]),
        ("tdm=n, search=y, inference=y, ai=y", [True, True, True]),
        ("tdm=n, genai=y", [False, False, False]),
        ("inference=n", [None, False, None]),
        ("ai-output=n, search=y", [True, False, None]),
    ],
)
def test_the_labels_of_earlier_drafts_count(preferences, search_input_train):
    assert list(rules(f"Content-Usage: {preferences}").usage().values()) == search_input_train


@pytest.mark.parametrize("paths", [("/a/*", "/*/b"), ("/a*", "/a/"), ("/a/b", "/a/%62")])
def test_of_equally_long_usage_paths_the_no_wins_for_each_use(paths):
    said = ["train-ai=y, search=n", "train-ai=n, search=y, ai-use=y"]
    lines = [f"Content-Usage: {path} {each}" for path, each in zip(paths, said, strict=True)]
    for group in (rules(*lines), rules(*reversed(lines))):
        assert group.usage("/a/b") == {"search": False, "ai-input": True, "ai-train": False}
        assert group.explain_use("/a/b", "ai-train").rule == lines[1]


def test_the_adapter_speaks_scrapys_parser_interface():
    parser = RobotsParser.from_crawler(
        None, robots("Disallow: /a", "Crawl-delay: 2", "Sitemap: /s").encode()
    )
    assert not parser.allowed(b"https://a.test/a", b"MyBot/1.0")
    assert (parser.crawl_delay("MyBot"), list(parser.sitemaps())) == (2, ["/s"])
