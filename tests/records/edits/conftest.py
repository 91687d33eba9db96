import pytest


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    """Spare direct edits the pause before reading back. A command that a test starts still makes it."""
    monkeypatch.setattr("console.records.edits.batch.SETTLE", 0)
