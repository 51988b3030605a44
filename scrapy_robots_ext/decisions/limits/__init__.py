"""What a site's answers say about its rate limit. No I/O, and the time is passed in."""

from .limit import Limit
from .values import Action, Answer, Flight, Hold, Lesson, Outcome, Patience

__all__ = ["Action", "Answer", "Flight", "Hold", "Lesson", "Limit", "Outcome", "Patience"]
