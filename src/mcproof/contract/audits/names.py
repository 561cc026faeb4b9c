"""What the names of one server's tools have in common."""

from collections import Counter
from collections.abc import Collection

from mcproof.heuristics.words import split


def prefixes_of(names: Collection[str]) -> set[str]:
    """The first words that a third or more of the names have, as a server's own mark: the `git` of `git_log`."""
    firsts = Counter(words[0] for words in map(split, names) if len(words) > 1)
    return {word for word, number in firsts.items() if number >= max(2, len(names) / 3)}
