"""Logs as they are really kept: many, packed, copied, joined, cut and mixed with other files."""

import gzip
import lzma
import os
import random
import resource
import tracemalloc

import pytest

from scrapy_robots_ext.audit.report import reading as reading
from scrapy_robots_ext.commands.output import CommandError

from ..support.programs import ROOT
from .logs import Job

GOOD = Job().robots("Crawl-delay: 1").every(2, 5)
LINES = GOOD.lines()
WHOLE = b"".join(LINES)


def test_a_log_of_the_first_release_opens_whole(report):
    found = report(ROOT / "tests" / "data" / "audit-0.1.0.jsonl", "--json").json
    assert (found["runs"], found["faults"], found["unreadable"]) == (2, [], [])
    assert found["hosts"]["127.0.0.2"] == {
        "pages": 3,
        "refusals": {"Disallow: /p0": 1},
        "dropped": {"nofollow": 1},
        "delay": 0.2,
        "smallest_gap": 0.201193,
    }
    assert found["sites"]["127.0.0.2"]["outcome"] == "kept"
    assert found["hosts"]["127.0.0.4"]["refusals"] == {"unreachable": 1}
    assert found["bypasses"] == ["http://127.0.0.3:34885/x"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.jsonl.gz": gzip.compress(WHOLE)},
        {"deep/er/a": gzip.compress(b"".join(LINES[:3])) + gzip.compress(b"".join(LINES[3:]))},
        {"a.jsonl": b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n\r\n").rstrip()},
        {"a.jsonl": WHOLE, "copy.jsonl.gz": gzip.compress(WHOLE), "twice.jsonl": WHOLE * 2},
        {"a.jsonl": b"".join(LINES[4:]), "a.jsonl.1": b"".join(LINES[:4])},
        {"a.jsonl": b"".join(reversed(LINES))},
    ],
    ids=["gzip", "gzip members", "Windows", "copies", "rotated", "unsorted"],
)
def test_however_a_log_is_kept_the_report_is_the_same(report, folder, tmp_path, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    done = report(folder, folder / next(iter(files)), "--json")
    assert (done.code, done.text) == (0, report(GOOD.write(tmp_path), "--json").text)


def test_linked_folders_are_followed_but_not_in_circles(report, folder, tmp_path):
    GOOD.write(tmp_path / "elsewhere")
    (folder / "link").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    assert report(folder, "--json").shop["requests"] == 5


def test_more_jobs_are_merged_than_files_can_be_open(report, folder):
    for number in range(300):
        Job(f"r{number}").robots("Crawl-delay: 1").every(300, 2, at=number * 7 % 300).write(folder)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/dev/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 20, limits[1]))
    try:
        done = report(folder, "--json")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (done.code, done.json["runs"], done.shop["requests"]) == (0, 300, 600)


@pytest.mark.parametrize("seed", range(10))
def test_lines_come_out_in_order_and_once(monkeypatch, seed):
    monkeypatch.setattr(reading, "_BATCH", 37)
    monkeypatch.setattr(reading, "_BLOCK", 5)
    chance = random.Random(seed)
    times = [chance.randrange(300) for _ in range(seed * 60)]
    lines = [(float(time), b"%03d %d" % (time, chance.randrange(3))) for time in times]
    found = [line for batch in reading.TimeOrder(lines) for line in batch]
    assert sorted(found) == sorted({line for _, line in lines})
    assert [line[:3] for line in found] == sorted(line[:3] for line in found)


def test_memory_does_not_grow_with_the_records(report, folder, monkeypatch, capsys):
    def peak(count):
        Job().robots("Crawl-delay: 1").every(2, count).write(folder)
        tracemalloc.start()
        try:
            assert report(folder).code == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(reading, "_BATCH", 500)
    assert peak(20_000) < 1.3 * peak(2000)


@pytest.mark.parametrize(
    "bad",
    [
        LINES[3][:40] + b"\n",
        b"\0" * 99 + b"\n",
        b"[" * 100_000 + b"\n",
        b"null\n",
        LINES[3].replace(b'"sent"', b'"sfnt"'),
        LINES[3].replace(b'"time":', b'"time":NaN,"was":'),
        LINES[3].replace(b'"time":', b'"time":1e300,"was":'),
        LINES[3].replace(b'"url":', b'"url":5,"was":'),
        LINES[3].replace(b"https", b"htt\xff"),
        LINES[3].replace(b"https://", b""),
        # Another job's record follows on the same line.
        LINES[3][:40],
    ],
    ids=range(11),
)
def test_a_damaged_line_is_named_and_spoils_no_other(report, folder, bad):
    (folder / "a.jsonl").write_bytes(b"".join([*LINES[:3], bad, *LINES[4:]]))
    done = report(folder, "--json")
    assert (done.code, done.json["unreadable_lines"], done.shop["requests"]) == (1, [4], 4)
    assert f"Unreadable: line 4 of {folder}/a.jsonl" in report(folder).text


def test_damage_far_outside_the_period_does_not_count(report, folder):
    GOOD.write(folder)
    old = Job("old", -900_000).sent(-899_000).lines()
    (folder / "old.jsonl").write_bytes(b"".join([old[0], old[1][:40], b"\n", old[2]]))
    assert (report(folder).code, report(folder, "--since", "2026-03-03").code) == (1, 0)


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:-30], lambda data: data[:-8] + bytes(8), lambda data: data[:12]],
    ids=["cut", "wrong checksum", "only a header"],
)
def test_a_damaged_gzip_file_is_named_and_is_no_pass(report, folder, spoil):
    Job("b", -999).write(folder)
    (folder / "a.gz").write_bytes(spoil(gzip.compress(WHOLE)))
    done = report(folder)
    assert (done.code, f"{folder}/a.gz is a damaged gzip file" in done.text) == (1, True)


def test_a_fault_before_the_damage_in_a_gzip_file_is_still_found(report, folder):
    job = Job().robots("Disallow: /p1$").every(1, 500)
    (folder / "a.gz").write_bytes(gzip.compress(b"".join(job.lines()))[:-500])
    assert report(folder, "--json").faults == [("forbidden", "p1")]


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("README.md", b"# Logs\n", 0),
        ("scrapy.log", b"2026-03-03 [scrapy] INFO: Spider opened\n" * 2000, 0),
        ("items.jl", b'{"name": "x", "v": 7}\n', 0),
        (".DS_Store", b"\0\0\0\1Bud1", 0),
        ("new.jsonl", b"", 0),
        ("b.jsonl", b"what is this\n", 1),
        ("b.log", LINES[0][:3], 1),
        ("b.log.xz", lzma.compress(WHOLE), 1),
        ("b.txt", WHOLE.decode().encode("utf-16"), 1),
    ],
    ids=range(9),
)
def test_another_file_is_named_and_passes_only_if_it_cannot_be_a_log(
    report, folder, name, content, code
):
    GOOD.write(folder)
    (folder / name).write_bytes(content)
    done = report(folder)
    assert (done.code, name in done.text) == (code, True)


def test_naming_a_file_that_is_no_log_is_an_error(report, folder):
    (folder / "notes").write_text("notes\n")
    with pytest.raises(CommandError, match="found no audit log in"):
        report(folder)
    with pytest.raises(CommandError, match="notes is not an audit log"):
        report(GOOD.write(folder), folder / "notes")


def test_a_host_that_damaged_logs_do_not_show_is_not_cleared(report, folder):
    (folder / "a.jsonl").write_bytes(WHOLE + LINES[3][:40])
    assert report(folder, "--host", "other.example", "--json").json["outcome"] == "unproven"


def test_a_later_version_is_an_error(report, folder):
    (folder / "a.jsonl").write_bytes(WHOLE + b'{"v":2,"run":"b","event":"new"}\n')
    with pytest.raises(CommandError, match="line 9 has the unknown version 2"):
        report(folder)


def test_the_page_is_never_written_over_a_log(report, folder):
    path = GOOD.write(folder)
    with pytest.raises(CommandError, match="would overwrite"):
        report("--html", path, Job("b").write(folder))
    assert path.read_bytes() == WHOLE


@pytest.mark.parametrize(("lines", "rest"), [(11, "1 more line of"), (12, "2 more lines of")])
def test_damaged_lines_past_the_tenth_are_counted(report, folder, lines, rest):
    (folder / "a.jsonl").write_bytes(b"".join([*LINES[:3], *[b"{\n"] * lines, *LINES[3:]]))
    assert f"Unreadable: {rest}" in report(folder).text
