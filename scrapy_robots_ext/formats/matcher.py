"""Finds the longest pattern that matches a path (RFC 9309 2.2.2 and 2.2.3)."""

from bisect import bisect_right
from collections.abc import Iterable

from .urls import END, encode, is_literal

# A rank packs a pattern's length, whether it wins ties, and its position (earlier is
# higher) into one integer, so that the best match is simply the largest.
WINS_TIES = 1 << 23
_LAST_POSITION = WINS_TIES - 1
_LENGTH_SHIFT = 24

# The rank, the longest literal part, and all the parts that follow the head.
_Wildcard = tuple[int, str, tuple[str, ...]]
# The wildcard patterns of one head, the head's length, and those of the next shorter head.
_Chain = tuple[list[_Wildcard], int, "_Chain | None"]


def position_of(rank: int) -> int:
    """Return the index, among those given to the matcher, of the pattern with this rank."""
    return _LAST_POSITION - (rank & _LAST_POSITION)


class Matcher:
    """Patterns indexed by their head, the literal text before the first star.

    The heads are sorted and each is linked to its longest prefix, so one bisection finds
    all that a path starts with. The parts after a star are found left to right and never
    revisited: the worst case is one scan of the path for each wildcard pattern.
    """

    __slots__ = ("_chains", "_heads", "_prefixes", "_ranks")

    def __init__(self, patterns: Iterable[str], wins_ties: Iterable[bool]) -> None:
        literal, wildcards = _index(patterns, wins_ties)
        self._heads = heads = sorted(literal)
        self._prefixes = prefixes = [0] * len(heads)
        self._ranks = ranks = [0] * len(heads)
        chains: list[_Chain | None] = [None] * len(heads)
        self._chains = chains
        prefix = 0
        for node, head in enumerate(heads):
            while not head.startswith(heads[prefix]):
                prefix = prefixes[prefix]
            prefixes[node] = prefix
            rank, inherited = literal[head], ranks[prefix]
            ranks[node] = rank if rank > inherited else inherited
            if head in wildcards:
                chains[node] = (sorted(wildcards[head], reverse=True), len(head), chains[prefix])
            else:
                chains[node] = chains[prefix]
            prefix = node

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
            for rank, required, parts in wildcards:
                if required in path:
                    if rank < best:
                        break
                    at = start
                    for part in parts:
                        at = path.find(part, at)
                        if at < 0:
                            break
                        at += len(part)
                    else:
                        best = rank
                        break
        return best


def _index(
    patterns: Iterable[str], wins_ties: Iterable[bool]
) -> tuple[dict[str, int], dict[str, list[_Wildcard]]]:
    literal = {"": 0}
    wildcards: dict[str, list[_Wildcard]] = {}
    order = _LAST_POSITION + 1
    for head, wins in zip(patterns, wins_ties, strict=True):
        order -= 1
        rank = order | WINS_TIES if wins else order
        if is_literal(head):
            rank |= len(head) << _LENGTH_SHIFT
        elif head.startswith(("/", "*")):
            pattern = encode(head)
            rank |= len(pattern) << _LENGTH_SHIFT
            if pattern[-1] == "$":
                pattern = pattern[:-1] + END
            head, _, rest = pattern.replace("$", "%24").partition("*")
            if parts := tuple(filter(None, rest.split("*"))):
                wildcards.setdefault(head, []).append((rank, max(parts, key=len), parts))
                rank = 0
            # Every path starts with a slash, and the empty head must stay free to end chains.
            elif not head:
                head = "/"
        else:
            continue
        if head not in literal or literal[head] < rank:
            literal[head] = rank
    return literal, wildcards
