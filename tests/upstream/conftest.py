import pytest


@pytest.fixture(autouse=True)
def _sandbox_by_default(monkeypatch):
    monkeypatch.delenv("MCPROOF_NO_SANDBOX")
