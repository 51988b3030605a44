"""The package's shape: a core that knows no feature, with no circle of imports."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from .support.programs import ROOT

PACKAGE = "scrapy_robots_ext"
FEATURES = ("limits", "store", "sitemaps", "recrawl", "audit", "commands", "integrations")
SCRAPYS_SIDE = ("scrapy.", "twisted.", "asyncio.")
FORBIDDEN = {
    "policy": SCRAPYS_SIDE,
    "formats": (*SCRAPYS_SIDE, f"{PACKAGE}.policy.", "time.", "os.", "pathlib.", "socket."),
}


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (f"{alias.name}." for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}." for alias in node.names)


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_a_layer_imports_nothing_above_it(layer):
    found = [
        (path.name, name)
        for path in (ROOT / PACKAGE / layer).rglob("*.py")
        for name in imports_of(path)
    ]
    assert found
    assert [each for each in found if each[1].startswith(FORBIDDEN[layer])] == []


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_module_imports_itself_through_others():
    modules = {module_name(path): path for path in (ROOT / PACKAGE).rglob("*.py")}
    graph = {}
    for name, path in modules.items():
        imported = (each.removesuffix(".") for each in imports_of(path))
        owners = (each if each in modules else each.rpartition(".")[0] for each in imported)
        graph[name] = {each for each in owners if each in modules}
    assert graph[f"{PACKAGE}.wiring"]
    TopologicalSorter(graph).prepare()


def test_nothing_keeps_the_wiring_or_is_handed_it():
    users = [
        path
        for path in (ROOT / PACKAGE).rglob("*.py")
        if f"{PACKAGE}.wiring.Wiring." in imports_of(path)
    ]
    assert users
    for path in users:
        text = path.read_text()
        assert not re.search(r"self\.\w+ = (wiring|Wiring\.\w+\(\w+\))$", text, re.MULTILINE), path
        assert not re.search(r"\w: Wiring\b", text), path


def test_only_the_wiring_imports_a_feature_into_the_core():
    features = tuple(f"{PACKAGE}.{name}." for name in FEATURES)
    importers = {
        module_name(path)
        for path in (ROOT / PACKAGE).rglob("*.py")
        if any(name.startswith(features) for name in imports_of(path))
    }
    assert {name for name in importers if not f"{name}.".startswith(features)} == {
        f"{PACKAGE}.wiring"
    }


def test_no_class_name_is_used_twice():
    names = Counter(
        node.name.lstrip("_")
        for path in (ROOT / PACKAGE).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert names["Admission"] == 1
    assert [name for name, times in names.items() if times > 1] == []


def test_every_private_meta_key_is_listed_in_one_module():
    defines_one = re.compile(r'"_robots_\w+"').search
    paths = (ROOT / PACKAGE).rglob("*.py")
    assert [path.name for path in paths if defines_one(path.read_text())] == ["meta_keys.py"]


PLAIN_CRAWL = """
import sys, scrapy.crawler

process = scrapy.crawler.CrawlerProcess({"ADDONS": {"scrapy_robots_ext.Addon": 100}})
process.crawl(scrapy.Spider, name="plain", start_urls=sys.argv[1:])
process.start()
print(*sys.modules)
"""


def test_a_plain_crawl_loads_no_integration_history_or_report(web):
    site = web.site()
    command = [sys.executable, "-c", PLAIN_CRAWL, *site.urls(2)]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    folders = {name.split(".")[1] for name in loaded if name.startswith(f"{PACKAGE}.")}
    assert len(site.pages) == 2
    assert folders & set(FEATURES) == {"limits", "store"}


def test_the_architecture_page_names_every_part_and_only_files_that_exist():
    page, package = (ROOT / "docs/architecture.md").read_text(), ROOT / PACKAGE
    parts = [path for path in package.iterdir() if path.name[0] != "_" and path.stem != "py"]
    names = [f"`{path.name}/`" if path.is_dir() else f"`{path.stem}`" for path in parts]
    assert [name for name in names if name not in page] == []
    files = {name for name in re.findall(r"`([\w/]+\.py)`", page) if not name.startswith("tests")}
    assert [name for name in files if not any(package.rglob(name))] == []
