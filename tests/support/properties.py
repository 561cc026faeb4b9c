"""What the property tests share. MCPROOF_EXAMPLES sets how many examples each tries."""

import copy
import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    max_examples=int(os.environ.get("MCPROOF_EXAMPLES", "25")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def json_values(texts=st.text()):  # noqa: B008
    scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
    return st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)


def bytes_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=4), max_size=14).map(b"".join)


def text_of(*pieces, most=12):
    """Mostly the pieces that a parser cares about, which plain random text would seldom line up."""
    piece = st.sampled_from(pieces)
    return st.lists(
        st.one_of(piece, piece.map(str), piece.map(format), st.characters(codec="utf-8")), max_size=most
    ).map("".join)


@st.composite
def damaged(draw, document, *texts):
    """The document with up to three parts replaced, renamed or removed, which gets further than random JSON would."""
    document, words = json.loads(json.dumps([document])), st.sampled_from(texts) | st.text(max_size=3)
    for _ in range(draw(st.integers(1, 3))):
        holder, key = draw(st.sampled_from(list(_places(document))))
        change = draw(st.sampled_from(["replace", "replace", "rename", "remove"]))
        if change == "replace" or holder is document:
            holder[key] = draw(
                words | st.sampled_from([[], {}, [[]], [{}], -1, 2**70]).map(copy.deepcopy) | json_values(words)
            )
        elif (value := holder.pop(key)) is not None and change == "rename" and isinstance(holder, dict):
            holder[draw(words)] = value
    return document[0]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
