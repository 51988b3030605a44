"""Reads the manual's pages, and runs their examples."""

import re

from .programs import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), re.DOTALL | re.MULTILINE)


def run_examples(name):
    names = {}
    for block in blocks(name):
        exec(block, names)
    return names
