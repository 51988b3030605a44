"""One contract for every store."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from scrapy_robots_ext.decisions.outcomes import Answer, Source
from scrapy_robots_ext.decisions.shared.board import Board
from scrapy_robots_ext.decisions.stores import MEMORY, Row, StoreError, open_store, show_address

from ..support.programs import wait_until


@pytest.fixture(params=["memory", "sqlite", "redis"])
def address(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return MEMORY if request.param == "memory" else f"sqlite://{tmp_path}/store.db"


@pytest.fixture
def store(address):
    with closing(open_store(address)) as store:
        yield store


def put(store, key, value, life=60):
    return store.update(key, lambda old, now: (Row(value, life), old))


def test_an_update_sees_the_old_value_and_a_read_the_new_one_with_the_time(store):
    assert [put(store, "k'é", "1"), put(store, "k'é", "2")] == [None, "1"]
    before = time.time()
    value, now = store.read("k'é")
    assert value == "2"
    assert before - 0.001 <= now <= time.time()


def test_rows_expire(store):
    put(store, "short", "1", life=0.05)
    put(store, "long", "1")
    wait_until(lambda: store.read("short")[0] is None)
    assert store.read("long")[0] == "1"


def test_turns_pauses_and_files_are_shared(store):
    first, second = Board(store), Board(store)
    assert first.take("a.test", 100) == 0
    assert second.take("a.test", 100) > 0
    first.give_back("a.test", 100)
    assert 50 < second.take("a.test", 100) <= 100
    first.pause("b.test", 100)
    assert 50 < second.pauses()["b.test"] <= 100
    answer = Answer(Source.FILE, 200, "url", b"\xff\0")
    first.save_file("origin", answer)
    assert second.load_file("origin").answer == answer


def test_updates_from_jobs_that_open_the_store_together_are_atomic(address):
    def count(_):
        with closing(open_store(address)) as store:
            add_one = lambda old, now: (Row(str(int(old or 0) + 1), 60), old)  # noqa: E731
            return [store.update("n", add_one) for _ in range(50)]

    if address == MEMORY:
        pytest.skip("a memory store belongs to one job")
    with ThreadPoolExecutor(4) as pool:
        assert len({old for olds in pool.map(count, range(4)) for old in olds}) == 200


def test_version_1_rows_are_read(store):
    turn = '{"holder": null, "lease_end": 0, "holder_gap": 9, "ended": 4e9, "gap": 9, "line": {}}'
    put(store, "turn a.test", turn)
    put(store, "pauses", '{"b.test": 4e9}')
    put(store, "file origin", '["file", 200, "url", "Iw==", 0]')
    board = Board(store)
    assert (board.take("a.test", 1), list(board.pauses())) == (9, ["b.test"])
    assert board.load_file("origin").answer.body == b"#"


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
            store.read("key")


@pytest.mark.parametrize(
    "address",
    ["redis://u:secret@h/0", "redis://:se/cr@e?t#secret@h/0", "redis://h/0?password=x@secret"],
)
def test_an_address_is_shown_without_its_password(address):
    assert show_address(address) == "redis://h/0"
