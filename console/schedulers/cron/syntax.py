"""The lines of a crontab, as Debian's cron, cronie and macOS's cron each read them."""

import re
from typing import NamedTuple

from console.schedulers.cron.fields import When, read_when
from console.schedulers.machine import CronFlavour

LONGEST_DEBIAN_COMMAND = 998
_SETTING = re.compile(r"""("[^"=]*"|'[^'=]*'|[^\s="']*)[ \t]*=[ \t]*(.*)""", re.DOTALL)
_BLANKS = re.compile(r"[ \t]+")


class CrontabLine(NamedTuple):
    number: int
    when: When
    user: str | None  # from the user column
    command: str  # as the shell gets it
    stdin: str | None
    env: dict[str, str]  # what the lines above it set
    logged: bool = True


class Mistake(NamedTuple):
    number: int
    reason: str
    fix: str


def parse_crontab(text: str, flavour: CronFlavour, *, user_column: bool) -> tuple[list[CrontabLine], list[Mistake]]:
    lines, mistakes = [], []
    env: dict[str, str] = {}
    rows = text.split("\n")
    for number, row in enumerate(rows, 1):
        row = row.lstrip(" \t")
        if not row or row.startswith("#"):
            continue
        if number == len(rows):
            mistakes.append(Mistake(number, "no newline at its end", "End the last line with a newline."))
        try:
            if (setting := _setting(row, flavour)) is not None:
                env = env | setting
            else:
                lines.append(_job(number, row, env, flavour, user_column))
        except ValueError as error:
            mistakes.append(Mistake(number, str(error), _fix(row)))
    return lines, mistakes


def _fix(row: str) -> str:
    if row.endswith("\r") or row.startswith("\ufeff"):
        return "Save the file with Unix line endings and no byte order mark."
    if row.startswith("export "):
        return "Remove the word export."
    return 'Write NAME="value", with "" for an empty one.' if _SETTING.match(row) else "Correct or remove the line."


def _setting(row: str, flavour: CronFlavour) -> dict[str, str] | None:
    match = _SETTING.fullmatch(row)
    if match is None:
        return None
    name, value = match[1].strip("\"'"), match[2].rstrip(" \t\r")
    if not value and flavour == "debian":
        raise ValueError(f"{name}= has no value")
    if value[:1] in ("'", '"'):
        if value.find(value[0], 1) != len(value) - 1:
            raise ValueError(f"the quotes in the value of {name} don't enclose it")
        value = value[1:-1].rstrip(" \t") if flavour == "debian" else value[1:-1]
    return {name: value}


def _job(number: int, row: str, env: dict[str, str], flavour: CronFlavour, user_column: bool) -> CrontabLine:
    quiet = flavour == "cronie" and row.startswith("-")
    row = row[quiet:]
    count = 1 if row.startswith("@") else 5
    parts = _BLANKS.split(row, maxsplit=count + user_column)
    parts += [""] * (count + user_column + 1 - len(parts))
    when, command = read_when(parts[:count], flavour), parts[-1]
    if user_column and not command:
        raise ValueError("bad command: this file needs a user, then a command, after the schedule")
    if flavour == "cronie":
        command = re.sub(r"^-n[ \t]+", "", command)
    if flavour == "debian" and len(command.encode("utf-8", "surrogateescape")) > LONGEST_DEBIAN_COMMAND:
        raise ValueError(f"the command is longer than {LONGEST_DEBIAN_COMMAND} characters")
    return CrontabLine(
        number, when, parts[count] if user_column else None, *_split_input(command, flavour), env, not quiet
    )


def _split_input(command: str, flavour: CronFlavour) -> tuple[str, str | None]:
    """The first bare % ends the command. The rest is its input, in which each later one is a newline."""
    escapes = {"\\%": "%", "\\\\": "\\\\" if flavour == "cronie" else "\\"}
    end = next((match.start() for match in re.finditer(r"\\.|%", command) if match[0] == "%"), len(command))
    shell = re.sub(r"\\.", lambda match: escapes.get(match[0], match[0]), command[:end])
    if end == len(command):
        return shell, None
    stdin = re.sub(r"\\?%", lambda match: "\n" if match[0] == "%" else "%", command[end + 1 :])
    return shell, stdin if not stdin or stdin.endswith("\n") else stdin + "\n"


def as_logged(command: str) -> str:
    """A command as cron's log spells it."""
    if command.isascii() and command.isprintable():
        return command
    return "".join(
        chr(byte) if 32 <= byte < 127 else f"^{chr(byte ^ 64)}" if byte < 128 else f"\\{byte:03o}"
        for byte in command.encode("utf-8", "surrogateescape")
    )
