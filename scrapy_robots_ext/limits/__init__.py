"""What a site's answers say about its rate limit. No I/O, and the time is passed in."""

from .limit import Limit
from .values import AS_USUAL, REFUSING_STATUSES, Action, Flight, Lesson, Outcome, Patience, Result

__all__ = [
    "AS_USUAL",
    "REFUSING_STATUSES",
    "Action",
    "Flight",
    "Lesson",
    "Limit",
    "Outcome",
    "Patience",
    "Result",
]
