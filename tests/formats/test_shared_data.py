"""The public test sets, where they lie beside the checkout."""

import gzip
import json

import pytest

from scrapy_robots_ext import RobotsTxt
from scrapy_robots_ext.formats.lint import lint


@pytest.mark.parametrize("name", ["spec-cases.jsonl", "pitfalls.jsonl"])
def test_every_case_holds(shared_data, name):
    cases = [json.loads(line) for line in (shared_data / name).read_bytes().splitlines()]
    assert cases
    for case in cases:
        body = case["robotstxt"].encode("utf-8", "surrogateescape")
        rules = RobotsTxt(body).for_agent(case["agent"])
        assert rules.allows(case["url"]) == case["allowed"], case
        if "crawl_delay" in case:
            assert rules.crawl_delay == case["crawl_delay"], case


def test_every_corpus_verdict_holds(shared_data, corpus):
    checked = 0
    with gzip.open(shared_data / "corpus-answers.jsonl.gz") as lines:
        for case in map(json.loads, lines):
            rules = RobotsTxt(corpus[case["file"]]).for_agent(case["agent"])
            assert {path: rules.allows(path) for path in case["allowed"]} == case["allowed"]
            checked += len(case["allowed"])
    assert checked > 40_000


def test_every_corpus_file_parses_and_lints(corpus):
    for body in corpus.values():
        file = RobotsTxt(body)
        assert file.for_agent("MyBot").allows("/robots.txt")
        assert all(1 <= each.line <= len(body.splitlines()) for each in lint(body))
