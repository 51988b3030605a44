"""One contract for every store."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from scrapy_robots_ext.policy.config import show_address
from scrapy_robots_ext.store.backends import Row, StoreError
from scrapy_robots_ext.store.sharing import open_store

from ..support.programs import wait_until

ODD = "k'é\"/\\ %s\n*"


@pytest.fixture(params=["memory", "sqlite", "redis"])
def address(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return "memory://" if request.param == "memory" else f"sqlite://{tmp_path}/store.db"


@pytest.fixture
def store(address):
    with closing(open_store(address)) as store:
        yield store


def put(store, key, value, life=60):
    assert not store.write({key: Row(value, life)}, store.read([key], 0).values, {})


def test_a_row_is_written_only_if_it_is_still_as_it_was_seen(store):
    put(store, ODD, ODD)
    put(store, "b", '{"json": [1]}')
    rows = dict.fromkeys([ODD, "b", "c", "d"], Row("new", 60))
    assert store.write(rows, {ODD: ODD, "d": "gone"}, {}) == {"b", "d"}
    assert store.read([*rows], 0).values == {ODD: "new", "b": '{"json": [1]}', "c": "new"}


def test_a_store_tells_the_time_that_passes(store):
    began, first = time.monotonic(), store.read([], 0).now
    time.sleep(0.02)
    assert 0.019 < store.read([], 0).now - first < time.monotonic() - began + 0.001


def test_rows_and_notes_expire(store):
    rows = {"short": Row("1", 0.05), "long": Row("2", 60)}
    store.write(rows, {}, rows)
    wait_until(lambda: store.read(rows, 0).notes == ["2"])
    wait_until(lambda: store.read(rows, 0).values == {"long": "2"})


def test_each_note_is_read_once_in_order_and_replaces_the_one_of_its_name(store):
    store.write({}, {}, {"b": Row("1", 60), ODD: Row(ODD, 60)})
    first = store.read([], 0)
    store.write({}, {}, {"c": Row("3", 60), "b": Row("4", 60)})
    second = store.read([], first.cursor)
    assert (first.notes, second.notes) == (["1", ODD], ["3", "4"])
    assert store.read([], second.cursor).notes == []
    assert store.read([], 0).notes == [ODD, "3", "4"]


def test_one_call_takes_ten_thousand_rows_and_notes(store):
    rows = {f"turn {number}": Row(str(number), 60) for number in range(10_000)}
    assert not store.write(rows, {}, rows)
    put(store, "file 1", "other")
    reading = store.read(rows, 0)
    assert reading.notes == [reading.values[key] for key in rows] == [*map(str, range(10_000))]
    assert set(store.keys("turn ")) == set(rows)


def test_no_write_is_lost_among_jobs_that_open_the_store_together(address):
    def count(_):
        won = []
        with closing(open_store(address)) as store:
            while len(won) < 50:
                seen = store.read(["n"], 0).values
                if not store.write({"n": Row(str(int(seen.get("n", 0)) + 1), 60)}, seen, {}):
                    won.append(seen.get("n"))
        return won

    if address == "memory://":
        pytest.skip("a memory store belongs to one job")
    with ThreadPoolExecutor(4) as pool:
        assert len({old for olds in pool.map(count, range(4)) for old in olds}) == 200


def test_a_newer_schema_is_refused(tmp_path, redis_server):
    with closing(sqlite3.connect(tmp_path / "new.db")) as database:
        database.execute("PRAGMA user_version = 2")
    with closing(open_store(redis_server.url)) as store:
        put(store, "version", "2")
    for address in (f"sqlite:///{tmp_path}/new.db", redis_server.url):
        with pytest.raises(StoreError, match="version is 2"):
            open_store(address)


def test_a_redis_restart_is_never_missed(redis_server):
    with closing(open_store(redis_server.url)) as store:
        redis_server.stop()
        redis_server.start()
        with pytest.raises(StoreError):
            store.read(["key"], 0)


@pytest.mark.parametrize(
    "address",
    ["redis://u:secret@h/0", "redis://:se/cr@e?t#secret@h/0", "redis://h/0?password=x@secret"],
)
def test_an_address_is_shown_without_its_password(address):
    assert show_address(address) == "redis://h/0"
