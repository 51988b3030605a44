"""What was wrong with one sitemap."""

from dataclasses import dataclass


@dataclass(slots=True)
class Faults:
    # Entries that had a fault, and still gave a URL.
    damaged: int = 0
    # Entries, or lines of a text file, that gave no URL.
    dropped: int = 0
    # Places between entries where something other than an entry stands.
    stray: int = 0
    # Why the file was not read to its end. It completes "The sitemap ...".
    cut_short: str | None = None
    # A URL for the log, so that the place can be found.
    first_damaged: str | None = None
