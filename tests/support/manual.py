"""Reads the manual's pages, and runs their examples."""

import re

from .programs import ROOT

DOCS = ROOT / "docs"
PAGES = {"README.md": ROOT / "README.md"}
PAGES |= {path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))}
# That check reads a callback's source file, which an example does not have.
NO_SOURCE = {"WARN_ON_GENERATOR_RETURN_VALUE": False}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), re.DOTALL | re.MULTILINE)


def run_examples(name):
    names = {}
    for block in blocks(name):
        exec(block, names)
    return names


def block_with(text, language="python"):
    """Return the one example in the whole manual that has this text."""
    (block,) = (each for name in PAGES for each in blocks(name, language) if text in each)
    return block


def example(text):
    """Return the settings and classes that the example with this text defines."""
    exec(block_with(text), names := {})
    return {name: value for name, value in names.items() if name[0].isupper()}
