"""The origin that we judge is the one that Scrapy connects to."""

from urllib.parse import urlsplit

import pytest
from scrapy import Request

from scrapy_robots_ext.formats.urls import normal_host, origin_of


@pytest.mark.parametrize(
    "host",
    [
        "straße.example",
        "STRAßE.example.",
        "Bücher.example",
        "βόλος.example",
        "example.ΒΌΛΟΣ",
        "例え\u3002example\u3002",
        "\uff41.example",
        "💩.example",
        "b%C3%BCcher.example",
        "xn--strae-oqa.example",
    ],
)
def test_a_name_has_one_origin_as_typed_and_as_requested(host):
    url = f"https://user@{host}:8443/a"
    requested = Request(url).url
    origin = origin_of(url)
    assert origin == origin_of(requested)
    assert origin.host == normal_host(host) == urlsplit(requested).hostname.rstrip(".")
    assert Request(f"{origin.url}/robots.txt").url == f"https://{origin.host}:8443/robots.txt"


def test_two_names_that_differ_on_the_wire_do_not_share_rules():
    assert origin_of("http://xn--strae-oqa.example") != origin_of("http://strasse.example")


@pytest.mark.parametrize("host", ["é..example", "é%2Fa", "é" * 300, "\ud800", "fe80::1%25é"])
def test_a_name_that_cannot_be_requested_does_not_raise(host):
    assert normal_host(host)
