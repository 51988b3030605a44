"""What `scrapy robots lint` finds."""

import pytest

from scrapy_robots_ext.formats.lint import lint

from ..support.content import robots


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            robots("Disallow: /a # note", "Allow:", "Crawl-delay: .5", "Sitemap: https://a.test/s"),
            [],
        ),
        ("License: https://a.test/license.xml\n" + robots("license: https://a.test/2.xml"), []),
        (robots("Content-Signal: search=yes,use=reference", "Content-Signal: /a Use = full"), []),
        (robots("Content-Signal: use=sometimes"), [(2, "unreadable-usage")]),
        (robots("Dissallow: /a"), [(2, "misspelt-field")]),
        (robots("Disallow /a"), [(2, "missing-colon")]),
        (robots("Noindex: /a"), [(2, "unknown-field")]),
        ("Disallow: /a\n" + robots(), [(1, "outside-group")]),
        ("Crawl-delay: 5\n" + robots(), [(1, "outside-group")]),
        ("User-agent: Alpha, MyBot", [(1, "agent-list")]),
        (
            "User-agent: Mozilla/5.0 (KHTML, like Gecko; compatible; MyBot/2.1)",
            [(1, "agent-string")],
        ),
        ("User-agent: MyBot/2.1 (a, b)\nUser-agent: Offline Explorer", []),
        ("<html><body><pre>User-agent: *\nDisallow: a</pre>", [(1, "html"), (2, "never-matches")]),
        (robots("Disallow: https://a.test/a"), [(2, "never-matches")]),
        (
            robots("Crawl-delay: soon", "Visit-time: 9-5"),
            [(2, "unreadable-pace"), (3, "unreadable-pace")],
        ),
        (robots("Disallow\uff1a/a"), [(2, "full-width")]),
        (robots("Crawl-delay: 5", "User-agent: Bad", "Disallow: /"), [(2, "swallowed-group")]),
        (robots("Sitemap: /s"), [(2, "relative-sitemap")]),
        (robots("Content-Signal: training=never"), [(2, "unreadable-usage")]),
        ("\n<!DOCTYPE html>\n<p>Not found</p>", [(2, "html")]),
    ],
)
def test_each_finding_names_its_line(body, expected):
    assert [(each.line, each.code) for each in lint(body)] == expected
