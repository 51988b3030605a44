"""The texts of an entry, an image, a video or a news story, by tag name."""

from collections.abc import Iterable

from .layout import Element


class Record:
    """Says which of a layout's values make up each text."""

    def __init__(self, texts: dict[str, list[list[int]]]) -> None:
        """Each name has the positions of the texts in each of its elements."""
        self._empty = dict.fromkeys(texts, "")
        self._single: list[tuple[str, int]] = []
        self._joined: list[tuple[str, list[tuple[str, int]]]] = []
        for name, elements in texts.items():
            # Repeats are joined with commas, and the parts of one text with spaces.
            parts = [(" " if n else ", ", at) for each in elements for n, at in enumerate(each)]
            if len(parts) == 1:
                self._single.append((name, parts[0][1]))
            elif parts:
                self._joined.append((name, [("", parts[0][1]), *parts[1:]]))

    def read(self, values: list[str], start: int = 0) -> dict[str, str]:
        record = self._empty.copy()
        for name, at in self._single:
            record[name] = values[start + at]
        for name, parts in self._joined:
            record[name] = "".join([before + values[start + at] for before, at in parts])
        return record


def fields_of(children: Iterable[Element]) -> Record:
    """Take each element's text. Of several with one name, the last counts."""
    return Record({each.name: [each.all_texts() if each.texts else []] for each in children})


def leaves_of(element: Element) -> Record:
    """Take the texts at any depth below the element."""
    leaves: dict[str, list[list[int]]] = {}
    pending = element.children[::-1]
    while pending:
        child = pending.pop()
        if child.children and not child.texts:
            pending += child.children[::-1]
        else:
            leaves.setdefault(child.name, []).append(child.all_texts())
    return Record(leaves)
