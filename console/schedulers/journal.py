"""Reading the journal: once for the past, then only what was added."""

from collections.abc import Sequence

import msgspec

from console.schedulers.machine import Machine
from console.schedulers.manager import session_env

FIX = "run runroll as root, or add this user to the group systemd-journal"
_FIELDS = (
    "MESSAGE,MESSAGE_ID,SYSLOG_PID,_PID,UNIT,USER_UNIT,INVOCATION_ID,USER_INVOCATION_ID,"
    "JOB_TYPE,JOB_RESULT,UNIT_RESULT,EXIT_CODE,EXIT_STATUS"
)
_JOURNALCTL = ("journalctl", "--no-pager", "--quiet", "--all", "--output=json", f"--output-fields={_FIELDS}")


class Record(msgspec.Struct, frozen=True, gc=False):
    time: float
    fields: dict[str, object]

    def __getitem__(self, name: str) -> str:
        value = self.fields.get(name)
        if isinstance(value, list) and all(type(byte) is int for byte in value):  # how it spells unprintable text
            return bytes(value).decode("utf-8", "replace")
        return value if isinstance(value, str) else ""


def _records(text: str) -> list[Record]:
    try:
        rows = msgspec.json.Decoder(dict[str, object]).decode_lines(text.encode("utf-8", "replace"))
        return [Record(int(str(row["__REALTIME_TIMESTAMP"])) / 1e6, row) for row in rows]
    except (KeyError, ValueError) as error:
        raise OSError(f"journalctl printed something unexpected: {error}") from None


class JournalReader:
    """The entries that match. Each method raises OSError if journalctl fails."""

    def __init__(self, machine: Machine, matches: Sequence[str]) -> None:
        self.machine = machine
        self.matches = matches
        self._position = ""

    def begins(self, matches: Sequence[str]) -> float | None:
        """When the oldest such entry that the caller may see was written."""
        # journalctl has no way, the same in every release, to print only the first.
        records = self._run("/bin/sh", "-c", '"$@" | head -n 1', "sh", *_JOURNALCTL, *matches)
        return records[0].time if records else None

    def recent(self, since: float) -> list[Record]:
        self._position = f"--since=@{max(int(since), 0)}"
        return self.more()

    def more(self) -> list[Record]:
        records = self._run(*_JOURNALCTL, self._position, *self.matches)
        if records:
            self._position = f"--after-cursor={records[-1]['__CURSOR']}"
        return records

    def older(self, since: float, before: float, narrowed: Sequence[str]) -> list[Record]:
        """What came before `recent`, for the few jobs that need it."""
        span = (f"--since=@{max(int(since), 0)}", f"--until=@{max(int(before), 0)}")
        return [record for record in self._run(*_JOURNALCTL, *span, *narrowed) if record.time < int(before)]

    def _run(self, *argv: str) -> list[Record]:
        answer = self.machine.run(argv, session_env(None), None)
        if answer.code != 0 and (answer.err or answer.code != 1):  # --grep exits 1, silently, if nothing matches
            raise OSError(answer.complaint)
        return _records(answer.out)
