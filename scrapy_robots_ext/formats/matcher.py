"""Finds the longest pattern that matches a path (RFC 9309 2.2.2 and 2.2.3)."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from itertools import count, repeat

from .escapes import (
    encode_pattern,
    end_of_escaped,
    has_stray_percent,
    longest_fixed_part,
    special_bytes,
    unescape_separators,
)
from .urls import END

# A rank packs a pattern's length, whether it is an Allow, and its place (earlier is higher)
# into one integer, so that the best match is simply the largest.
IS_ALLOW = 1 << 23
_LAST_PLACE = IS_ALLOW - 1
_FIRST_ALLOW = IS_ALLOW + _LAST_PLACE
_PER_CHARACTER = 2 * IS_ALLOW

# The rank, the longest literal part, and all that follows the first star.
_Wildcard = tuple[int, str, str]
# The wildcard patterns of one head, the head's length, and those of the next shorter head.
_Chain = tuple[list[_Wildcard], int, "_Chain | None"]


def place_of(rank: int) -> int:
    return _LAST_PLACE - (rank & _LAST_PLACE)


class Matcher:
    """Patterns indexed by their head, the literal text before the first star.

    The heads are sorted and each is linked to its longest prefix, so one bisection finds
    all that a path starts with. The parts after a star are found left to right and never
    revisited: the worst case is one scan of the path for each wildcard pattern.
    """

    __slots__ = ("_chains", "_heads", "_prefixes", "_ranks", "has_stray_percent")

    def __init__(
        self,
        patterns: list[str],
        places: Iterable[int] = (),
        allows: Iterable[int] = (),
        *,
        first_wins: bool = False,
    ) -> None:
        """`place_of` gives back a matching pattern's place, which by default is its index."""
        # Without `strict`, which costs as much as a rule does.
        rules = zip(patterns, places or count(), allows or repeat(0), special_bytes(patterns))  # noqa: B905
        self.has_stray_percent = False
        literal, wildcards = self._index(rules, 0 if first_wins else _PER_CHARACTER)
        self._heads = heads = sorted(literal)
        prefixes, ranks = [0] * len(heads), [0] * len(heads)
        chains: list[_Chain | None] = [None] * len(heads)
        prefix = 0
        for node, head in enumerate(heads):
            # This is `not head.startswith(...)`, in half the time.
            while prefix and head.removeprefix(heads[prefix]) == head:
                prefix = prefixes[prefix]
            rank = literal[head]
            ranks[node] = rank if rank > ranks[prefix] else ranks[prefix]
            if head in wildcards:
                wildcards[head].sort(reverse=True)
                chains[node] = (wildcards[head], len(head), chains[prefix])
            else:
                chains[node] = chains[prefix]
            prefixes[node] = prefix
            prefix = node
        self._prefixes, self._ranks, self._chains = prefixes, array("Q", ranks), chains

    def best(self, path: str) -> int:
        """Return the rank of the best pattern for a path from `path_of`, or 0 for none."""
        heads = self._heads
        node = bisect_right(heads, path) - 1
        while node and path.removeprefix(heads[node]) == path:
            node = self._prefixes[node]
        best = self._ranks[node]
        chain = self._chains[node]
        while chain:
            wildcards, start, chain = chain
            for rank, required, rest in wildcards:
                if required in path:
                    if rank < best:
                        break
                    at = start
                    for part in rest.split("*"):
                        if "%" in part:
                            at = end_of_escaped(path, part, at)
                        elif (at := path.find(part, at)) >= 0:
                            at += len(part)
                        if at < 0:
                            break
                    else:
                        best = rank
                        break
        return best

    def _index(
        self, rules: Iterable[tuple[str, int, int, bytes]], weight: int
    ) -> tuple[dict[str, int], dict[str, list[_Wildcard]]]:
        literal = {"": 0}
        wildcards: dict[str, list[_Wildcard]] = {}
        for head, place, is_allow, special in rules:
            length, rest = len(head), ""
            if special:
                if special.strip(b"*$"):
                    head = encode_pattern(head)
                    length = len(unescape_separators(head))
                    if has_stray_percent(head):
                        self.has_stray_percent = True
                if "$" in head:
                    head = head[:-1].replace("$", "%24") + (END if head[-1] == "$" else head[-1])
                head, _, rest = head.rstrip("*").partition("*")
            elif not head:
                continue
            rank = length * weight + (_FIRST_ALLOW if is_allow else _LAST_PLACE) - place
            if rest:
                required = longest_fixed_part(rest) if "*" in rest or "%" in rest else rest
                wildcards.setdefault(head, []).append((rank, required, rest))
                rank = 0
            if literal.setdefault(head, rank) < rank:
                literal[head] = rank
        return literal, wildcards
