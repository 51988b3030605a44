"""The page for a site's owner, as a real browser shows it."""

import random
import re
from collections import Counter
from itertools import pairwise

import pytest

from scrapy_robots_ext.audit.report.chart import MAX_BARS, Timeline
from scrapy_robots_ext.audit.report.urls import as_people_write, without_values
from scrapy_robots_ext.audit.report.words import duration

from ..support.programs import ROOT
from .chromium import CHROMIUM, Chromium
from .logs import NOON, SHOP, Job, a_bad_tuesday

TUESDAY = "--host", "shop.example", "--since", "2026-03-03", "--until", "2026-03-04"
MARKUP = "</pre></title><script>alert(1)</script><img/src=x>\"'{{7*7}}"
# What reaches past the right edge, or lies left of the left one.
OUTSIDE = """[...document.body.querySelectorAll("*")].filter(each => {
    const box = each.getBoundingClientRect();
    return box.left < 0 || box.right > document.documentElement.clientWidth;
}).map(each => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    browser = Chromium(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def page(judge, tmp_path):
    def page(*jobs, options=TUESDAY):
        judge(*jobs, options=[*options, "--html", tmp_path / "reply.html"])
        return tmp_path / "reply.html"

    return page


def words_of(path):
    return " ".join(re.sub("<style>.*</style>|<[^>]+>", "", path.read_text(), flags=re.S).split())


def texts(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll('{selector}')].map(x => x.innerText)")


def test_the_page_answers_a_complaint_on_any_screen_and_on_paper(page, browser):
    path = page(*a_bad_tuesday())
    for width, media in ((1200, "screen"), (320, "screen"), (660, "print")):
        assert browser.open(path, width, media) == [path.as_uri()]
        assert browser.evaluate(OUTSIDE) == []
    assert texts(browser, ".finding") == [
        "Our crawler MyBot made 3,562 requests to shop.example on Tuesday 3 March 2026, "
        "3 of them for robots.txt, and 760 came sooner than the site allows. As the site limited "
        "us, the crawler settled on a limit of about one request every 10 seconds."
    ]
    (text,) = texts(browser, "body")
    for expected in (
        "MyBot/1.0 (+https://bot.example)",
        "23 requests in 1 minute. The site's pace is one request every 5 seconds, which allows 12.",
        "Found changed on 3 March 2026 at 13:50:50",
        "Disallow: /cart\t212",
        "(code 429) to 1 request",
        "asked for a pause of 20 minutes. We sent nothing for 20 minutes.",
    ):
        assert expected in text
    tops = "[...document.querySelectorAll('.chart .%s')].map(x => x.getBoundingClientRect().top)"
    allowed = browser.evaluate(tops % "allowed")[0]
    assert sum(top < allowed - 2 for top in browser.evaluate(tops % "requests")) == 8
    assert browser.pdf().count(b"/Type /Page\n") in (2, 3, 4)


def test_without_a_host_it_opens_with_the_sites_worst_first(page, browser):
    doubtful = Job("c").sent(0, origin="https://z.example", basis="bypass")
    browser.open(page(*a_bad_tuesday(), doubtful, options=()), 320)
    assert texts(browser, ".sites tbody th") == ["shop.example", "z.example", "news.example"]
    assert texts(browser, ".label") == ["Rules broken", "Not proven", "Rules kept"]
    assert browser.evaluate(OUTSIDE) == []


def test_text_from_sites_stays_text_and_keeps_within_the_page(page, browser):
    origin, path = f"https://{'a' * 60}.{'b' * 60}.example", f"/{MARKUP}"
    job = Job().robots(
        f"Disallow: {path}", f"Disallow: /\x1b\u202e\udcff{'w' * 9000}", origin=origin
    )
    job.sent(0, path, origin.replace("//", "//me:secret@"), user_agent=MARKUP, token=MARKUP)
    job.sent(1, path, origin.replace("//", "//me:secret@"), sha256=job.hashes[origin])
    job.add("refused", 1, url=origin, reason="rule", rule=f"Disallow: {path}")
    for options in (("--host", origin), ()):
        file = page(job, options=options)
        assert browser.open(file, 320) == [file.as_uri()]
        assert (texts(browser, "script, img"), browser.evaluate(OUTSIDE)) == ([], [])
        (text,) = texts(browser, "body")
        assert text.count(MARKUP) >= 5
        assert (r"/\x1b\u202e\udcff" in text, "secret" in file.read_text()) == (True, False)


def test_with_a_host_nothing_about_another_site_is_in_the_file(page, folder):
    other = "https://rival.example"
    job = Job("rival-run", spider="rival", ROBOTS_OVERRIDES={"rival.example": ""})
    job.robots("Disallow: /rival", origin=other).sent(0, "/rival", other, user_agent="rival/1")
    job.robots("Disallow: /x", f"Sitemap: {other}/map", url=other).sent(1, "/x")
    job.add("robots", 2, origin=SHOP, outcome="unreachable", error="proxy rival.example refused")
    job.add("refused", 2, url=other, reason="rule", rule="Disallow: /rival")
    job.write(folder, ends=False)
    (folder / "rival.jsonl").write_text("{")
    html = page().read_text()
    assert ("rival" in html, "No end" in html, "Unreadable records" in html) == (False, True, True)


@pytest.mark.parametrize(
    ("job", "sentence"),
    [
        (Job().robots().every(1, 2), "and every one kept to the site's rules."),
        (Job().robots("Disallow: /").sent(0), "and 1 asked for a page that the site forbids."),
        (
            Job().robots().add("refused", 0, url=f"{SHOP}/x", reason="rule", reached=True),
            "and 1 asked for a page that the site forbids.",
        ),
        (Job().robots(text=None).sent(0), "but our records cannot fully prove it."),
        (
            Job().robots(),
            "Our records show no request by our crawler MyBot to shop.example on Tuesday",
        ),
        (Job(at=-99_999).robots(at=-99_998), "hold nothing at all from that time."),
        (Job().robots(outcome="no file", sha256=None).sent(0), "The site had no such file"),
        (
            Job().robots("Request-rate: 1/1m 0800-1800").sent(0),
            "one request every minute from 08:00 to 18:00",
        ),
    ],
    ids=range(8),
)
def test_each_finding_has_its_sentence(page, job, sentence):
    assert sentence in words_of(page(job))


def test_a_file_that_changes_only_in_its_comments_is_no_change(page):
    job = Job()
    for number in range(3):
        job.robots(f"# made at {number}", "Disallow: /x", at=number * 10).sent(number * 10 + 1)
    assert "changed" not in words_of(page(job))


@pytest.mark.parametrize("seed", range(20))
def test_the_bars_are_few_and_each_shows_its_busiest_stretch(seed):
    chance, timeline, times = random.Random(seed), Timeline(), [NOON + seed * 7.3]
    for _ in range(500):
        times.append(times[-1] + chance.choice([0.01, 0.1, 0.02 * 2**seed * chance.random()]))
    for time in times:
        timeline.add(time, 0.0)
    bars = timeline.bars(min_unit=seed)
    expected = Counter()
    for start, count in Counter(time - time % timeline.unit for time in times).items():
        bar = start - start % timeline.width
        expected[bar] = max(expected[bar], count)
    assert {start: bar.requests for start, bar in bars.items()} == expected
    assert len(bars) <= MAX_BARS + 1


def test_the_manuals_command_prints_what_the_manual_shows(report, folder, monkeypatch):
    manual = (ROOT / "docs" / "complaints.md").read_text(encoding="utf-8")
    command, last_line = re.findall(r"```(?:sh|text)\n(.*\n)```", manual)
    for job in a_bad_tuesday():
        job.write(folder)
    monkeypatch.chdir(folder.parent)
    assert report(*command.split()[3:]).text.endswith(last_line)
    assert "760 came sooner" in words_of(folder.parent / "reply.html")


@pytest.mark.parametrize(
    ("path", "rule", "shown"),
    [
        ("/a?api_key=S&page=2#S", "Disallow: /a", "/a?api_key=…&page=…"),
        ("/a;jsessionid=S/b;S?x=S", None, "/a;jsessionid=…/b;…?x=…"),
        ("/a?S", None, "/a?…"),
        ("/a?c2VjcmV0==&k=a=S;S", None, "/a?…&k=…;…"),
        ("/a&token=S/S", None, "/a&token=…"),
        ("/a/token=S/S", None, "/a/token=…"),
        ("/go/https%3A%2F%2Fx%3Fkey%3DS", None, "/go/…"),
        ("/(S(abc))/a", None, "/…/a"),
        ("/a?key=S&sort=price", "Disallow: /*?*sort=price", "/a?key=…&sort=price"),
        ("/a?key=pk_S", "Disallow: /a?key=pk_", "/a?key=pk_…"),
        ("/a?print&next=/a/S", "Disallow: /a?print", "/a?print&next=…"),
        ("/a?f=S.pdf", "Disallow: /*.pdf$", "/a?f=….pdf"),
    ],
)
def test_a_url_shows_only_the_values_that_the_rule_quotes(path, rule, shown):
    assert without_values(SHOP + path, rule) == SHOP + shown


@pytest.mark.parametrize("seed", range(5))
def test_no_value_survives_in_a_random_url(seed):
    chance = random.Random(seed)
    pieces = "/p", "?a=@", "&b=@", ";c=@", ";@", "#@", "?@", "%3Fd%3D@", "%3Be=@", "&f[]=@@", "/g=@"
    for _ in range(500):
        url = SHOP + "/" + "".join(chance.choices(pieces, k=4)).replace("@", "s3cr3t!")
        assert "s3cr3t" not in without_values(url, "Disallow: /*?a="), url


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0.035, "35 milliseconds"),
        (0.5, "0.5 seconds"),
        (1, "1 second"),
        (59.8, "1 minute"),
        (90, "1 minute 30 seconds"),
        (7199, "2 hours"),
        (9000, "2 hours 30 minutes"),
        (90_000, "1 day 1 hour"),
    ],
)
def test_durations_are_as_people_say_them(seconds, words):
    assert duration(seconds) == words


def test_international_names_are_as_people_write_them(page):
    origin = "https://xn--bcher-kva.example"
    job = Job().robots("Disallow: /", origin=origin).sent(0, "/caf%C3%A9%20", origin)
    for options in ((), ("--host", "bücher.example")):
        words = words_of(page(job, options=options))
        assert ("xn--" in words, "https://bücher.example/café%20" in words) == (False, True)
    assert as_people_write("xn--9.example/%FF") == "xn--9.example/%FF"


def test_pauses_are_shown_as_they_were_kept_and_each_is_one_row(page):
    def pause(at, seconds, cause):
        job.add("pause", at, url=SHOP, seconds=seconds, cause=cause)

    job = Job().robots().sent(0)
    for at in (0.1, 0.2, 0.3):
        pause(at, 10, "retry_after")
    pause(20.1, 5, "probe")
    pause(30.1, 5, "probe")
    pause(40.1, 60, "retry_after")
    pause(200.1, 7200, "retry_after")
    job.sent(20).every(0.1, 30, at=20.2).sent(30).sent(33.1).sent(40).sent(50.1).sent(200)
    rows = re.findall(
        r"12:\d\d:\d\d ?((?:The site asked|A pause).*?\..*?\.) ",
        words_of(page(job)).replace("10.2", "10,2"),
    )
    assert rows == [
        "The site asked for a pause of 10 seconds. We sent nothing for 10,2 seconds.",
        "A pause of our own, which the site had not asked for. We sent nothing for 3 seconds.",
        "The site asked for a pause of 1 minute. We sent the next request after 10 seconds.",
        "The site asked for a pause of 2 hours. This report holds no later request.",
    ]


@pytest.mark.parametrize("seed", range(16))
def test_the_chart_never_contradicts_the_finding(page, seed):
    chance = random.Random(seed)
    gap, burst = chance.choice([0.5, 2, 10, 100]), chance.choice([0, 2, 9])
    jobs = [Job(run).robots(f"Crawl-delay: {gap}") for run in "ab"]
    for number in range(steady := chance.choice([1, 40])):
        # Early by less than two jobs' clocks may differ.
        jobs[number % 2].sent(number * gap * 0.92)
    jobs[0].every(0.004, burst, at=(steady + 9) * gap + chance.random())
    path = page(*jobs)
    chart, words = (
        path.read_text().partition('<svg class="chart"')[2].partition("</svg>")[0],
        words_of(path),
    )
    lines = re.findall(r'class="allowed" x1="(.*?)%" x2="(.*?)%" y1="(.*?)"', chart)
    bars = re.findall(r'class="requests" x="(.*?)%".*? y="(.*?)".*\n(<rect class="faults")?', chart)
    for left, top, is_red in bars:
        for start, end, level in lines:
            if float(start) <= float(left) < float(end):
                assert (float(top) < float(level)) == bool(is_red)
    assert ("came too early" in words) == ("came sooner" in words) == bool(burst)
    if found := re.search(r"is (\d+) requests? in .*which allows (\d+)", words):
        assert (int(found[1]) > int(found[2])) == bool(burst)


@pytest.mark.parametrize("group", ["shops", "alice.shops.example"])
def test_another_host_of_the_group_is_never_named(page, group):
    alice, bob = "https://alice.shops.example", "https://bob.shops.example"
    job = Job(ROBOTS_PACE_GROUPS={group: ["*.shops.example"]}).robots(origin=alice)
    job.robots("Crawl-delay: 5", origin=bob).sent(0, "/", bob, took=0.1, status=429)
    job.add("limit", 0.2, url=bob, rate=1, source="learnt").sent(1, "/", alice)
    words = words_of(page(job, options=("--host", alice)))
    assert "after our request to another site of its group; our pace for a group" in words
    assert not re.search("bob|429|site allows|site's pace|a limit of", words)


@pytest.mark.parametrize(("origin", "is_left_out"), [(SHOP, True), ("https://b.example", False)])
def test_the_title_and_the_finding_say_when_other_crawlers_are_left_out(page, origin, is_left_out):
    jobs = Job().robots().sent(0), Job("b", token="Other").sent(0, origin=origin)
    words = words_of(page(*jobs, options=(*TUESDAY, "--agent", "MyBot")))
    assert words.startswith("Visits by our crawler MyBot to shop.example")
    assert words.count("our other crawlers are left out") == 3 * is_left_out


def test_an_owner_is_never_told_to_write_rules_for_a_browser(page):
    job = Job(token="Mozilla").robots().sent(0, user_agent="Mozilla/5.0 Firefox/130.0")
    words = words_of(page(job))
    assert ("User-agent: Mozilla" in words, "User-agent: * Crawl-delay" in words) == (False, True)


def test_what_a_browser_loaded_is_said_to_be_unknown(page):
    words = words_of(page(Job().robots().sent(0, indirect=True)))
    assert ("made at least 1 request" in words, "through a browser" in words) == (True, True)


def test_with_many_sites_the_page_says_when_and_where_to_look(page):
    job = Job()
    for number in range(23):
        job.robots(origin=(origin := f"https://s{number}.example")).sent(number, origin=origin)
    path = page(job, options=())
    html = path.read_text()
    assert (html.count('href="#sites"'), html.count('id="sites"')) == (20, 1)
    assert html.count("For details, use --host") == 3
    assert "23 requests on 3 March 2026, between 12:00:00 and 12:00:22." in words_of(path)


def test_time_labels_do_not_overlap_on_a_phone(page, browser):
    boxes = """[...document.querySelectorAll(".chart .when")].map(x => x.getBoundingClientRect())
        .filter(box => box.width).map(box => [box.left, box.right])"""
    for seconds in (0.1, 13, 22, 47, 72, 145, 290, 3000, 17_000, 400_000, 40_000_000):
        job = Job().robots().every(seconds / 40, 41)
        browser.open(page(job, options=("--host", "shop.example")), 320)
        labels = browser.evaluate(boxes)
        assert labels
        assert all(before[1] + 2 < after[0] for before, after in pairwise(labels)), seconds
        assert browser.evaluate(OUTSIDE) == []


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        ({0: 9, 3: 8, 38: 6}, "a limit of about 8 requests a second."),
        ({0: 8, 30: None}, "a limit of about 8 requests a second for a time."),
        ({0: 8, 5: None}, None),
        ({0: 8, 15: None, 35: 2}, "a limit of about 2 requests a second."),
    ],
)
def test_the_summary_has_the_limit_that_held_for_the_most_requests(page, rates, words):
    job = Job().robots().every(1, 40)
    for at, rate in rates.items():
        job.add("limit", at + 0.5, url=SHOP, rate=rate, source="learnt")
    assert re.findall(r"settled on (.*?\.)", words_of(page(job))) == [words] * bool(words)
