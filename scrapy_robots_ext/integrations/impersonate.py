"""Which of scrapy-impersonate's options our own requests share with a page.

Those that say how to connect are copied. The others hold the page's own query, body or secrets.
"""

import re
from typing import Any

from ..fetch.route import HandlerOptions

_CONNECTION_ARGUMENTS = {
    *("impersonate", "ja3", "akamai", "perk", "extra_fp", "default_headers", "http_version"),
    *("proxy", "proxies", "proxy_auth", "proxy_verify", "interface", "dns", "doh_url"),
    *("verify", "cert"),
}
_is_connection_option = re.compile(
    r"(PRE_|NO|HTTP)?PROXY\w*|(SSL|TLS|DNS_|DOH_|HTTP[23]_)\w*|CAINFO|CAPATH|ECH|KEYPASSWD"
    r"|HTTP_VERSION|HTTPHEADER_ORDER|(IP)?RESOLVE|CONNECT_TO|INTERFACE",
    re.IGNORECASE,
).fullmatch
_is_certificate = re.compile(r"cert|(SSLCERT|SSLKEY|TLSAUTH)\w*|KEYPASSWD", re.IGNORECASE).fullmatch


class ImpersonateOptions(HandlerOptions):
    """The options that scrapy-impersonate passes to curl."""

    def route_meta(self, meta: dict[str, Any]) -> dict[str, Any]:
        arguments = meta.get("impersonate_args") or {}
        # An option is given as a member of `CurlOpt`, or by its name.
        options = {
            str(getattr(option, "name", option)): value
            for option, value in (meta.get("impersonate_curl_options") or {}).items()
        }
        shared = {
            "impersonate": meta.get("impersonate"),
            "impersonate_args": {k: v for k, v in arguments.items() if k in _CONNECTION_ARGUMENTS},
            "impersonate_curl_options": {
                k: v for k, v in options.items() if _is_connection_option(k)
            },
        }
        return {key: value for key, value in shared.items() if value}

    def login(self, meta: dict[str, Any]) -> tuple[str, str] | None:
        """Return the user and password that curl is to send."""
        auth = (meta.get("impersonate_args") or {}).get("auth")
        return (auth[0], auth[1]) if auth else None

    def remove_secrets(self, meta: dict[str, Any]) -> None:
        """A client certificate is for the user's own site alone."""
        for key in meta.keys() & {"impersonate_args", "impersonate_curl_options"}:
            meta[key] = {k: v for k, v in meta[key].items() if not _is_certificate(str(k))}
