"""Times every feature beside its peer: `python -m benchmarks [MODULE | MODULE.PART ...]`."""

import argparse
import compileall
import os
import platform
from importlib import import_module
from importlib.metadata import version

from tests.support.programs import ROOT, SHARED_DATA

MODULES = ["crawls", "interfaces", "limits", "libraries", "scale", "recrawl", "report"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MODULES)} (default: all)")
    names = parser.parse_args().names or MODULES
    if not SHARED_DATA.is_dir():
        parser.error(f"the corpus of robots.txt files is not in {SHARED_DATA}")
    parts = []
    for name in names:
        module, _, part = name.partition(".")
        offered = import_module(f"benchmarks.{module}").PARTS if module in MODULES else []
        if not (chosen := [each for each in offered if part in ("", each.__name__)]):
            parser.error(f"no such benchmark: {name}")
        parts += chosen
    # Crawlers and commands start as a user's do: from byte code, and with buffered output.
    compileall.compile_dir(ROOT / "scrapy_robots_ext", quiet=1)
    os.environ.pop("PYTHONUNBUFFERED", None)
    peers = ", ".join(f"{name} {version(name)}" for name in ("Scrapy", "Protego"))
    print(f"Python {platform.python_version()} on {platform.machine()}, {peers}")
    for part in parts:
        part()


if __name__ == "__main__":
    main()
