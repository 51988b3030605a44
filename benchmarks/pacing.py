"""Pages in 20 s when some hosts ask for a delay, hang, fail or are slow."""

import random
import tempfile

from tests.support.content import delay, page, robots
from tests.support.server import Reply, Web

from .measure import OURS, STOCK, crawl, header, row, target

SECONDS, PAGES, LATENCY = 20, 21, 0.02
RECIPE = STOCK | {"EXTENSIONS": {"benchmarks.crawler.SlotDelayRecipe": 0}}
WIDE = {"CONCURRENT_REQUESTS": 100}


def mixed_hosts(count, settings):
    """Each host has a home page that links to its other pages. A tenth ask for 1 to 10 s."""
    rng = random.Random(5)
    delays = [rng.randint(1, 10) if number % 10 == 0 else 0 for number in range(count)]
    home = page(*(f"/p{number}" for number in range(PAGES - 1)))
    with Web() as web:
        sites = [web.site(delay(each), {"/": home}, latency=LATENCY) for each in delays]
        urls = [f"{site.url}/" for site in sites]
        times = crawl(settings, urls=urls, follow=True, seconds=SECONDS)["times"]
    # Peers count from start to start, so they are judged that way, with 10 ms of tolerance.
    early = sum(
        after.at - before.at < asked - 0.01 if "ADDONS" not in settings else gap < asked
        for site, asked in zip(sites, delays, strict=True)
        if asked
        for before, after, gap in zip(site.pages, site.pages[1:], site.gaps, strict=False)
    )
    lawful = (min(PAGES, 1 + int(SECONDS / (each + LATENCY))) for each in delays)
    return times, early, sum(lawful)


def headline(chart):
    for count in (300, 3000):
        header(f"{count:,} hosts, 20 s", "Pages", "Of the lawful ideal", "Early requests", "Target")
        curves = {}
        for name, settings in {
            "Stock Scrapy": STOCK,
            "Slot-delay recipe": RECIPE,
            "Slot-delay recipe, `CONCURRENT_REQUESTS = 100`": RECIPE | WIDE,
            "Ours": OURS,
            "Ours, `CONCURRENT_REQUESTS = 100`": OURS | WIDE,
        }.items():
            times, early, ideal = mixed_hosts(count, settings)
            curves[name], aim = times, ""
            if settings is OURS and count == 300:
                aim = target("99%, none early", len(times) >= 0.99 * ideal and not early)
            elif "ADDONS" in settings and count == 3000:
                recipe = curves[name.replace("Ours", "Slot-delay recipe")]
                aim = target(
                    "2x the recipe, none early", len(times) >= 2 * len(recipe) and not early
                )
            row(name, f"{len(times):,}", f"{len(times) / ideal:.1%}", early, aim)
        if chart and count == 300:
            draw(curves, ideal, chart)


def draw(curves, ideal, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    for name, times in curves.items():
        label = name.replace("`", "") + (" (ignores the delays)" if name == "Stock Scrapy" else "")
        width = 3 if name == "Ours" else 1.3
        axes.plot([*times, SECONDS], [*range(len(times)), len(times)], label=label, linewidth=width)
    axes.axhline(ideal, color="grey", linestyle=":", label="Most that the delays allow in 20 s")
    axes.set(xlabel="Seconds", ylabel="Pages", xlim=(0, SECONDS), ylim=0)
    axes.set_title("300 hosts, a tenth of them with a Crawl-delay")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


def single_host():
    header("One paced host", "First to last request", "Fastest lawful", "Ratio", "Target")
    for asked, count in ((0.1, 100), (1, 15)):
        with Web() as web:
            site = web.site(delay(asked), latency=LATENCY)
            crawl(OURS, urls=site.urls(count))
        took, lawful = site.pages[-1].at - site.pages[0].at, (count - 1) * (asked + LATENCY)
        is_met = took / lawful <= 1.05 and min(site.gaps) >= asked
        times = f"{took:.2f} s", f"{lawful:.2f} s", f"{took / lawful:.3f}"
        row(f"{count} pages, {asked} s", *times, target("1.05", is_met))


def healthy_pages(settings, trouble=lambda web: [], images=False):
    """Count the pages of 20 healthy hosts, which have more than a crawl can take."""
    with Web() as web, tempfile.TemporaryDirectory() as folder:
        sites = [web.site(robots(), latency=0.05) for _ in range(20)]
        urls = [url for site in trouble(web) for url in site.urls(50)]
        urls += [
            url for each in zip(*(site.urls(400) for site in sites), strict=True) for url in each
        ]
        arguments = {}
        if images:
            pipelines = {"scrapy.pipelines.files.FilesPipeline": 1}
            settings = settings | {"ITEM_PIPELINES": pipelines, "FILES_STORE": folder}
            arguments["images"] = web.site(images).url
        crawl(settings, urls=urls, seconds=SECONDS, **arguments)
        return sum(len(site.pages) for site in sites)


def troubles():
    def twenty(reply):
        return lambda web: [web.site(reply) for _ in range(20)]

    def slow(web):
        site = web.site(robots())
        site.default = Reply(delay=3)
        return [site]

    header("Healthy hosts' pages in 20 s, beside", "Pages", "Of undisturbed", "Target")
    alone = healthy_pages(OURS)
    row("Nothing", f"{alone:,}", "100%", "")
    for title, pages in [
        ("Twenty hosts whose robots.txt hangs", healthy_pages(OURS, twenty(Reply(fault="hang")))),
        ("Twenty hosts whose robots.txt is a 503", healthy_pages(OURS, twenty(Reply(status=503)))),
        ("A paced host with an image for each page", healthy_pages(OURS, images=delay(1))),
    ]:
        row(title, f"{pages:,}", f"{pages / alone:.1%}", target("90%", pages / alone > 0.9))
    us, stock = healthy_pages(OURS, slow), healthy_pages(STOCK, slow)
    aim = target(f"Scrapy's queue ({stock:,})", us >= stock)
    row("An unpaced host that takes 3 s a page", f"{us:,}", f"{us / alone:.1%}", aim)


def run(options):
    headline(options.chart)
    single_host()
    troubles()
