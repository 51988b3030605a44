"""Counts a site's requests over time, and lays them out as a bar chart."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from math import ceil
from typing import NamedTuple

MAX_BARS = 72
MINUTE, DAY = 60, 86400
# Each divides the next, so bars can be joined.
_WIDTHS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400)


@dataclass(slots=True)
class Bar:
    """The requests of one stretch of time."""

    requests: int = 0
    # Forbidden or early ones.
    faults: int = 0
    early: int = 0
    # Turned away.
    rejected: int = 0
    # The shortest gap that was asked for.
    gap: float = 0.0


class Timeline:
    """A site's requests in a bounded number of bars, however many there are.

    A bar that is wider than a minute shows its busiest minute, as a mean would hide a burst.
    """

    __slots__ = ("_bar", "_bar_ends", "_bar_starts", "_bars", "width")

    def __init__(self) -> None:
        self.width = _WIDTHS[0]
        self._bars: dict[int, Bar] = {}
        self._bar = Bar()
        self._bar_starts = self._bar_ends = 0

    @property
    def unit(self) -> int:
        """The seconds in which a bar's requests were counted."""
        return min(self.width, MINUTE)

    def add(
        self, time: float, gap: float, *, is_forbidden: bool = False, is_early: bool = False
    ) -> None:
        if time >= self._bar_ends:
            self._open(int(time), gap)
        bar = self._bar
        bar.requests += 1
        bar.faults += is_forbidden or is_early
        bar.early += is_early
        if gap < bar.gap:
            bar.gap = gap

    def reject(self) -> None:
        """Note that the latest request was turned away."""
        self._bar.rejected += 1

    def bars(self, min_unit: float = 0.0) -> dict[int, Bar]:
        """End the timeline, and return its bars by the time at which each starts."""
        self._close()
        while self.unit < min(min_unit, MINUTE):
            self._widen()
        return self._bars

    def _open(self, second: int, gap: float) -> None:
        self._close()
        while second - next(iter(self._bars), second) >= MAX_BARS * self.width:
            self._widen()
        self._bar_starts = second - second % self.unit
        self._bar_ends = self._bar_starts + self.unit
        # Widening may have put earlier requests into the unit that begins here.
        begun = self._bars.pop(self._bar_starts, None) if self.width <= MINUTE else None
        self._bar = begun or Bar(gap=gap)

    def _close(self) -> None:
        if self._bar.requests:
            self._join(self._bar_starts, self._bar)
            self._bar = Bar()

    def _widen(self) -> None:
        self.width = next((each for each in _WIDTHS if each > self.width), self.width * 2)
        bars, self._bars = self._bars, {}
        for start, bar in bars.items():
            self._join(start, bar)

    def _join(self, start: int, bar: Bar) -> None:
        kept = self._bars.setdefault(start - start % self.width, bar)
        if kept is bar:
            return
        kept.rejected += bar.rejected
        kept.early += bar.early
        if self.width <= MINUTE:
            kept.requests += bar.requests
            kept.faults += bar.faults
            kept.gap = min(kept.gap, bar.gap)
        else:
            kept.faults = max(kept.faults, bar.faults)
            if bar.requests > kept.requests:
                kept.requests, kept.gap = bar.requests, bar.gap


HEIGHT = 180
_MIN_COLUMNS = 12
_MAX_LABELS = 5
_LABEL_STEPS = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


class Column(NamedTuple):
    """A bar at its place in the chart."""

    left: float
    time: int
    bar: Bar
    # The most requests that the pace leaves room for. None without a pace, or if that misleads.
    allowed: int | None


@dataclass
class Chart:
    """What the template draws. Across, all is in percent, so that text never shrinks."""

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
        """Return the pixels from the top. A single request sites visible."""
        return round(HEIGHT - max(HEIGHT * requests / self.levels[-1], 2 * bool(requests)), 1)


def lay_out(timeline: Timeline, longest_gap: float, *, has_early: bool) -> Chart:
    # Room for a few requests in each bar evens out the pace, but would hide a short burst.
    bars = timeline.bars(min_unit=longest_gap * (1 if has_early else 3))
    period, unit = timeline.width, timeline.unit
    margin = max(1, (_MIN_COLUMNS - (max(bars) - min(bars)) // period) // 2) * period
    start, end = min(bars) - margin, max(bars) + period + margin

    def across(time: float) -> float:
        return round(100 * (time - start) / (end - start), 3)

    columns = [Column(across(time), time, bar, _allowed(bar, unit)) for time, bar in bars.items()]
    if has_early and not any(each.allowed and each.bar.early for each in columns):
        columns = [each._replace(allowed=None) for each in columns]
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


def _allowed(bar: Bar, unit: int) -> int | None:
    """Few requests can be too close together, and clocks that differ can let in one more."""
    most = ceil(unit / bar.gap - 1e-9) if bar.gap else 0
    return most if most and (bar.requests > most) == bool(bar.early) else None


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
    at = datetime.fromtimestamp(time, UTC)
    if time % DAY == 0 and crosses_days:
        return f"{at:%b %Y}" if step > 60 * DAY else f"{at.day} {at:%b}"
    return f"{at:%H:%M:%S}" if step < MINUTE else f"{at:%H:%M}"
