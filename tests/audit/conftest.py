import argparse
import json
from dataclasses import dataclass

import pytest
from scrapy.settings import Settings

from scrapy_robots_ext.commands import RobotsCommand
from scrapy_robots_ext.commands.report import report as run_report


@dataclass
class Report:
    code: int
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def faults(self):
        return [(each["breach"], each["url"].split("/", 3)[3]) for each in self.json["faults"]]

    @property
    def shop(self):
        return self.json["sites"]["shop.example"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "audit").mkdir()
    return tmp_path / "audit"


@pytest.fixture
def report(capsys):
    """Runs `scrapy robots report` in this process."""

    def report(*words, **settings):
        command, parser = RobotsCommand(), argparse.ArgumentParser()
        command.settings = Settings(settings)
        command.add_options(parser)
        opts, paths = parser.parse_known_args(list(map(str, words)))
        capsys.readouterr()
        return Report(run_report(paths, opts, command.settings.get), capsys.readouterr().out)

    return report


@pytest.fixture
def judge(report, folder):
    """Writes the jobs' logs, and reports on them as JSON."""

    def judge(*jobs, options=()):
        for job in jobs:
            job.write(folder)
        return report(folder, "--json", *options)

    return judge
