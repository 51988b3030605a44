"""The report as one HTML page, for a site's owner who is no programmer."""

from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...formats.text import count, printable
from ..review.findings import SiteSummary
from . import chart, words
from .history import editions
from .review import Review

# Without --host. More would make a page that cannot be mailed.
_SITES_LISTED = 1000
_SITES_SHOWN = 20
_LONGEST_TEXT = 400


def render(review: Review) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        finalize=_plain,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number="{:,}".format,
        counted=count,
        day=words.day,
        duration=words.duration,
        limit=words.limit,
        moment=words.moment,
        rate=words.rate,
        times=words.times,
        what_was_wrong=words.what_was_wrong,
    )
    host = review.scope.host
    return templates.get_template("page.html").render(
        review=review,
        host=host,
        sites=review.sites[:_SITES_LISTED] or ([SiteSummary(host)] if host else []),
        sites_shown=_SITES_SHOWN,
        period=words.period(review.scope),
        lay_out=chart.lay_out,
        chart_height=chart.HEIGHT,
        editions=editions,
        version=version("scrapy-robots-ext"),
    )


def _plain(value: Any) -> Any:
    """Escaping stops markup, but not passwords, control characters or text without end."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    text = printable(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
