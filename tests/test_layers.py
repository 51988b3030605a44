"""Imports point down only."""

import ast
from importlib.util import resolve_name

import pytest

from .support.programs import ROOT

PACKAGE = "scrapy_robots_ext"
ABOVE_DECISIONS = ("scrapy.", "twisted.", "asyncio.", f"{PACKAGE}.components.")
FORBIDDEN = {
    "decisions": ABOVE_DECISIONS,
    "formats": (*ABOVE_DECISIONS, f"{PACKAGE}.decisions.", "time.", "os.", "pathlib.", "socket."),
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
