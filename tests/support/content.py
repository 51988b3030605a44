"""Builds the files that the test sites serve."""

import time

NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"


def robots(*lines):
    return "\n".join(["User-agent: *", *lines, ""])


def delay(seconds):
    return robots(f"Crawl-delay: {seconds}")


def closed_hours():
    """A Visit-time line that opens in about five hours."""
    hour = time.gmtime().tm_hour
    return f"Visit-time: {(hour + 5) % 24:02}00-{(hour + 6) % 24:02}00"


def _listing(root, tag, entries):
    """An entry is a URL, or a URL and the XML that follows its `loc`."""
    pairs = ((entry, "") if isinstance(entry, str) else entry for entry in entries)
    body = "".join(f"<{tag}><loc>{url}</loc>{more}</{tag}>\n" for url, more in pairs)
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<{root} xmlns="{NAMESPACE}">\n{body}</{root}>\n'
    )


def urlset(*entries):
    return _listing("urlset", "url", entries)


def index(*entries):
    return _listing("sitemapindex", "sitemap", entries)


def page(*links, head=""):
    anchors = "".join(link if link[0] == "<" else f'<a href="{link}">link</a>' for link in links)
    return f"<html><head>{head}</head><body>{anchors}</body></html>"
