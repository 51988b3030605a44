"""Random limits, networks and concurrency settings for the simulator."""

import random
from math import exp, log

from .limiters import Bucket, Connections, FixedWindow, SlidingWindow
from .simulator import Crawl

KINDS = ("small bucket", "large bucket", "fixed window", "sliding window", "connections")


def random_crawl(kind, seed, rates=(0.1, 100), concurrency=None, **ending):
    """Return a crawl that would go at least twice as fast as its site allows."""
    draw = random.Random(f"{kind} {seed}")

    def between(low, high):
        return exp(draw.uniform(log(low), log(high)))

    rate = between(*rates)
    concurrency = concurrency or draw.choice((8, 16) if kind == "connections" else (1, 8, 16))
    latency = min(between(0.02, 0.5), concurrency / rate / 3)
    network = latency * draw.uniform(0.01, 0.1)
    if kind == "connections":
        count = draw.randint(1, concurrency // 2)
        latency = min(count / rate, 10.0)
        limiter = Connections(count, latency + 2 * network)
    elif kind.endswith("bucket"):
        burst = draw.randint(1, 5) if kind == "small bucket" else round(between(10, 100))
        limiter = Bucket(rate, burst)
    else:
        count = max(1, min(round(rate * between(1, 60)), 100 if "pages" in ending else 6000))
        shape = (count, count / rate)
        is_fixed = kind == "fixed window"
        limiter = FixedWindow(*shape, draw.random()) if is_fixed else SlidingWindow(*shape)
    return Crawl(
        limiter,
        concurrency=concurrency,
        latency=latency,
        spread=draw.uniform(0, 0.5),
        network=network,
        jitter=min(between(0.0003, 0.01), 0.05 / rate),
        status=draw.choice((429, 503)),
        seed=seed,
        **ending,
    )
