"""The robots.txt files that the logs record, and which one each origin had when."""

from dataclasses import dataclass

from ...formats.audit import RobotsRecord, TdmrepRecord
from ...formats.robotstxt import RobotsTxt
from ...formats.tdmrep import TdmRep

_NO_RULES = RobotsTxt(b"")
NOTHING_RESERVED = TdmRep("[]")
OVERRIDE = "override"


@dataclass(slots=True, eq=False)
class RobotsVersion:
    """What an origin served as robots.txt, from when it was first read until it changed."""

    origin: str
    outcome: str
    status: int | None
    sha256: str | None
    first_read: float
    last_read: float
    # None while no record has given the text.
    robots: RobotsTxt | None
    # Whether a request under review was judged by it.
    is_used: bool = False


class RecordedFiles:
    """The texts that the logs hold, and each origin's versions of robots.txt."""

    def __init__(self) -> None:
        # A run logs a text once, even when many origins serve it.
        self._texts: dict[str, RobotsTxt] = {}
        self._reservations: dict[str, TdmRep] = {}
        self._by_origin: dict[str, list[RobotsVersion]] = {}
        self._latest: dict[str, RobotsVersion] = {}
        # What the origin last told any job.
        self.latest = self._latest.get

    def keep_text(self, record: RobotsRecord | TdmrepRecord) -> None:
        if not record.sha256 or record.text is None:
            return
        if type(record) is TdmrepRecord:
            self._reservations[record.sha256] = TdmRep(record.text)
        elif record.sha256 not in self._texts:
            self._texts[record.sha256] = RobotsTxt(record.text)

    def reservations(self, record: TdmrepRecord) -> TdmRep | None:
        """Return None when no record has given the text."""
        return self._reservations.get(record.sha256) if record.sha256 else NOTHING_RESERVED

    def read(self, record: RobotsRecord, known: list[RobotsVersion]) -> RobotsVersion:
        """Return the version that a run has just got. A new one is added to those known."""
        key = record.origin, record.outcome, record.sha256
        latest = self._latest.get(record.origin)
        # A store or a cache may hand out a file that the site has since replaced.
        earlier = self._by_origin.setdefault(record.origin, [])
        candidates = [latest] if record.via == "site" and latest else reversed(earlier)
        version = next(
            (each for each in candidates if (each.origin, each.outcome, each.sha256) == key), None
        )
        if version is None:
            version = RobotsVersion(*key[:2], record.status, record.sha256, record.time, 0.0, None)
            known.append(version)
            earlier.append(version)
            if record.outcome != OVERRIDE and (record.via == "site" or latest is None):
                self._latest[record.origin] = version
        version.last_read = record.time
        if record.sha256:
            version.robots = self._texts.get(record.sha256)
        elif record.outcome not in ("file", OVERRIDE):
            version.robots = _NO_RULES
        return version

    def cited(
        self, origin: str, sha256: str, time: float, known: list[RobotsVersion]
    ) -> RobotsVersion:
        """Return the file that a request names, when the record of its fetch is lost."""
        record = RobotsRecord(origin, "file", via="log", sha256=sha256, v=1, run="", time=time)
        return self.read(record, known)
