"""Making what a host sends fit to show. It is only ever data: no text or number in it can upset a screen."""

from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from console.backend.ssh.advice import with_host_in_fix, with_host_in_message
from console.backend.wire.values import Rewriter
from console.model.hosts import SEPARATOR
from console.model.scheduler import Problem
from console.schedule.schedule import parse_schedule
from console.text.sanitizing import sanitize

LONGEST_TEXT = 10_000
EARLIEST, LATEST = -1e10, 2.5e11  # times that can be written as dates


class Incoming(Rewriter):
    """Cleans one host's answers, and puts `prefix` before the names of its jobs."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def decode(self, encoded: Raw, kind: Any) -> Any:
        """Return a value of this type, cleaned. Raise ValueError if it is not one that this version understands."""
        try:
            return self.rewrite(msgspec.json.decode(encoded, type=kind))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(self.text(str(error))) from None

    def text(self, text: str) -> str:
        """Cut a text that is too long, mark its control characters, and name the host in any command in it."""
        if len(text) > LONGEST_TEXT or not text.isprintable():
            text = sanitize(text[:LONGEST_TEXT], multiline=True)
        return with_host_in_message(text, self._prefix)

    def job_name(self, name: str) -> str:
        """Return the name that a job has here, which can't be mistaken for another host's."""
        return self._prefix + self.text(name).replace(SEPARATOR, "_").replace("\n", " ")

    def number(self, number: float) -> float:
        """Bring a time into the range of dates."""
        return max(EARLIEST, min(number, LATEST))

    def struct(self, struct: Struct) -> Struct:
        """Clean a struct. Raise ValueError if it has a time zone or a schedule that a screen could not use."""
        cleaned = super().struct(struct)
        if isinstance(cleaned, Problem):
            return replace(cleaned, fix=with_host_in_fix(cleaned.fix, self._prefix))
        zone = getattr(cleaned, "timezone", None)
        if zone is None:
            return cleaned
        try:
            ZoneInfo(zone)
        except (KeyError, OSError, ValueError):
            raise ValueError(f"there is no time zone {zone} here") from None
        parse_schedule(getattr(cleaned, "schedule", ()), zone)
        return cleaned
