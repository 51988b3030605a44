"""The keys of the requests that a seeded crawl has made.

They live as long as its duplicate filter, or with a history until a run has got to its end.
`robots-seen-1` in a JOBDIR is a stored format: the keys one after another, 16 bytes each. So is
`robots-run-1`, which a crawl with a history has in its place.
"""

from pathlib import Path
from typing import Protocol

from ..closing import DEFERRED
from ..formats.text import printable
from ..logs import logger

_KEY_SIZE = 16
# The finish reasons of a run that had nothing left to do.
END_OF_RUN = ("finished", DEFERRED)


class SeenKeys(Protocol):
    """A set of the signatures of requests, which only grows."""

    def seen(self, key: str) -> bool:
        """Remember a key, which is 32 hex digits, and tell whether it was known."""

    def close(self, reason: str) -> None: ...


class MemoryKeys:
    """For a crawl whose queue ends with the process."""

    def __init__(self) -> None:
        self._keys: set[bytes] = set()

    def seen(self, key: str) -> bool:
        is_known = (packed := bytes.fromhex(key)) in self._keys
        self._keys.add(packed)
        return is_known

    def close(self, reason: str) -> None:
        pass


class JobKeys(MemoryKeys):
    """Saved as the job closes, like its queue: a killed job must not skip what it had queued."""

    def __init__(self, jobdir: str, *, is_for_one_run: bool) -> None:
        """Call this before the duplicate filter is built, and `load` after."""
        super().__init__()
        self._is_for_one_run = is_for_one_run
        self._path = Path(jobdir, "robots-run-1" if is_for_one_run else "robots-seen-1")
        self._had_filter = self._has_filter()

    def load(self) -> None:
        # People delete Scrapy's requests.seen to have every page fetched again.
        is_filter_new = self._has_filter() and not self._had_filter
        if self._path.exists() and not is_filter_new:
            data = self._path.read_bytes()
            ends = range(_KEY_SIZE, len(data) + 1, _KEY_SIZE)
            self._keys = {data[end - _KEY_SIZE : end] for end in ends}

    def close(self, reason: str) -> None:
        if self._is_for_one_run and reason in END_OF_RUN:
            self._keys.clear()
        try:
            with self._path.open("wb") as file:
                file.writelines(self._keys)
        except OSError as error:
            logger.warning(
                "The seeds of this run could not be saved in the JOBDIR (%s). "
                "A resumed job may fetch them again.",
                printable(str(error)),
            )

    def _has_filter(self) -> bool:
        return any(self._path.parent.glob("requests.seen*"))
