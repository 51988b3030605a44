"""The ways in which servers limit a client. Each says whether it serves a request at a time.

`rate` is the pages a second that it allows in the long run, and `burst` how many it allows at once.
"""

from collections import deque
from math import floor, inf


class Limiter:
    rate, burst, head_start = inf, 0, 0

    def serves(self, now, until):
        """Judge a request that arrives now, and would keep the server busy until a time."""
        return True


class Bucket(Limiter):
    def __init__(self, rate, burst):
        self.rate, self.burst = rate, burst
        self.tokens, self.head_start, self.at = burst, burst, None

    def serves(self, now, until):
        if self.at is not None:
            self.tokens = min(self.burst, self.tokens + (now - self.at) * self.rate)
        self.at = now
        if self.tokens < 1:
            return False
        self.tokens -= 1
        return True

    def quota(self, now):
        return floor(self.tokens), (self.burst - self.tokens) / self.rate


class FixedWindow(Limiter):
    def __init__(self, count, seconds, phase=0.0):
        self.rate, self.burst, self.seconds, self.phase = count / seconds, count, seconds, phase
        self.ends, self.used = -inf, 0

    def serves(self, now, until):
        if now >= self.ends:
            self.ends = (floor(now / self.seconds + self.phase) + 1 - self.phase) * self.seconds
            self.used = 0
        self.used += 1
        return self.used <= self.burst

    def quota(self, now):
        return max(0, self.burst - self.used), self.ends - now


class SlidingWindow(Limiter):
    def __init__(self, count, seconds):
        self.rate, self.burst, self.seconds = count / seconds, count, seconds
        self.served = deque()

    def serves(self, now, until):
        while self.served and self.served[0] <= now - self.seconds:
            self.served.popleft()
        if len(self.served) >= self.burst:
            return False
        self.served.append(now)
        return True

    def quota(self, now):
        return self.burst - len(self.served), self.served[0] + self.seconds - now


class Connections(Limiter):
    def __init__(self, count, latency):
        self.rate, self.burst, self.busy = count / latency, count, []

    def serves(self, now, until):
        self.busy = [end for end in self.busy if end > now]
        if len(self.busy) >= self.burst:
            return False
        self.busy.append(until)
        return True


class Banning(Limiter):
    """Refuses everything for a while once the inner limit is crossed."""

    def __init__(self, inner, seconds=60):
        self.inner, self.seconds, self.bans = inner, seconds, []
        self.rate, self.burst = inner.rate, inner.burst

    def serves(self, now, until):
        if self.bans and now < self.bans[-1] + self.seconds:
            return False
        if not (serves := self.inner.serves(now, until)):
            self.bans.append(now)
        return serves


class Changing(Limiter):
    def __init__(self, before, at, after):
        self.before, self.at, self.after = before, at, after

    def serves(self, now, until):
        return (self.before if now < self.at else self.after).serves(now, until)


class Closed(Limiter):
    def serves(self, now, until):
        return False


class RenewingBan(Banning):
    """Each request during the ban starts it anew."""

    def serves(self, now, until):
        if self.bans and now < self.bans[-1] + self.seconds:
            self.bans.append(now)
        return super().serves(now, until)


def outage(start, seconds):
    return Changing(Limiter(), start, Changing(Closed(), start + seconds, Limiter()))
