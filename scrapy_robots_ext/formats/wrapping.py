"""Takes a text file out of the HTML in which a browser or a scraping API shows it."""

import html
import re

_before_text = re.compile(
    rb"""
    (?: \s*+ (?:
        <!--.{0,500}?--> | <[!?][^<>]*+> | <(?:html|body|head/)(?:\s[^<>]*+)?>
        | <head[\s>] (?:[^<]*+<(?!/head>)){0,30}+ [^<]*+ </head>
    )){0,20}+
    (?: \s*+ <pre(?:\s[^<>]*+)?>
        # A browser leaves the <pre> out when the server calls the file HTML.
        | (?<=<body>) (?:<p>)?+ (?=\s*+[^<\s])
    )
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
).match
_AFTER_TEXT = re.compile(rb"</(?:pre|p|body|html)>(?:\s*+<[^<>]*+>)*+", re.IGNORECASE)
# Without its semicolon, `&copy=1` is a query that nobody escaped.
_MARKUP = re.compile(rb"&#?\w{1,32};|<br ?/?>", re.IGNORECASE)


def unwrapped(body: bytes) -> bytes:
    """Return the text of a wrapped UTF-8 file, and any other body as it is."""
    before = _before_text(body)
    if not before:
        return body
    text, *rest = _AFTER_TEXT.split(body[before.end() :], maxsplit=1)
    # Rules may follow a server's own warning in a <pre>.
    return b"\n".join([_MARKUP.sub(_plain, text), *filter(bytes.strip, rest)])


def _plain(found: re.Match[bytes]) -> bytes:
    return b"\n" if found[0].startswith(b"<") else html.unescape(found[0].decode()).encode()
