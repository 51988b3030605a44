"""Times every feature beside its peer: `python -m benchmarks [NAME...] [--corpus DIR]`."""

import argparse
import compileall
import os
import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from tests.support.programs import ROOT

NAMES = [
    "parser",
    "sitemaps",
    "many_sites",
    "directives",
    "cpu",
    "pacing",
    "limits",
    "limits_simulated",
    "memory",
    "stores",
    "cluster",
    "command",
    "report",
    "browser",
    "hanging",
    "recrawl",
    "stress",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--corpus", type=Path, help="a folder of real robots.txt files")
    parser.add_argument("--chart", type=Path, help="pacing: write the chart to this file")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    # Crawlers and commands start as a user's do: from byte code, and with buffered output.
    compileall.compile_dir(ROOT / "scrapy_robots_ext", quiet=1)
    os.environ.pop("PYTHONUNBUFFERED", None)
    peers = ", ".join(f"{name} {version(name)}" for name in ("Scrapy", "Protego", "lxml"))
    print(f"Python {platform.python_version()} on {platform.machine()}, {peers}")
    for name in options.names or NAMES:
        print(f"\n## {name}", flush=True)
        import_module(f"benchmarks.{name}").run(options)


if __name__ == "__main__":
    main()
