"""Imports point down only, and never in a circle."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from .support.programs import ROOT

PACKAGE = "scrapy_robots_ext"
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
