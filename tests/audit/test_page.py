"""The page for a site's owner, as a real browser shows it."""

import random
import re
from collections import Counter

import pytest

from scrapy_robots_ext.audit.report.chart import MAX_BARS, Timeline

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
        "Our crawler made 3,559 requests to shop.example on Tuesday 3 March 2026, "
        "and 760 came sooner than the site allows."
    ]
    (text,) = texts(browser, "body")
    for expected in (
        "MyBot/1.0 (+https://bot.example)",
        "23 requests in 1 minute. The site's pace, one request every 5 seconds, allows 12.",
        "Found changed on 3 March 2026, 13:50:50",
        "Disallow: /cart\t212",
        "(code 429) to 1 request",
        "a pause of 20 minutes",
        "a limit of one request every 10 seconds",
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
        (Job().robots(), "Our records show no request for a page of shop.example on Tuesday"),
        (Job(at=-99_999).robots(at=-99_998), "hold nothing at all from that time."),
        (Job().robots(outcome="no file", sha256=None).sent(0), "The site had no such file"),
        (Job().robots("Request-rate: 1/1m 0800-1800").sent(0), "one request every 1 minute in"),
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
        timeline.add(time, 0.0, False)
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
