"""Lays out a site's requests over time. Across, all is in percent, so that text never shrinks."""

from dataclasses import dataclass
from itertools import count
from math import ceil
from typing import NamedTuple

from ..review.scope import DAY
from ..review.timeline import MINUTE, Bar, Timeline
from .words import at

HEIGHT = 180
_MIN_COLUMNS = 12
_MAX_LABELS = 5
_LABEL_STEPS = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


class Column(NamedTuple):
    left: float
    time: int
    bar: Bar
    # The most requests that the pace leaves room for, or None without a pace.
    allowed: int | None


@dataclass
class Chart:
    # In seconds: the period of a column, and that in which its requests are counted.
    period: int
    unit: int
    column_width: float
    columns: list[Column]
    # From, to, and the number allowed.
    allowed: list[tuple[float, float, int]]
    levels: list[int]
    labels: list[tuple[float, str]]

    @property
    def peak(self) -> Column:
        return max(self.columns, key=lambda column: column.bar.requests)

    def y(self, requests: int) -> float:
        """Return the pixels from the top. A single request stays visible."""
        return round(HEIGHT - max(HEIGHT * requests / self.levels[-1], 2 * bool(requests)), 1)


def lay_out(timeline: Timeline, longest_gap: float) -> Chart:
    # With room for a few requests in each bar, one too many stands out.
    bars = timeline.bars(min_unit=3 * longest_gap)
    period, unit = timeline.width, timeline.unit
    margin = max(1, (_MIN_COLUMNS - (max(bars) - min(bars)) // period) // 2) * period
    start, end = min(bars) - margin, max(bars) + period + margin

    def across(time: float) -> float:
        return round(100 * (time - start) / (end - start), 3)

    columns = [
        Column(across(time), time, bar, ceil(unit / bar.gap - 1e-9) if bar.gap else None)
        for time, bar in bars.items()
    ]
    highest = max(max(column.bar.requests, column.allowed or 0) for column in columns)
    labels = [(across(time), text) for time, text in _labels(start, end)]
    return Chart(
        period,
        unit,
        across(start + period),
        columns,
        _stretches(columns),
        _levels(highest),
        [label for label in labels if 3 < label[0] < 95],
    )


def _stretches(columns: list[Column]) -> list[tuple[float, float, int]]:
    """A pace is drawn from the column in which it is met to the one in which it changes."""
    changes = [(0.0, columns[0].allowed)]
    for column in columns:
        if column.allowed != changes[-1][1]:
            changes.append((column.left, column.allowed))
    ends = [*(left for left, _ in changes[1:]), 100.0]
    return [(left, end, most) for (left, most), end in zip(changes, ends, strict=True) if most]


def _levels(highest: int) -> list[int]:
    steps = (factor * 10**power for power in count() for factor in (1, 2, 5))
    step = next(each for each in steps if highest < 5 * each)
    return list(range(0, highest + step + 1, step))


def _labels(start: int, end: int) -> list[tuple[int, str]]:
    fewest = (end - start) / _MAX_LABELS
    step = next((each for each in _LABEL_STEPS if each >= fewest), int(ceil(fewest / DAY) * DAY))
    times = range(ceil(start / step) * step, end, step)
    return [(time, _label(time, step, crosses_days=start // DAY != end // DAY)) for time in times]


def _label(time: int, step: int, *, crosses_days: bool) -> str:
    if time % DAY == 0 and crosses_days:
        return f"{at(time):%b %Y}" if step > 60 * DAY else f"{at(time).day} {at(time):%b}"
    return f"{at(time):%H:%M:%S}" if step < MINUTE else f"{at(time):%H:%M}"
