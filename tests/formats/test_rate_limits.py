import random
from email.utils import formatdate

import pytest

from scrapy_robots_ext.formats.rate_limits import DAY, NOTHING_STATED, read_limits

NOW = 1_800_000_000


def read(text, status=429):
    fields = dict(line.split(": ", 1) for line in text.splitlines())
    return read_limits(lambda name: fields.get(name, ""), NOW, status)


def date(offset):
    return formatdate(NOW + offset, usegmt=True)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("120", 120),
        (" 1.5 ", 1.5),
        ("30, 60", 60),
        ("90s", 90),
        (date(45), 45),
        (date(-45), 0),
        (f"{date(-3570)}\nDate: {date(-3600)}", 30),
        (f"{NOW + 20}", 20),
        (f"{NOW + 20}500", 20.5),
        (f"{NOW + 20}\nDate: {date(15)}", 5),
        (f"{NOW - 20}", 0),
        ("999999999", DAY),
        (date(10**9), DAY),
        *[(text, None) for text in ("", "-5", "soon", "NaN", "1e3", "²", ",")],
    ],
)
def test_retry_after_is_seconds_or_a_moment_on_the_servers_clock(text, seconds):
    assert read(f"Retry-After: {text}").retry_after == seconds


@pytest.mark.parametrize(
    ("text", "quotas"),
    [
        ("RateLimit-Limit: 10, 10;w=60\nRateLimit-Remaining: 7\nRateLimit-Reset: 50", [(7, 50)]),
        (f"RateLimit-Remaining: 7\nRateLimit-Reset: {date(9)}", [(7, 9)]),
        ("RateLimit-Remaining: 7", [(7, None)]),
        ("RateLimit: limit=100, remaining=50, reset=5", [(50, 5)]),
        ("RateLimit: limit=100,remaining=0\nRateLimit-Policy: 10;w=1, 100;w=60", [(0, 60)]),
        ('RateLimit: "default";r=50;t=30', [(50, 30)]),
        ("RateLimit: default; r=50; t=30; pk=:cHsdsRa894==:", [(50, 30)]),
        ('RateLimit: "a,b;r=1";r=3;t=1, "day";r=900;t=7000', [(3, 1), (900, 7000)]),
        ('RateLimit: "default";a=5;w=30', [(5, 30)]),
        ('RateLimit: "hour";r=4\nRateLimit-Policy: "hour";q=100;w=3600', [(4, 3600)]),
        ('RateLimit: "b";r=5;t=9\nRateLimit-Policy: "b";q=99;qu="content-bytes"', []),
        ('RateLimit: "b";r=0;t=9\nRateLimit-Policy: "b";q=99;qu="content-bytes"', [(0, 9)]),
        ("X-RateLimit-Remaining: 598.0\nX-RateLimit-Reset: 12", [(598, 12)]),
        (f"X-Rate-Limit-Remaining: 1\nX-Rate-Limit-Reset: {NOW + 8}", [(1, 8)]),
        (f"X-RateLimit-Remaining: 1\nX-RateLimit-Reset: {NOW + 8}250", [(1, 8.25)]),
        (f"X-RateLimit-Remaining: 1\nX-RateLimit-Reset: {NOW - 2}", [(1, 0)]),
        ("X-RateLimit-Remaining: 1\nX-RateLimit-Reset: 250ms", [(1, 0.25)]),
        ("X-RateLimit-Remaining: 1\nX-RateLimit-Reset: 900000", [(1, 900)]),
        ("X-RateLimit-Limit: 5;w=2\nX-RateLimit-Remaining: 1\nX-RateLimit-Reset: 1500", [(1, 1.5)]),
        (
            "X-RateLimit-Remaining: 1\nX-RateLimit-Reset: 9\nX-RateLimit-Reset-After: 0.5",
            [(1, 0.5)],
        ),
    ],
)
def test_every_form_of_a_quota_gives_the_requests_and_seconds_left(text, quotas):
    assert [(each.remaining, each.reset) for each in read(text).quotas] == quotas


@pytest.mark.parametrize(
    "text",
    [
        "RateLimit: yes",
        'RateLimit: "default";r=0;t=30\nAge: 20',
        'RateLimit: "default";r=-1;t=30',
        'RateLimit: "default";r=0;t=-30',
        "RateLimit: limit=1, remaining=0, reset=never",
        "RateLimit: limit=1, remaining=0, reset=99999999999",
        "RateLimit-Reset: 30",
        "X-RateLimit-Remaining: -1\nX-RateLimit-Reset: 30",
        "X-RateLimit-Remaining: None\nX-RateLimit-Reset: 30",
        "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: -30",
        "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: inf",
        "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1000000000",
        "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 99999999999999999",
    ],
)
def test_nonsense_is_ignored(text):
    assert read(text)._replace(is_cached=False) == NOTHING_STATED


def test_any_headers_give_values_in_range():
    draw = random.Random(0)
    pieces = [*'";,=\\ .-', "r=", "t=", "remaining=", "reset=", "w=", "0", "7", "9" * 30, date(5)]
    for _ in range(2000):
        stated = read_limits(lambda _: "".join(draw.choices(pieces, k=draw.randrange(7))), NOW, 429)
        assert 0 <= (stated.retry_after or 0) <= DAY
        assert all(each.remaining >= 0 and 0 <= (each.reset or 0) <= DAY for each in stated.quotas)


@pytest.mark.parametrize(
    ("status", "remaining", "retry_after", "wait"),
    [
        (302, 999, 3600, None),
        (503, 999, 3599, None),
        (503, 999, 30, 30),
        (302, 0, 3600, 3600),
        (429, 999, 3600, 3600),
    ],
)
def test_retry_after_that_only_tells_the_reset_asks_no_wait(status, remaining, retry_after, wait):
    quota = f"X-RateLimit-Remaining: {remaining}\nX-RateLimit-Reset: {NOW + 3600}"
    assert read(f"{quota}\nRetry-After: {retry_after}", status).retry_after == wait
