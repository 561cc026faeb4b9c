"""A record behaves as the dataclass of the same fields does."""

import dataclasses
import inspect
import pickle
from dataclasses import dataclass, field

import pytest

from mcproof import api
from mcproof.model.records import record


def shelf(define):
    @define
    class Shelf:
        name: str
        size: int = 3
        books: list = field(default_factory=list)
        label: str = field(init=False, compare=False)
        locked: bool = field(default=False, kw_only=True, repr=False)

        def __post_init__(self):
            object.__setattr__(self, "label", self.name.upper())

    return Shelf


@pytest.mark.parametrize("how", [{}, {"kw_only": True}, {"slots": True}, {"frozen": True}])
def test_it_takes_the_same_arguments_and_holds_the_same_values(how):
    ours, theirs = shelf(record(public=True, **how)), shelf(dataclass(**how))
    assert str(inspect.signature(ours)) == str(inspect.signature(theirs))
    for given in ({"name": "a"}, {"name": "b", "size": 1, "books": ["Emma"], "locked": True}):
        assert dataclasses.asdict(ours(**given)) == dataclasses.asdict(theirs(**given))
        assert repr(ours(**given)) == repr(theirs(**given))
    assert ours(name="a") == ours(name="a") != ours(name="b")
    assert ours(name="a").books is not ours(name="a").books
    with pytest.raises(TypeError, match=r"Shelf.__init__\(\) missing 1 required .* 'name'"):
        ours()


def test_a_subclass_may_be_the_first_to_make_one():
    class Tall(shelf(record)):
        def __init__(self, name):
            super().__init__(name, size=9)

    assert (Tall("a").size, Tall.__base__("b").size) == (9, 3)


def test_a_public_one_can_be_extended_as_a_dataclass_and_pickled():
    @dataclass(frozen=True, kw_only=True)
    class Mine(api.Server):
        owner: str = "me"

    assert (Mine(url="http://localhost").url, Mine().owner) == ("http://localhost", "me")
    assert pickle.loads(pickle.dumps(api.Policy(allow_writes=True))) == api.Policy(allow_writes=True)


def test_a_default_that_would_never_be_set_is_refused():
    @record
    class Counter:
        seen: list = field(default_factory=list, init=False)

    with pytest.raises(TypeError, match=r"Counter\.seen is no parameter"):
        Counter()
