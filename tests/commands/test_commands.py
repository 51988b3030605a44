"""`scrapy robots`, and Scrapy's own commands beside the add-on."""

import json
import shutil
import subprocess
import sys

import pytest

from ..support.content import delay, index, page, robots, urlset
from ..support.crawling import LOOP_SETTINGS, crawl
from ..support.programs import ROOT, SCRAPY, as_options
from ..support.server import Reply

RULES = robots("Disallow: /p0", "Allow: /p1") + "User-agent: ExampleBot\nDisallow: /p1\n"


@pytest.fixture
def scrapy(tmp_path):
    def run(*words, cwd=tmp_path, stdin=""):
        command = [*SCRAPY, *map(str, words), *as_options(LOOP_SETTINGS)]
        done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "example_project", tmp_path / "project")


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_check_prints_each_verdict_and_fetches_no_page(web, scrapy):
    site = web.site(RULES)
    done = scrapy("robots", "check", *site.urls(3))
    assert done.stdout.splitlines() == [
        f"refused  {site.url}/p0  Disallow: /p0 (line 2)",
        f"allowed  {site.url}/p1  Allow: /p1 (line 3)",
        f"allowed  {site.url}/p2  no rule",
    ]
    assert (done.returncode, len(site.hits)) == (1, 1)


def test_check_uses_the_projects_agent_and_none_of_its_outputs(web, scrapy, project):
    with (project / "example" / "settings.py").open("a") as settings:
        settings.write("FEEDS = {'out.json': {'format': 'json'}}\nROBOTSTXT_OBEY = False\n")
    urls = "\ufeff" + "\r\n".join(web.site(RULES).urls(2))
    done = scrapy("robots", "check", "--json", cwd=project, stdin=urls)
    assert [(each["allowed"], each["line"]) for each in json_lines(done)] == [
        (True, None),
        (False, 5),
    ]
    assert not (project / "out.json").exists()


def test_check_reads_robots_txt_with_the_urls_password_and_never_prints_it(web, scrapy):
    site = web.site(lambda hit: RULES if "authorization" in hit.headers else Reply(status=401))
    done = scrapy("robots", "check", site.urls(1)[0].replace("//", "//me:secret@"))
    assert (done.returncode, "secret" in done.stdout + done.stderr) == (1, False)


def test_check_judges_by_a_local_file(scrapy, tmp_path):
    (tmp_path / "robots.txt").write_text(RULES)
    done = scrapy("robots", "check", "--file", "robots.txt", "--agent", "ExampleBot/1", "/p0")
    assert (done.returncode, done.stdout) == (0, "allowed  /p0  no rule\n")


def test_check_exits_2_when_it_cannot_tell(web, scrapy):
    done = scrapy("robots", "check", web.site(Reply(status=503)).url, "nonsense")
    assert done.returncode == 2
    assert ["HTTP 503" in done.stdout, "not an http(s) URL" in done.stdout] == [True, True]


def test_a_bad_setting_is_one_line_and_exit_2(scrapy):
    done = scrapy("robots", "show", "robots.txt", "-s", "ROBOTS_TIMEOUT=soon")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_show_prints_all_that_applies_and_no_control_character(web, scrapy):
    signal = "Content-Signal: ai-train=no, use=reference"
    lines = "Crawl-delay: 10", "Visit-time: 0100-0200", signal, "Sitemap: /s"
    done = scrapy("robots", "show", web.site(robots("Disallow: /\x1b[2J", *lines)).url)
    for expected in (
        "HTTP 200",
        "* (line 1)",
        "/\\x1b[2J",
        "360 pages",
        "01:00-02:00",
        "train: no",
        "use=reference limits",
    ):
        assert expected in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize("wait", [[], ["-s", "ROBOTS_UNREACHABLE_WAIT=1"]])
def test_show_promises_another_try_only_when_it_makes_one(web, scrapy, wait):
    site = web.site(Reply(status=503))
    done = scrapy("robots", "show", site.url, *wait)
    assert (done.returncode, "ROBOTS_UNREACHABLE_WAIT" in done.stderr) == (2, True)
    assert ("tried again" in done.stderr) == bool(wait)
    assert wait or len(site.fetches) == 1


def test_show_does_not_call_a_withheld_file_missing(web, scrapy):
    done = scrapy("robots", "show", web.site(Reply(status=403)).url)
    assert "so its rules cannot be read" in done.stdout


def test_show_puts_one_page_in_the_singular(web, scrapy):
    site = web.site(routes={"/sitemap.xml": urlset("/a")})
    assert " 1 page in" in scrapy("robots", "show", site.url, "--count-sitemaps").stdout
    assert " 1 page an hour" in scrapy("robots", "show", web.site(delay(3600)).url).stdout


def test_show_claims_no_fetch_for_an_overridden_site(web, scrapy):
    site = web.site()
    done = scrapy("robots", "show", site.url, "-s", f'ROBOTS_OVERRIDES={{"{site.host}": ""}}')
    assert "ROBOTS_OVERRIDES" in done.stdout
    assert "HTTP" not in done.stdout
    assert not site.hits


def test_lint_reads_a_local_file_and_never_looks_up_a_missing_one(scrapy, tmp_path):
    (tmp_path / "robots.txt").write_text(robots("Disalow: /a"))
    done = scrapy("robots", "lint", "robots.txt", "--json")
    assert (done.returncode, json_lines(done)[0]["line"]) == (1, 2)
    done = scrapy("robots", "lint", "missing.txt")
    assert (done.returncode, "No such file" in done.stderr) == (2, True)


def test_sitemap_streams_urls_at_the_sites_pace(web, scrapy):
    routes = {
        "/sitemap.xml": index("/1.xml", "/2.xml"),
        "/1.xml": urlset(("/old", "<lastmod>2020-01-01</lastmod>"), "/a"),
        "/2.xml": urlset("/b"),
    }
    site = web.site(delay(0.3), routes)
    done = scrapy("robots", "sitemap", site.url, "--since", "7d")
    assert (done.returncode, done.stdout) == (0, f"{site.url}/a\n{site.url}/b\n")
    assert min(site.gaps) >= 0.3


def test_sitemap_ends_quietly_when_its_reader_leaves(web, tmp_path):
    site = web.site(routes={"/sitemap.xml": urlset(*(f"/{n}" for n in range(50_000)))})
    command, pipe = [*SCRAPY, "robots", "sitemap", site.url], subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout.readline() == f"{site.url}/0\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_report_sums_up_by_host_and_exits_1_on_a_bypass_or_a_missing_end(web, scrapy, tmp_path):
    site, audit = web.site(delay(0.2) + "Disallow: /p0"), tmp_path / "audit.jsonl"
    site.routes["/p1"] = page("/closed", head='<meta name="mybot" content="nofollow">')
    crawl(site.urls(3), ROBOTS_AUDIT_LOG=audit)
    done = scrapy("robots", "report", audit, "--json")
    host = json_lines(done)[0]["hosts"][site.host]
    assert (host["pages"], host["refusals"], host["delay"]) == (2, {"Disallow: /p0": 1}, 0.2)
    assert host["dropped"] == {"nofollow": 1}
    assert (done.returncode, host["smallest_gap"] >= 0.2) == (0, True)
    crawl(site.urls(1), ROBOTS_AUDIT_LOG=audit, ROBOTSTXT_OBEY=False)
    audit.write_text("".join(audit.read_text().splitlines(True)[:-1]))
    done = scrapy("robots", "report", audit)
    assert done.returncode == 1
    assert "1 dropped by nofollow" in done.stdout
    assert [f"Bypass: {site.url}/p0" in done.stdout, "No end" in done.stdout] == [True, True]


def test_fetch_parse_and_shell_get_one_page_and_seed_nothing(web, scrapy, project):
    site = web.site(
        delay(0.1), {"/sitemap.xml": urlset("/seed"), "/a": page(head="<title>A</title>")}
    )
    url = f"{site.url}/a"
    assert "'A'" in scrapy("parse", url, "--spider", "site", "-a", f"url={url}", cwd=project).stdout
    assert "<title>A" in scrapy("fetch", url, cwd=project).stdout
    assert "no rule" in scrapy("shell", url, "-c", "response.meta", cwd=project).stdout
    assert site.paths == ["/a"] * 3


def test_the_demo_shows_the_hidden_page_the_refusals_and_the_gap(project):
    output = subprocess.check_output([sys.executable, project / "demo.py"], text=True)
    assert "/only-in-sitemap.html" in output
    assert output.count("Disallow: ") == 3
    assert output.count("With the add-on  150 pages") == 2
    assert float(output.partition("Smallest gap: ")[2].split()[0]) >= 0.5
