"""Collections that forget, so that broad crawls stay small."""

from collections import Counter, OrderedDict
from collections.abc import Callable, ItemsView
from typing import Any, Generic, TypeVar

from .clock import Clock

T = TypeVar("T")

CAPACITY = 10_000
# Long enough for a page's callback to yield the site's next requests.
_MIN_IDLE = 30.0
_CHECKS_FOR_EACH_ADD = 4


class Recent(Generic[T]):
    """Over capacity, each new key evicts a few idle ones. Values in use are never evicted."""

    def __init__(self, clock: Clock, new: Callable[[], T], in_use: Callable[[T], bool]) -> None:
        self._now = clock.now
        self._new = new
        self._in_use = in_use
        self._values: OrderedDict[str, T] = OrderedDict()
        # Looks without counting as a use.
        self.get: Callable[[str], T | None] = self._values.get
        self._used_at: dict[str, float] = {}
        self._extra_weights: dict[str, int] = {}
        self._extra_weight = 0

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: str) -> T:
        value = self._values.get(key)
        if value is None:
            self._evict()
            value = self._values[key] = self._new()
        else:
            self._values.move_to_end(key)
        self._used_at[key] = self._now()
        return value

    def items(self) -> ItemsView[str, T]:
        return self._values.items()

    def weigh(self, key: str, extra: int) -> None:
        """Count a large value as this many more entries."""
        self._extra_weight += extra - self._extra_weights.pop(key, 0)
        if extra:
            self._extra_weights[key] = extra

    def _evict(self) -> None:
        for _ in range(_CHECKS_FOR_EACH_ADD):
            if not self._values or len(self._values) + self._extra_weight < CAPACITY:
                return
            key, value = next(iter(self._values.items()))
            if self._now() - self._used_at[key] < _MIN_IDLE:
                return
            if self._in_use(value):
                self._values.move_to_end(key)
            else:
                self.weigh(key, 0)
                del self._values[key], self._used_at[key]


class Seen:
    """The latest keys, as of the things that have been said once."""

    def __init__(self) -> None:
        self._keys: dict[object, None] = {}

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def add(self, key: object) -> None:
        if len(self._keys) >= CAPACITY:
            self._keys = dict.fromkeys(list(self._keys)[CAPACITY // 2 :])
        self._keys[key] = None

    def is_new(self, *key: object) -> bool:
        if key in self._keys:
            return False
        self.add(key)
        return True


def tally(counts: Counter[Any], key: object, amount: Any) -> None:
    """Add to a count. Over capacity, the smaller half of the counts is forgotten."""
    counts[key] += amount
    if len(counts) > CAPACITY:
        for rare, _ in counts.most_common()[CAPACITY // 2 :]:
            del counts[rare]
