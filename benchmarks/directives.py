"""The cost of looking for directives, beside the cost of parsing the page."""

from functools import partial

from scrapy.http import HtmlResponse

from scrapy_robots_ext.spidermiddlewares import read_response
from tests.support.content import page

from .measure import best_times, header, ms, row, target

HEAD = '<meta charset="utf-8">' + '<meta name="description" content="All about this page">' * 8
BLOCK = (
    '<div class="product card"><a href="/p/1"><img src="/i/1.jpg" alt="A product"></a>'
    "<h2>A product</h2><p>Some words that describe it, and <b>a price</b>.</p></div>\n"
)


def each_response(work, body, count):
    for _ in range(count):
        work(HtmlResponse("https://site.test/", body=body, headers={"Content-Type": "text/html"}))


def run(options):
    header("Page without robots tags", "Ours", "Parsing it", "Share", "Target")
    works = [lambda response: None, partial(read_response, token="MyBot"), lambda r: r.selector]
    for title, size in (("10 KB", 10_000), ("100 KB", 100_000), ("2 MB", 2_000_000)):
        body, count = page(BLOCK * (size // len(BLOCK)), head=HEAD).encode(), 4_000_000 // size
        times = best_times(*(partial(each_response, work, body, count) for work in works))
        us, parse = ((time - times[0]) / count for time in times[1:])
        row(title, ms(us), ms(parse), f"{us / parse:.1%}", target("10%", us / parse < 0.1))
