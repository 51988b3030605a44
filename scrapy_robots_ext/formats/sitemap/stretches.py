"""Turns the layout between one entry's start tag and the next into plans, and remembers them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from .feeds import FeedPlan
from .layout import Element, Layout, Names
from .protocol import Plan, PlanWithMedia, plans
from .record import Record, leaves_of
from .repair import VALUE

_SITEMAP = Names(("urlset", "sitemapindex"), ("url", "sitemap"), "loc")
FORMS = {
    "urlset": _SITEMAP,
    "sitemapindex": _SITEMAP,
    "rss": Names(("rss",), ("item",)),
    "RDF": Names(("RDF",), ("item",)),
    "feed": Names(("feed",), ("entry",)),
}
# In characters of layout, for all readers of one form together.
_KEPT, _LONGEST_KEPT = 256 * 1024, 8 * 1024
_MANY_MEDIA = 3
_NO_URL = Plan([], is_sitemap=False, own_url=Element())
_MEDIA_START = re.compile(r"<(?:[\w.-]++:)?(image|video)>")

# A plan for each of an entry's URLs, where its values are, and whether one of its tags is wrong.
_Entry = tuple[Sequence[Plan | PlanWithMedia | FeedPlan], range, bool]


@dataclass(slots=True)
class Stretch:
    entries: list[_Entry]
    size: int
    has_remains: bool = False
    root: Element | None = None
    ends_file: bool = False


def read_stretch(form: str, text: str, is_last: bool = False) -> Stretch:
    layout = Layout(text, FORMS[form])
    items = layout.items
    if is_last and layout.ends_inside_entry:
        items[-1] = items[-1]._replace(element=None)
    entries: list[_Entry] = []
    for element, span, is_damaged in items:
        if element is None:
            entries.append(([_NO_URL], span, True))
        elif FORMS[form] is _SITEMAP:
            entries.append((plans(element, is_damaged, form == "sitemapindex"), span, is_damaged))
        else:
            entries.append(([FeedPlan(element)], span, is_damaged))
    return Stretch(entries, layout.size, layout.has_remains, layout.root, layout.ends_file)


class _Stretches(dict[str, Stretch]):
    """The stretch for each layout that follows a `<`."""

    def __init__(self, form: str) -> None:
        self._form = form
        self._length = 0

    def __missing__(self, layout: str) -> Stretch:
        stretch = self._from_parts(layout) or read_stretch(self._form, f"<{layout}")
        if len(layout) < _LONGEST_KEPT:
            self._length += len(layout)
            if self._length > _KEPT:
                self.clear()
                self._length = len(layout)
            self[layout] = stretch
        return stretch

    def _from_parts(self, layout: str) -> Stretch | None:
        """Read an entry as one with only its last image or video, and the others by themselves.

        Ten images that may each have a caption make a thousand layouts, from just two parts.
        """
        start_tag = _MEDIA_START.search(layout)
        if not start_tag or layout.count(start_tag[0]) < _MANY_MEDIA:
            return None
        head, *others, last = layout.split(start_tag[0])
        rest = self[head + start_tag[0] + last]
        start = end = head.count(VALUE)
        media = []
        for other in others:
            read = _cached_media if len(other) < _LONGEST_KEPT // 4 else _media
            record, size = read(start_tag[0] + other)
            if not record:
                return None
            media.append((record, end))
            end += size
        match rest.entries:
            case [([Plan() as plan], span, False)] if plan.media_count(start_tag[1]) == 1:
                whole = PlanWithMedia(plan, start_tag[1], media, start, end)
                span = range(span.start, span.stop + end - start)
                return replace(rest, entries=[([whole], span, False)], size=rest.size + end - start)
        return None


def _media(text: str) -> tuple[Record | None, int]:
    """Return the record and the number of values, if the text is one sound element."""
    layout = Layout(f"<url>{text}</url>", _SITEMAP)
    match layout.items:
        case [(Element(children=[element], texts=[]), _, False)]:
            return leaves_of(element), layout.size
    return None, 0


_cached_media = lru_cache(maxsize=256)(_media)
STRETCHES = {form: _Stretches(form) for form in FORMS}
