"""The limit on downloads at once, on a fake clock."""

from math import inf

from scrapy_robots_ext.policy.limiter import StallLimiter


def test_a_download_makes_room_when_it_ends_or_stalls(fake):
    limiter = StallLimiter(fake.clock.now, stalls_after=1, limit=2)
    limiter.enter("hangs")
    fake.now += 0.5
    limiter.enter("works")
    assert (limiter.has_room(), limiter.next_stall_at) == (False, fake.now + 0.5)

    fake.now += 0.5
    assert limiter.has_room()
    assert (list(limiter.counted), list(limiter.stalled)) == (["works"], ["hangs"])

    for download in ("hangs", "works", "never entered"):
        limiter.leave(download)
    assert (list(limiter.stalled), limiter.next_stall_at) == ([], inf)
