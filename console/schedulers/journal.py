"""Reading the journal: once for the past, then only what was added."""

from collections.abc import Sequence

import msgspec

from console.schedulers.machine import Machine, session_env

JOURNAL_ACCESS_FIX = "run runroll as root, or add this user to the group systemd-journal"
_FIELDS = (
    "MESSAGE,MESSAGE_ID,SYSLOG_PID,_PID,UNIT,USER_UNIT,INVOCATION_ID,USER_INVOCATION_ID,"
    "JOB_TYPE,JOB_RESULT,UNIT_RESULT,EXIT_CODE,EXIT_STATUS"
)
_JOURNALCTL = ("journalctl", "--no-pager", "--quiet", "--all", "--output=json", f"--output-fields={_FIELDS}")


class JournalRecord(msgspec.Struct, frozen=True, gc=False):
    """One entry of the journal."""

    time: float
    fields: dict[str, object]

    def __getitem__(self, name: str) -> str:
        """Return a field as text, or "" if it is missing."""
        value = self.fields.get(name)
        if isinstance(value, str):
            return value
        if isinstance(value, list) and all(type(byte) is int for byte in value):  # how it spells unprintable text
            return bytes(value).decode("utf-8", "replace")
        return ""


class JournalReader:
    """Reads the records that fit some of journalctl's matches. Each method raises OSError if journalctl fails."""

    def __init__(self, machine: Machine, matches: Sequence[str]) -> None:
        self.machine = machine
        self.matches = matches
        self._position = ""  # the option that makes journalctl go on from the last reading

    def oldest_time(self, matches: Sequence[str]) -> float | None:
        """Return the time of the oldest record with these matches that the caller may see, or None if there is none."""
        # journalctl has no way, the same in every release, to print only the first.
        records = self._run("/bin/sh", "-c", '"$@" | head -n 1', "sh", *_JOURNALCTL, *matches)
        return records[0].time if records else None

    def read_since(self, since: float) -> list[JournalRecord]:
        """Return the records from this time on. `read_new` goes on from the last of them."""
        self._position = f"--since={_time_argument(since)}"
        return self.read_new()

    def read_new(self) -> list[JournalRecord]:
        """Return the records that were added since the last reading."""
        records = self._run(*_JOURNALCTL, self._position, *self.matches)
        if records:
            self._position = f"--after-cursor={records[-1]['__CURSOR']}"
        return records

    def read_between(self, since: float, before: float, matches: Sequence[str]) -> list[JournalRecord]:
        """Return the records from `since` up to `before` that fit `matches`, in place of the reader's own matches.

        The records end just where those of `read_since(before)` begin.
        """
        limits = (f"--since={_time_argument(since)}", f"--until={_time_argument(before)}")
        return [record for record in self._run(*_JOURNALCTL, *limits, *matches) if record.time < int(before)]

    def _run(self, *argv: str) -> list[JournalRecord]:
        """Run a journalctl command, and return the records that it prints."""
        output = self.machine.run(argv, session_env(None), None)
        matched_nothing = output.code == 1 and not output.err  # that is how --grep says so
        if output.code != 0 and not matched_nothing:
            raise OSError(output.error_message)
        return _parse_records(output.out)


def _time_argument(time: float) -> str:
    return f"@{max(int(time), 0)}"


def _parse_records(text: str) -> list[JournalRecord]:
    try:
        rows = msgspec.json.Decoder(dict[str, object]).decode_lines(text.encode("utf-8", "replace"))
        return [JournalRecord(int(str(row["__REALTIME_TIMESTAMP"])) / 1e6, row) for row in rows]
    except (KeyError, ValueError) as error:
        raise OSError(f"journalctl printed something unexpected: {error}") from None
