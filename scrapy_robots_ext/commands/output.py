"""Prints for people or for programs. Text from sites never reaches the terminal raw."""

import json
import os
import sys
from typing import Any

from ..formats.text import printable, without_credentials

OK, FOUND, ERROR = 0, 1, 2


class CommandError(Exception):
    """Ends the command with its message and exit code 2."""


def say(*lines: str) -> None:
    # One look at all of them is far quicker than one at each.
    if printable(whole := "".join(lines)) != whole:
        lines = tuple(map(printable, lines))
    text, encoding = "\n".join([*lines, ""]), sys.stdout.encoding
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def say_json(value: dict[str, Any]) -> None:
    sys.stdout.write(as_json(value) + "\n")


def as_json(value: Any) -> str:
    return json.dumps(_cleaned(value))


def say_table(rows: list[list[str]]) -> None:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def complain(message: str) -> None:
    print(f"scrapy robots: {printable(message)}", file=sys.stderr)


def stop_printing() -> None:
    """For when the reader, such as `head`, has enough. Python flushes once more as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_cleaned(each) for each in value]
    return without_credentials(value) if isinstance(value, str) else value
