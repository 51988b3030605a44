"""Times every feature beside its peer: `python -m benchmarks [NAME...] [--corpus DIR]`."""

import argparse
import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

NAMES = [
    "parser",
    "sitemaps",
    "directives",
    "cpu",
    "pacing",
    "memory",
    "stores",
    "command",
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
    peers = ", ".join(f"{name} {version(name)}" for name in ("Scrapy", "Protego", "lxml"))
    print(f"Python {platform.python_version()} on {platform.machine()}, {peers}")
    for name in options.names or NAMES:
        print(f"\n## {name}", flush=True)
        import_module(f"benchmarks.{name}").run(options)


if __name__ == "__main__":
    main()
