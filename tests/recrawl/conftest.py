import pytest

from scrapy_robots_ext.recrawl import history

from .runs import Runs


@pytest.fixture
def runs(web, tmp_path, monkeypatch):
    runs = Runs(web, tmp_path)
    monkeypatch.setattr(history, "time", runs)
    return runs
