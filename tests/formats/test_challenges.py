"""What counts as a bot challenge, and what only looks like one."""

import gzip
import html
import zlib

import pytest
from scrapy.http import Response

from scrapy_robots_ext.fetch.responses import challenge_of

HTML = {"Content-Type": "text/html; charset=utf-8"}
PAGES = [
    ("Akamai", '<meta http-equiv="refresh" content="5; URL=\'/a?b=1&bm-verify=AAQ\'" />'),
    ("Anubis", '<h1>Wait</h1><script id="anubis_challenge" type="application/json">{}</script>'),
    ("Cloudflare", "<script>(function(){window._cf_chl_opt={cvId: '3'};})()</script>"),
    ("DataDome", '<script data-cfasync="false" src="https://ct.captcha-delivery.com/c.js">'),
    ("Fastly", "<head><title>Client Challenge</title></head>"),
    ("Imperva", '<body><iframe id="main-iframe" src="/_Incapsula_Resource?CWUDNSAI=9"></iframe>'),
    ("Imperva", '<script src="/_Incapsula_Resource?SWJIYLWA=5">\r\n</script>\r\n<body>\r\n</body>'),
    ("Sucuri", "<script>var s={},u,c,w=String.fromCharCode,sucuri_cloudproxy_js='',S='';</script>"),
]


def vendor(body, headers=HTML):
    body = body.encode() if isinstance(body, str) else body
    return challenge_of(Response("http://127.0.0.1/", 200, headers, body))


@pytest.mark.parametrize(("name", "markup"), PAGES)
def test_a_challenge_is_known_by_its_markup_but_not_when_a_page_quotes_it(name, markup):
    assert vendor(markup) == name
    assert vendor(gzip.compress(markup.encode()), HTML | {"Content-Encoding": "gzip"}) == name
    assert vendor(zlib.compress(markup.encode()), HTML | {"Content-Encoding": "deflate"}) == name
    assert vendor(f"<pre>{html.escape(markup)}</pre>") is None
    assert vendor(markup, {"Content-Type": "text/markdown"}) is None
    assert vendor(markup + "<p>Some text of a long article.</p>" * 500) is None


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        ({"CF-Mitigated": "challenge"}, "Cloudflare"),
        ({"x-amzn-waf-action": " Captcha"}, "AWS WAF"),
        ({"x-vercel-mitigated": "challenge"}, "Vercel"),
        ({"sg-captcha": "challenge"}, "SiteGround"),
        ({"x-vercel-mitigated": "deny", "Server": "cloudflare"}, None),
    ],
)
def test_a_challenge_is_known_by_its_header(headers, name):
    assert vendor("", headers) == name


@pytest.mark.parametrize(
    "page",
    [
        '<script src="/_Incapsula_Resource?SWJIYLWA=7"></script></head><body><h1>Shop</h1>',
        '<script src="/cdn-cgi/challenge-platform/scripts/jsd/main.js"></script>',
        '<script src="https://js.datadome.co/tags.js"></script>',
        '<form><div class="g-recaptcha"></div></form><p>Just a moment...</p>',
    ],
)
def test_a_page_that_such_a_product_only_watches_is_a_page(page):
    assert vendor(page) is None


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "unheard-of"])
def test_a_body_that_cannot_be_unpacked_is_left_to_scrapy(encoding):
    assert vendor(b"\x1f\x8b\x00\x01 broken" * 3, HTML | {"Content-Encoding": encoding}) is None
