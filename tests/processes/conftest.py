import json
import subprocess

import pytest

from ..support.crawling import LOOP_SETTINGS
from ..support.programs import ROOT, SCRAPY, as_options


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
