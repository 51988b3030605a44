"""Whatever a site answers, in whatever order, its limit stays sound."""

import json
import random
from math import inf

import pytest

from scrapy_robots_ext.formats.rate_limits import DAY, Quota, Stated
from scrapy_robots_ext.limits import Action, Limit, Result

from .simulator import PATIENCE


def random_answer(draw, refusing):
    if draw.random() < 0.05:
        return None
    quotas = (Quota(draw.choice("ab"), draw.randrange(4), draw.choice([None, 0, 3, 900]), True),)
    stated = Stated(draw.choice([None] * 8 + [0, 2]), quotas * (draw.random() < 0.05))
    status = draw.choice([429, 503] if draw.random() < refusing else [200, 302, 500])
    return Result(status, stated, str(draw.randrange(30)), draw.choice([None] * 9 + ["proxy"]))


@pytest.mark.parametrize("seed", range(10))
def test_no_answers_make_a_limit_hang_or_fail(seed):
    draw, now, flights = random.Random(seed), 0.0, []
    limit = Limit(PATIENCE, learns=True)
    for step in range(3000):
        if step % 100 == 0:
            refusing = draw.choice([0, 0.02, 0.3, 1])
            snapshot = json.loads(json.dumps(limit.snapshot(now), allow_nan=False))
            if not flights and draw.random() < 0.3:
                limit = Limit(PATIENCE, learns=True)
            limit.hear_job(draw.choice("xy"), step, 3, snapshot, draw.choice([0, 1, 100]), now)
        now += draw.choice([0, 0, 0.001, 0.1, 2])
        hold = limit.hold(now)
        if flights and (hold or draw.random() < 0.5):
            answer = random_answer(draw, refusing)
            outcome = limit.end(flights.pop(draw.randrange(len(flights))), now, answer)
            assert outcome.action is Action.DELIVER or answer.status in (429, 503)
            assert 0 <= outcome.page_wait <= DAY
        elif hold:
            assert now < hold.until < inf, "nothing is in flight that could end this wait"
            now = hold.until
        else:
            flights.append(limit.start(now))


@pytest.mark.parametrize("damage", [{"rate": -1}, {"rate": float("nan")}, {"plateau": 0}])
def test_a_damaged_snapshot_is_refused(damage):
    limit = Limit(PATIENCE, learns=True)
    limit.end(limit.start(0), 1, Result(429, Stated(), "page"))
    snapshot = limit.snapshot(1)
    snapshot["learnt"]["age"] = 0
    snapshot["learnt"]["rate"] |= damage
    with pytest.raises(ValueError, match="no learnt rate"):
        Limit(PATIENCE, learns=True).restore(snapshot, 0, 0)
