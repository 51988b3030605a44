"""What a script or a person sees of a crawl that failed."""

import json
import os
import re

import pytest

from scrapy_robots_ext.compat.versions import AS_ERROR

from ..support.crawling import LOOP_SETTINGS
from ..support.programs import ROOT, SCRAPY, as_options, free_port
from ..support.server import Reply


@pytest.mark.skipif(not AS_ERROR, reason="this Scrapy cannot mark a crawl as failed")
def test_a_crawl_that_left_pages_behind_exits_with_1(web, job):
    down, up = web.site(Reply(status=503)), web.site()
    jobs = [job(site.urls(1), ROBOTS_UNREACHABLE_WAIT=0) for site in (down, up)]
    assert ["(robots_deferred)" in each.output() for each in jobs] == [True, False]
    assert [each.returncode for each in jobs] == [1, 0]


@pytest.mark.skipif(not AS_ERROR, reason="this Scrapy cannot mark a crawl as failed")
def test_a_crawl_that_cannot_be_protected_exits_with_1(web, job, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    changed = "tests.downloader.test_admission.NotCallingTheMethod"
    process = job(web.site().urls(3), DOWNLOADER=changed)
    assert ("(robots_unprotected)" in process.output(), process.returncode) == (True, 1)


@pytest.mark.parametrize(
    "words", [["fetch"], ["parse", "--spider", "pages", "-a", "urls="], ["shell", "-c", "1"]]
)
def test_a_command_for_one_page_does_not_wait_for_a_dead_site(start, tmp_path, words):
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = project\n")
    (tmp_path / "pages.py").write_text((ROOT / "tests/support/spider.py").read_text())
    (tmp_path / "project.py").write_text(
        "SPIDER_MODULES = ['pages']\nROBOTS_UNREACHABLE_WAIT = 900"
    )
    addons = {"ADDONS": json.dumps({"scrapy_robots_ext.Addon": 100})}
    quiet = {"TELNETCONSOLE_ENABLED": 0, "REMOTE_CONTROL_ENABLED": 0}
    url = f"http://127.0.0.1:{free_port()}/"
    process = start([*SCRAPY, *words, url, *as_options(addons | quiet | LOOP_SETTINGS)])
    assert re.search("ERROR: .*robots.txt is unreachable", process.output())
    assert process.returncode == (words[0] == "shell")
