import pytest


@pytest.fixture
def few_random_sequences(monkeypatch):
    """For tests of the four rules, to which the sequences only add time."""
    monkeypatch.setattr("mcproof.explore.state.sequences._RANDOM", 0)
    monkeypatch.setattr("mcproof.explore.state.sequences._MOST_ENTITIES", 1)
