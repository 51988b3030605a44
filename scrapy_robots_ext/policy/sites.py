"""Which hostnames share one pace."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import translate

from ..formats.urls import bare


class Sites:
    """A site is for pacing alone: rules and credentials belong to an origin."""

    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self._groups = [
            (name, re.compile("|".join(translate(bare(each)) for each in patterns)))
            for name, patterns in groups.items()
            if patterns
        ]

    def key(self, hostname: str) -> str:
        """Return the first group that holds the hostname, or else the name without `www.`."""
        host = bare(hostname)
        for name, pattern in self._groups:
            # Both spellings, so that a group never parts a name from its twin.
            if pattern.match(host) or pattern.match(f"www.{host}"):
                return name
        return host
