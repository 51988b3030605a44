"""Finds the longest pattern that matches a path (RFC 9309 2.2.2 and 2.2.3)."""

from array import array
from bisect import bisect_right

from .escapes import (
    encode,
    end_of_escaped,
    has_stray_percent,
    is_encoded,
    longest_fixed_part,
    settle,
)
from .records import ALLOW, Record
from .urls import END

# A rank packs a pattern's length, whether it is an Allow, and its line (earlier is higher)
# into one integer, so that the best match is simply the largest.
IS_ALLOW = 1 << 23
_LAST_LINE = IS_ALLOW - 1
_FIRST_ALLOW = IS_ALLOW + _LAST_LINE
_PER_CHARACTER = 2 * IS_ALLOW

# The rank, the longest literal part, and all that follows the first star.
_Wildcard = tuple[int, str, str]
# The wildcard patterns of one head, the head's length, and those of the next shorter head.
_Chain = tuple[list[_Wildcard], int, "_Chain | None"]


def line_of(rank: int) -> int:
    return _LAST_LINE - (rank & _LAST_LINE)


class Matcher:
    """Patterns indexed by their head, the literal text before the first star.

    The heads are sorted and each is linked to its longest prefix, so one bisection finds
    all that a path starts with. The parts after a star are found left to right and never
    revisited: the worst case is one scan of the path for each wildcard pattern.
    """

    __slots__ = ("_chains", "_heads", "_prefixes", "_ranks", "has_stray_percent")

    def __init__(self, rules: list[Record], *, first_wins: bool = False) -> None:
        self.has_stray_percent = False
        literal, wildcards = self._index(rules, 0 if first_wins else _PER_CHARACTER)
        self._heads = heads = sorted(literal)
        prefixes, ranks = [0] * len(heads), [0] * len(heads)
        chains: list[_Chain | None] = [None] * len(heads)
        prefix = 0
        for node, head in enumerate(heads):
            while prefix and not head.startswith(heads[prefix]):
                prefix = prefixes[prefix]
            prefixes[node] = prefix
            rank = literal[head]
            ranks[node] = rank if rank > ranks[prefix] else ranks[prefix]
            if head in wildcards:
                wildcards[head].sort(reverse=True)
                chains[node] = (wildcards[head], len(head), chains[prefix])
            else:
                chains[node] = chains[prefix]
            prefix = node
        self._prefixes, self._ranks, self._chains = array("I", prefixes), array("Q", ranks), chains

    def best(self, path: str) -> int:
        """Return the rank of the best pattern for a path from `path_of`, or 0 for none."""
        heads = self._heads
        node = bisect_right(heads, path) - 1
        while node and not path.startswith(heads[node]):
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
        self, rules: list[Record], weight: int
    ) -> tuple[dict[str, int], dict[str, list[_Wildcard]]]:
        literal = {"": 0}
        wildcards: dict[str, list[_Wildcard]] = {}
        needs_encoding = not is_encoded("".join([rule[2] for rule in rules]))
        for line, field, head in rules:
            if not head or (head[0] != "/" and head[0] != "*"):
                continue
            rank = (_FIRST_ALLOW if field is ALLOW else _LAST_LINE) - line
            if needs_encoding and not is_encoded(head):
                head, star, rest = encode(head).partition("*")
                head = settle(head) + star + rest
                rank += len(settle(head)) * weight
                if has_stray_percent(head):
                    self.has_stray_percent = True
            else:
                rank += len(head) * weight
            if "$" in head:
                head = head[:-1].replace("$", "%24") + (END if head[-1] == "$" else head[-1])
            if "*" in head:
                head, _, rest = head.partition("*")
                if rest := rest.strip("*"):
                    required = longest_fixed_part(rest) if "*" in rest or "%" in rest else rest
                    wildcards.setdefault(head, []).append((rank, required, rest))
                    rank = 0
            if head not in literal or literal[head] < rank:
                literal[head] = rank
        return literal, wildcards
