"""Writes a link's request down so that a later run can make it again."""

import json
import re

from scrapy import Request, Spider
from w3lib.url import safe_url_string

from ..compat.requests import has_headers
from ..sitemaps.signatures import RequestSignatures

# Meta that says how to fetch. Any other may be data from the linking page, or a secret.
_is_switch = re.compile(
    r"rule|rule_name|dont_\w+|handle_httpstatus_\w+|download_timeout|playwright|impersonate"
).fullmatch
_is_safe_already = re.compile(
    r"https?://[a-z0-9.:-]+/[\w./~%?=&+,;:@-]*(?<!\?)", re.ASCII
).fullmatch
_KEPT = ("priority", "dont_filter", "callback", "errback")


def page_key(url: str) -> str:
    """Return the URL as a request for it has it, without the fragment."""
    if _is_safe_already(url):
        return url
    try:
        url = safe_url_string(url).partition("#")[0]
    except ValueError:
        return url.encode(errors="replace").decode()
    return url if url.count("/") > 2 else f"{url}/"


class Recipes:
    def __init__(self, spider: Spider) -> None:
        self._signatures = RequestSignatures(spider)

    def way(self, request: Request) -> str:
        """Return a name that is equal for requests that are the same but for their URL."""
        return self._signatures.signature(request, b"")[:16]

    def write(self, request: Request) -> str | None:
        """Return None for a request that holds more than its URL, callbacks and switches."""
        meta = self._signatures.chosen_meta(request)
        has_data = request.cb_kwargs or request.body or request.cookies or request.method != "GET"
        if has_data or type(request) is not Request or not all(map(_is_switch, meta)):
            return None
        if has_headers(request) and request.headers.keys() - {b"Referer"}:
            return None
        if (values := self._signatures.to_dict(request)) is None:
            return None
        try:
            return json.dumps({key: values[key] for key in _KEPT if values[key]} | {"meta": meta})
        except TypeError:
            return None

    def follow(self, url: str, recipe: str) -> Request | None:
        """Return None when the spider no longer has the callback."""
        values = json.loads(recipe)
        if "rule" in values["meta"]:
            values["meta"]["link_text"] = ""
        return self._signatures.from_dict(values | {"url": url})
