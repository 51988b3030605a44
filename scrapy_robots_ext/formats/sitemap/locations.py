"""Resolves the URLs that sitemaps and `Sitemap` lines list."""

import re

from ..urls import normal_host, origin_of, resolve

# Every link repeats its base, so a longer one could fill the memory from a small file.
_MAX_BASE = 2048
_MAX_HOST = 253
_leading_host = re.compile(r"([\w-]++(?:\.[\w-]++)*+)(?::[0-9]++)?(?![^/?#])").match


def resolve_listed(base: str, reference: str) -> str | None:
    """Return the absolute URL, or None. `www.a.example/page` is a URL that lacks its scheme."""
    if reference.startswith(("https://", "http://")):
        return reference
    if names_host(base, reference):
        return f"{'http' if base.lower().startswith('http:') else 'https'}://{reference}"
    return resolve(base, reference) if reference else None


def names_host(base: str, reference: str) -> bool:
    """Tell whether the reference starts with a `www.` host, or with a host of the base's site."""
    found = _leading_host(reference)
    if not found or len(found[1]) > _MAX_HOST:
        return False
    host = normal_host(found[1])
    if host.startswith("www.") and host.count(".") > 1:
        return True
    origin = origin_of(base)
    site = f".{origin.host.removeprefix('www.')}" if origin else "/"
    return f".{host}".endswith(site) or ("." in host and site.endswith(f".{host}"))


def rebased(base: str, reference: str) -> str:
    """Return the base that `<base href>` or `xml:base` sets."""
    url = resolve_listed(base, reference)
    return url if url and len(url) <= _MAX_BASE else base
