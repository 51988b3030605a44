"""Which hostnames share one pace."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import translate


class Sites:
    """A site is for pacing alone: rules and credentials belong to an origin."""

    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self._groups = [
            (name, re.compile("|".join(translate(each.removeprefix("www.")) for each in patterns)))
            for name, patterns in groups.items()
            if patterns
        ]

    def key(self, hostname: str) -> str:
        """Return the first group that holds the hostname, or else the name without `www.`."""
        bare = hostname.removeprefix("www.")
        for name, pattern in self._groups:
            # Both spellings, so that a group never parts a name from its twin.
            if pattern.match(bare) or pattern.match(f"www.{bare}"):
                return name
        return bare
