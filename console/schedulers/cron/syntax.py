"""The lines of a crontab, as each dialect of cron reads them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from console.schedulers.cron.dialect import CronDialect
from console.schedulers.cron.fields import CronTimes, parse_times

LONGEST_BUSYBOX_LOGGED = 150
_VARIABLE = re.compile(r"""("[^"=]*"|'[^'=]*'|[^\s="']*)[ \t]*=[ \t]*(.*)""", re.DOTALL)
_BLANKS = re.compile(r"[ \t]+")


class CrontabLine(NamedTuple):
    """A line that schedules a command."""

    number: int
    times: CronTimes
    user: str | None  # from the user column
    command: str  # as the shell gets it
    stdin: str | None
    env: dict[str, str]  # what the lines above it set
    written_times: str  # its time fields, as they stand in the file
    logged: bool = True


class CrontabMistake(NamedTuple):
    """A line that cron refuses."""

    number: int
    reason: str
    fix: str


def parse_crontab(
    text: str, dialect: CronDialect, *, user_column: bool
) -> tuple[list[CrontabLine], list[CrontabMistake]]:
    """Return the jobs in a crontab's text, and its mistakes. The system's crontabs have a `user_column`."""
    lines = []
    mistakes = []
    env: dict[str, str] = {}
    rows = text.split("\n")
    for number, row in enumerate(rows, 1):
        row = row.lstrip(" \t")
        if not row or row.startswith("#"):
            continue
        if number == len(rows):
            mistakes.append(CrontabMistake(number, "no newline at its end", "End the last line with a newline."))
        try:
            if variable := _VARIABLE.fullmatch(row):
                env = env | _parse_variable(variable, dialect)  # a copy, since the lines above keep theirs
            else:
                lines.append(_parse_job(number, row, env, dialect, user_column=user_column))
        except ValueError as error:
            mistakes.append(CrontabMistake(number, str(error), _suggest_fix(row)))
    return lines, mistakes


def joined_rows(text: str) -> Iterator[tuple[int, str]]:
    """Yield (line number, text) for each row that is no comment. A final backslash joins a row to the next.

    anacron and BusyBox's crond read their tables so.
    """
    number = 1
    for row in re.split(r"(?<!\\)\n", text):
        joined = row.replace("\\\n", "").strip()
        if joined and not joined.startswith("#"):
            yield number, joined
        number += row.count("\n") + 1


def as_logged(command: str) -> str:
    """Return a command as cron's log spells it: a tab as `^I`, and each byte outside ASCII as an octal escape."""
    if command.isascii() and command.isprintable():
        return command
    return "".join(map(_byte_as_logged, command.encode("utf-8", "surrogateescape")))


def as_logged_by_busybox(command: str) -> str:
    """Return as much of a command as is sure to be in BusyBox's log, whose syslogd cuts long lines short."""
    return as_logged(command)[:LONGEST_BUSYBOX_LOGGED]


def _byte_as_logged(byte: int) -> str:
    if byte >= 128:
        return f"\\{byte:03o}"
    if byte < 32 or byte == 127:
        return f"^{chr(byte ^ 64)}"
    return chr(byte)


def _suggest_fix(row: str) -> str:
    if row.endswith("\r") or row.startswith("\ufeff"):
        return "Save the file with Unix line endings and no byte order mark."
    if row.startswith("export "):
        return "Remove the word export."
    if _VARIABLE.match(row):
        return 'Write NAME="value", with "" for an empty one.'
    return "Correct or remove the line."


def _parse_variable(match: re.Match[str], dialect: CronDialect) -> dict[str, str]:
    """Return the variable that a `NAME=value` line sets. Raises ValueError if cron refuses it."""
    name = match[1].strip("\"'")
    value = match[2].rstrip(" \t\r")
    if not value and dialect.refuses_empty_variable:
        raise ValueError(f"{name}= has no value")
    if not value.startswith(("'", '"')):
        return {name: value}
    if value.find(value[0], 1) != len(value) - 1:
        raise ValueError(f"the quotes in the value of {name} don't enclose it")
    value = value[1:-1]
    if dialect.trims_quoted_variable:
        value = value.rstrip(" \t")
    return {name: value}


def _parse_job(number: int, row: str, env: dict[str, str], dialect: CronDialect, *, user_column: bool) -> CrontabLine:
    """Read a line that schedules a command. Raises ValueError if cron refuses it."""
    is_unlogged = dialect.has_line_flags and row.startswith("-")
    if is_unlogged:
        row = row[1:]
    time_count = 1 if row.startswith("@") else 5
    column_count = time_count + 1  # for the command
    if user_column:
        column_count += 1
    columns = _BLANKS.split(row, maxsplit=column_count - 1)
    columns += [""] * (column_count - len(columns))
    times = parse_times(columns[:time_count], dialect)
    user = columns[time_count] if user_column else None
    if user_column and not columns[-1]:
        raise ValueError("bad command: this file needs a user, then a command, after the schedule")
    command, stdin = _parse_command(columns[-1], dialect)
    return CrontabLine(number, times, user, command, stdin, env, " ".join(columns[:time_count]), logged=not is_unlogged)


def _parse_command(text: str, dialect: CronDialect) -> tuple[str, str | None]:
    """Split a line's last column into the shell's command and its input, which begins after the first bare %.

    The input is None if there is no bare %. Raises ValueError if the text is too long for this cron.
    """
    if dialect.has_line_flags:
        text = re.sub(r"^-n[ \t]+", "", text)
    if dialect.longest_command and len(text.encode("utf-8", "surrogateescape")) > dialect.longest_command:
        raise ValueError(f"the command is longer than {dialect.longest_command} characters")
    bare_percent = next((match for match in re.finditer(r"\\.|%", text) if match[0] == "%"), None)
    if bare_percent is None:
        return _unescape_command(text, dialect), None
    return _unescape_command(text[: bare_percent.start()], dialect), _unescape_input(text[bare_percent.end() :])


def _unescape_command(text: str, dialect: CronDialect) -> str:
    escapes = {"\\%": "%"}
    if not dialect.keeps_double_backslash:
        escapes["\\\\"] = "\\"
    return re.sub(r"\\.", lambda match: escapes.get(match[0], match[0]), text)


def _unescape_input(text: str) -> str:
    """Turn each bare % into a newline, and end the last line, as cron does."""
    escapes = {"%": "\n", "\\%": "%"}
    stdin = re.sub(r"\\?%", lambda match: escapes[match[0]], text)
    if stdin and not stdin.endswith("\n"):
        stdin += "\n"
    return stdin
