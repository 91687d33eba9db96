"""The `toml` format: an array of tables, tables keyed by id or by job, or a single record."""

import tomllib
from datetime import date, time
from typing import Any

from console.records.store import StoreTraits
from console.records.tables.documents import DocumentStore


class TomlStore(DocumentStore):
    """Reads TOML."""

    traits = StoreTraits(label="TOML", has_keyed_records=True)

    def parse(self, data: bytes) -> Any:
        """Parse TOML. Raises ValueError if it is not that, or is empty as a file that is being rewritten is."""
        if not data.strip():
            raise ValueError("empty")
        try:
            return _with_times_as_text(tomllib.loads(data.decode("utf-8-sig", "replace")))
        except RecursionError:
            raise ValueError("nested too deeply") from None


def _with_times_as_text(value: Any) -> Any:
    """Return a value with each date and time in it as ISO 8601, as the other formats give them."""
    if isinstance(value, dict):
        return {key: _with_times_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_times_as_text, value))
    return value.isoformat() if isinstance(value, date | time) else value
