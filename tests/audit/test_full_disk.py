"""An audit log that cannot be written is a cause that may pass."""

import json
import logging
import resource
import threading

import pytest

from scrapy_robots_ext.audit import log as audit_log
from scrapy_robots_ext.audit.log import AuditFile, LineFile

from ..support.content import robots
from ..support.crawling import crawl
from ..support.server import Reply


class Disk:
    """The system's limit on a file's size gives real short writes, and then real errors."""

    def __init__(self, path):
        self.path = path
        self._limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        # Larger than any other file that is written meanwhile.
        self._padding = path.write_bytes(b" " * 4_000_000 + b"\n")

    def fill(self, room=0):
        size = self.path.stat().st_size + room
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, self._limits[1]))

    def clear(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, self._limits)

    def records(self):
        lines = self.path.read_bytes()[self._padding :].splitlines()
        return [json.loads(line) for line in lines if line.strip()]

    def sent(self, site):
        urls = (each["url"] for each in self.records() if each["event"] == "sent")
        return sorted(url.removeprefix(site.url) for url in urls)


@pytest.fixture
def disk(tmp_path):
    disk = Disk(tmp_path / "audit.jsonl")
    yield disk
    disk.clear()


def site_that_fills(web, disk, room, then=lambda: None):
    def fill(hit):
        disk.fill(room)
        then()
        site.default = Reply()
        return Reply()

    site = web.site(robots("Disallow: /no", "Crawl-delay: 0.01"))
    site.default = fill
    return site


@pytest.mark.parametrize("room", [0, 50, 300])
def test_requests_wait_for_room_and_every_record_is_whole(web, disk, log, queue, room):
    site = site_that_fills(web, disk, room, threading.Timer(0.3, disk.clear).start)
    result = crawl([*site.urls(6), f"{site.url}/no"], ROBOTS_AUDIT_LOG=disk.path, **queue)
    assert (result.reason, len(result.items), len(result.errors)) == ("finished", 6, 1)
    assert disk.sent(site) == site.paths
    events = [each["event"] for each in disk.records()]
    assert (events.count("answer"), events.count("refused"), events[-1]) == (6, 1, "end")
    assert (log.count("cannot be written"), log.count("can be written again")) == (1, 1)


def test_a_disk_that_stays_full_defers_the_requests_and_sends_none(web, disk, log, queue):
    site = site_that_fills(web, disk, 50)
    result = crawl(site.urls(6), ROBOTS_AUDIT_LOG=disk.path, ROBOTS_UNREACHABLE_WAIT=0.7, **queue)
    assert (result.reason, len(site.pages)) == ("robots_deferred", 1)
    assert disk.sent(site) == site.paths
    assert [(error.reason, error.is_passing) for error in result.errors] == [
        ("audit_log", True)
    ] * 5
    assert log.count(f"for {site.host} fail", logging.ERROR) == 1
    assert log.count("records that could not be written", logging.ERROR) == 1


def test_a_jobdir_keeps_the_requests_for_when_there_is_room(web, disk, tmp_path):
    site = site_that_fills(web, disk, 50)
    settings = {"ROBOTS_AUDIT_LOG": disk.path, "JOBDIR": str(tmp_path / "job")}
    first = crawl(site.urls(6), ROBOTS_UNREACHABLE_WAIT=0.2, **settings)
    assert (first.reason, first.errors, len(site.pages)) == ("robots_deferred", [], 1)
    disk.clear()
    assert crawl(**settings).reason == "finished"
    assert disk.sent(site) == site.paths == [f"/p{number}" for number in range(6)]


def test_half_a_line_does_not_spoil_another_jobs_next(disk):
    ours, theirs = LineFile(disk.path), LineFile(disk.path)
    disk.fill(5)
    with pytest.raises(OSError, match="only 5 of 11 bytes"):
        ours.append(b'{"job": 1}\n')
    disk.clear()
    theirs.append(b'{"job": 2}\n')
    assert disk.records() == [{"job": 2}]


def test_half_a_line_that_cannot_be_blanked_is_ended_before_the_next(disk, tmp_path):
    file = LineFile(disk.path)
    disk.fill(5)
    rotated = disk.path.rename(tmp_path / "rotated")
    disk.path.write_text("new\n")
    with pytest.raises(OSError, match="only 5"):
        file.append(b'{"job": 1}\n')
    disk.clear()
    file.append(b'{"job": 2}\n')
    assert rotated.read_bytes().endswith(b'\n{"job\n{"job": 2}\n')
    assert disk.path.read_text() == "new\n"


def test_one_lost_record_is_in_the_singular(disk, log):
    file = AuditFile(LineFile(disk.path), lambda: 0.0, 60)
    disk.fill()
    file.close(b"9\n")
    assert log.count("lacks 1 record that") == 1


def test_only_records_that_prove_nothing_are_lost_when_too_many_are_held(disk, log, monkeypatch):
    monkeypatch.setattr(audit_log, "_HELD_BYTES", 4)
    file = AuditFile(LineFile(disk.path), lambda: 0.0, 60)
    disk.fill()
    for number in range(5):
        file.write(b"%d\n" % number, is_vital=number == 4)
    disk.clear()
    file.close(b"9\n")
    assert (disk.records(), log.count("lacks 2 records")) == ([0, 1, 4, 9], 1)
