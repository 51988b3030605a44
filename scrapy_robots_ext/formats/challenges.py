"""Recognises a bot challenge, which can come with any status, and names whose it is.

A false match would cost a page. So a marker must be markup that only the challenge has, not words
that an article could quote, nor a script that the same product adds to every page.
"""

import re
from collections.abc import Iterable

# A challenge is a small page. Larger ones are not searched.
MAX_CHALLENGE_SIZE = 16 * 1024

_HEADERS = {
    b"cf-mitigated": "Cloudflare",
    b"x-amzn-waf-action": "AWS WAF",
    b"x-vercel-mitigated": "Vercel",
    b"sg-captcha": "SiteGround",
}
_HEADER_VALUES = (b"challenge", b"captcha")

# Each follows a "<".
_MARKERS = {
    "Akamai": rb"meta http-equiv=.refresh[^<>]+[?&;]bm-verify=",
    "Anubis": rb"script id=.anubis_challenge",
    "Cloudflare": rb"script[^<>]*+>\s*+\(function\(\)\s*+\{\s*+window\._cf_chl_opt",
    "DataDome": rb"script[^<>]+src=.https://ct\.captcha-delivery\.com/",
    "Fastly": rb"title>Client Challenge</title>",
    "Imperva": rb"iframe[^<>]+src=./_Incapsula_Resource\?"
    rb"|script src=./_Incapsula_Resource\?[^<>]*+>\s*+</script>\s*+(?:</head>)?+\s*+<body>\s*+</",
    "Sucuri": rb"script>var s=[^<>]{0,100},sucuri_cloudproxy_js=",
}
_VENDORS = list(_MARKERS)
_find_marker = re.compile(
    b"<(?:%s)" % b"|".join(b"(%s)" % each for each in _MARKERS.values())
).search


def challenge_in_headers(headers: Iterable[tuple[bytes, list[bytes]]]) -> str | None:
    for name, values in headers:
        vendor = _HEADERS.get(name.lower())
        if vendor and any(value.strip().lower() in _HEADER_VALUES for value in values):
            return vendor
    return None


def challenge_in_page(html: bytes) -> str | None:
    found = _find_marker(html) if len(html) <= MAX_CHALLENGE_SIZE else None
    return _VENDORS[found.lastindex - 1] if found and found.lastindex else None
