"""Random rate limits on a fake clock, with seeds that the learner was not fitted on."""

from statistics import median

from tests.limits.shapes import KINDS, random_crawl

from .measure import header, row

SEEDS = range(5000, 5030)
RUNS = [
    ("400 pages", {"pages": 400}, 0.85, 0.05, [(0.1, 1), (1, 10), (10, 100)]),
    ("Ten minutes", {"seconds": 600}, 0.90, 0.02, [(0.1, 1), (1, 3), (3, 100)]),
]


def run(options):
    for title, ending, speed, refused, bands in RUNS:
        targets = f"At {speed:.0%} or more", f"At most {refused:.0%} refused"
        header(title, "Pages a second", "Of the limit, median", "Refused, median", *targets, "Lost")
        for kind in KINDS:
            for low, high in bands:
                # Only the figures are kept: a long crawl's log is large.
                crawls = (random_crawl(kind, seed, (low, high), **ending).run() for seed in SEEDS)
                figures = [(each.speed, each.refused_share, len(each.failed)) for each in crawls]
                speeds, shares, lost = zip(*figures, strict=True)
                row(
                    kind.capitalize(),
                    f"{low} to {high}",
                    f"{median(speeds):.0%}",
                    f"{median(shares):.1%}",
                    f"{sum(each >= speed for each in speeds)} of {len(SEEDS)}",
                    f"{sum(each <= refused for each in shares)} of {len(SEEDS)}",
                    sum(lost),
                )
