"""Makes numbers, and text from sites and users, fit for a log line or a terminal."""

import re

_USER_INFO = re.compile(r"://[^/?#\s]*@")


def without_credentials(text: str) -> str:
    """Remove the user name and password from every URL in the text."""
    return _USER_INFO.sub("://", text) if "@" in text else text


def printable(text: str) -> str:
    """Return the text without URL credentials, and with control characters escaped."""
    text = without_credentials(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
