import gc
import inspect
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import tarfile

import pytest

from scrapy_robots_ext.policy.clock import Clock

from .support.crawling import LOOP_SETTINGS, STOCK_QUEUE
from .support.loopback import sitecustomize
from .support.programs import ROOT, SCRAPY, SHARED_DATA, RedisServer, as_options
from .support.server import Web


@pytest.fixture(autouse=True)
def _short_collections():
    """A full collection of all that earlier tests have left would stall a crawl for a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_cache_folder(tmp_path, monkeypatch):
    """Keep each test's default store apart, and out of the user's own folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def refused_names(tmp_path_factory, monkeypatch):
    """Fail when a test, or a Python process that it starts, looks up a name that is not local."""
    path = tmp_path_factory.getbasetemp() / "refused-names"
    path.write_text("")
    monkeypatch.setenv("REFUSED_NAMES", str(path))
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(sitecustomize.__file__), prepend=os.pathsep)
    yield path
    assert path.read_text().split() == []


@pytest.fixture
def names(monkeypatch):
    """Stands in for the resolver: a name under .test has the address put in here, or none."""

    def getaddrinfo(host, *args, **kwargs):
        name = os.fsdecode(host or "")
        if name.endswith(".test") and name not in addresses:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return guarded(addresses.get(name, host), *args, **kwargs)

    addresses, guarded = {}, socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    if reactor := sys.modules.get("twisted.internet.reactor"):
        monkeypatch.setattr(reactor.nameResolver, "_getaddrinfo", getaddrinfo)
    return addresses


class Log:
    def __init__(self, caplog):
        self._caplog = caplog
        self.expects_tracebacks = False

    def lines(self, level=logging.DEBUG):
        records = self._caplog.get_records("call")
        ours = (each for each in records if each.name.startswith("scrapy_robots_ext"))
        return [each.getMessage() for each in ours if each.levelno >= level]

    @property
    def warnings(self):
        return self.lines(logging.WARNING)

    def count(self, text, level=logging.INFO):
        return sum(text in line for line in self.lines(level))


@pytest.fixture(autouse=True)
def log(caplog):
    """Our log lines. Also fails any test in which an error was only logged."""
    caplog.set_level(logging.DEBUG, "scrapy_robots_ext")
    log = Log(caplog)
    yield log
    errors = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert log.expects_tracebacks or not [each.getMessage() for each in errors if each.exc_info]


@pytest.fixture
def web():
    with Web() as web:
        yield web


@pytest.fixture(params=[{}, STOCK_QUEUE], ids=["our queue", "gate alone"])
def queue(request):
    return request.param


@pytest.fixture
def redis_server():
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with RedisServer() as server:
        yield server


@pytest.fixture
def start(tmp_path):
    """Starts programs that are killed when the test ends. `output()` waits for one."""
    processes = []

    def start(command, cwd=tmp_path):
        log = tmp_path / f"{len(processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(command, cwd=cwd, stdout=file, stderr=file)
        process.output = lambda: (process.wait(100), log.read_text())[1]
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def job(start):
    def job(urls, **settings):
        addons = json.dumps({"scrapy_robots_ext.Addon": 100})
        quiet = {"TELNETCONSOLE_ENABLED": 0, "REMOTE_CONTROL_ENABLED": 0}
        options = as_options({"ADDONS": addons, **quiet, **LOOP_SETTINGS, **settings})
        spider = ROOT / "tests" / "support" / "spider.py"
        return start([*SCRAPY, "runspider", spider, "-a", f"urls={' '.join(urls)}", *options])

    return job


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test data is not beside the checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def corpus(shared_data):
    with tarfile.open(shared_data / "robots-corpus.tar.xz") as archive:
        files = (member for member in archive if member.isfile())
        return {each.name.rpartition("/")[2]: archive.extractfile(each).read() for each in files}


class FakeTime:
    def __init__(self):
        self.now = 1000.0
        # Midnight UTC when `now` is 1000.
        self.clock = Clock(lambda: self.now, lambda: self.now - 1000 + 20_000 * 86400)


@pytest.fixture
def fake():
    return FakeTime()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Call tests outside the reactor. They block on a crawl, so they also run without one."""
    names = inspect.signature(pyfuncitem.obj).parameters
    pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
    return True
