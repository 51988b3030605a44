"""Whatever a site answers, in whatever order, its limit stays sound."""

import json
import random
from math import inf

import pytest

from scrapy_robots_ext.formats.rate_limits import DAY, Quota, Stated
from scrapy_robots_ext.limits.limit import Limit
from scrapy_robots_ext.limits.values import (
    FAILING_STATUSES,
    Action,
    DownloadResult,
    FailureKind,
    PageFailures,
    Role,
    StartQuery,
)

from .simulator import WAITS


def random_result(draw, failing, now):
    if draw.random() < 0.05:
        return None
    quotas = (Quota(draw.choice("ab"), draw.randrange(4), draw.choice([None, 0, 3, 900]), True),)
    stated = Stated(draw.choice([None] * 8 + [0, 2]), quotas * (draw.random() < 0.05))
    status = draw.choice([429, 503, 403, 500, 504] if draw.random() < failing else [200, 302, 404])
    kind = FAILING_STATUSES.get(status)
    earlier = PageFailures(kind or FailureKind.LOST, 1, now - draw.random(), draw.randrange(3))
    return DownloadResult(
        *(status, kind, stated, draw.choice([None, earlier]), draw.choice("pq")),
        proxy=draw.choice([None] * 9 + ["proxy"]),
        control="page" if status == 200 else None,
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_responses_make_a_limit_hang_or_fail(seed):
    draw, now, attempts = random.Random(seed), 0.0, []
    limit = Limit(WAITS, learns=True)
    for step in range(3000):
        if step % 100 == 0:
            failing = draw.choice([0, 0.02, 0.3, 1])
            snapshot = json.loads(json.dumps(limit.snapshot(now), allow_nan=False))
            if not attempts and draw.random() < 0.3:
                limit = Limit(WAITS, learns=True)
            limit.hear_job(draw.choice("xy"), step, 3, snapshot, draw.choice([0, 1, 100]), now)
        now += draw.choice([0, 0, 0.001, 0.1, 2])
        role = draw.choice([Role.NEW, Role.REPEAT])
        hold = limit.hold(now, StartQuery(role))
        if attempts and (hold or draw.random() < 0.5):
            attempt = attempts.pop(draw.randrange(len(attempts)))
            result = random_result(draw, failing, now)
            outcome = limit.end(attempt, now, result)
            assert outcome.action is Action.DELIVER or result.failure
            assert 0 <= outcome.page_wait <= DAY
            if attempt.role is Role.CONTROL:
                limit.control_ended()
        elif hold and hold.needs_control:
            assert limit.take_control() == "page"
            attempts.append(limit.start(now, Role.CONTROL))
        elif hold:
            assert now < hold.until < inf, "nothing is in flight that could end this wait"
            now = hold.until
        else:
            attempts.append(limit.start(now, role))


@pytest.mark.parametrize("damage", [{"rate": -1}, {"rate": float("nan")}, {"plateau": 0}])
def test_a_damaged_snapshot_is_refused(damage):
    limit = Limit(WAITS, learns=True)
    limit.end(limit.start(0), 1, DownloadResult(429, FailureKind.TOO_MANY, Stated()))
    snapshot = limit.snapshot(1)
    snapshot["learnt"]["age"] = 0
    snapshot["learnt"]["rate"] |= damage
    with pytest.raises(ValueError, match="no learnt rate"):
        Limit(WAITS, learns=True).restore(snapshot, 0, 0)
