"""A site's requests over time, in a bounded number of bars however many there are."""

from dataclasses import dataclass

MAX_BARS = 72
MINUTE = 60
# Each divides the next, so bars can be joined.
_WIDTHS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400)


@dataclass(slots=True)
class Bar:
    requests: int = 0
    # Forbidden or early ones.
    faults: int = 0
    # Answered 429 or 503.
    rejected: int = 0
    # The shortest gap that was asked for.
    gap: float = 0.0


class Timeline:
    """A bar that is wider than a minute shows its busiest minute, as a mean would hide a burst."""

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

    def add(self, time: float, gap: float, is_fault: bool) -> None:
        if time >= self._bar_ends:
            self._open(int(time), gap)
        bar = self._bar
        bar.requests += 1
        bar.faults += is_fault
        if gap < bar.gap:
            bar.gap = gap

    def reject(self) -> None:
        """Note that the latest request was answered 429 or 503."""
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
        if self.width <= MINUTE:
            kept.requests += bar.requests
            kept.faults += bar.faults
            kept.gap = min(kept.gap, bar.gap)
        else:
            kept.faults = max(kept.faults, bar.faults)
            if bar.requests > kept.requests:
                kept.requests, kept.gap = bar.requests, bar.gap
