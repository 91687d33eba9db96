"""Changing only the command of a service that is there already, so that it keeps every other setting."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from itertools import groupby

from console.model.scheduler import Command
from console.schedulers.systemd import syntax
from console.schedulers.systemd.service import EXEC_KEYS, EXEC_PREFIXES, manager_specifiers
from console.schedulers.systemd.units import Unit, UnitFolders

DROP_IN_NAME = "runroll.conf"
_WRAPPABLE_TYPES = ("", "simple", "exec", "oneshot", "idle")


def drop_in_name(unit: Unit) -> str:
    """Return a name for our drop-in that sorts after the unit's other drop-ins, since the last one read wins."""
    paths = (setting.where.rpartition(":")[0] for setting in unit.settings)
    last = max((os.path.basename(path) for path in paths if path != unit.path), default="")
    if last <= DROP_IN_NAME:
        return DROP_IN_NAME
    return last if last.endswith(DROP_IN_NAME) else f"{last.removesuffix('.conf')}_{DROP_IN_NAME}"


def start_prefix(service: Unit) -> str:
    """Return what must stand before the new ExecStart=. Raises ValueError if the service can't be wrapped."""
    kind = service.value("Service", "Type")
    if kind not in _WRAPPABLE_TYPES:
        raise ValueError(f"{service.name} has Type={kind}, and a wrapper is not the process that systemd waits for")
    prefixes = [_prefix_of(words[0]) for words in _commands(service, "ExecStart")]
    if any("+" in prefix or "!" in prefix for prefix in prefixes):
        raise ValueError(f"an ExecStart= of {service.name} begins with + or !, so it does not run as the job's user")
    return "-" if prefixes and all("-" in prefix for prefix in prefixes) else ""


def start_command(service: Unit, folders: UnitFolders) -> Command:
    """Return the service's ExecStart= alone, as a config's `command`. Variables are left for the shell to fill in."""
    specifiers = syntax.name_specifiers(service.name) | manager_specifiers(folders.owner)
    commands = [
        [syntax.fill_specifiers(word, specifiers) for word in words] for words in _commands(service, "ExecStart")
    ]
    if len(commands) == 1 and not any("$" in word for word in commands[0]):
        return _without_prefix(commands[0])
    lines = []
    for words in commands:
        prefix = _prefix_of(words[0])
        line = " ".join(map(shlex.quote if ":" in prefix else _as_shell_word, _without_prefix(words)))
        lines.append(f"{{ {line} || true; }}" if "-" in prefix and len(commands) > 1 else line)
    return " && ".join(lines)


def mended_settings(service: Unit, mend: Callable[[Command], Command]) -> Iterator[str]:
    """Yield each Exec...= line that `mend` changes, as it should be, with its variables and specifiers as written."""
    for key in EXEC_KEYS:
        for words in _commands(service, key):
            argv = _without_prefix(words)
            if (mended := mend(argv)) != argv:
                prefix = _prefix_of(words[0]).replace("@", "")
                yield f"{key}={prefix}{' '.join(map(syntax.quote_word, mended))}"


def _commands(service: Unit, key: str) -> Iterator[list[str]]:
    """Yield the words of each command of a setting, as written. Raises ValueError if a quote is left open."""
    for value in service.values("Service", key):
        for is_separator, words in groupby(syntax.split_words(value), lambda word: word == ";"):
            if not is_separator:
                yield list(words)


def _prefix_of(program: str) -> str:
    return program.removesuffix(program.lstrip(EXEC_PREFIXES))


def _without_prefix(words: list[str]) -> tuple[str, ...]:
    """Return a command without its prefixes, and without the name that the prefix @ has it see as its own."""
    program, *arguments = (";" if word == "\\;" else word for word in words)
    skipped = 1 if "@" in _prefix_of(program) else 0
    return (program.lstrip(EXEC_PREFIXES), *arguments[skipped:])


def _as_shell_word(word: str) -> str:
    """Spell a word so that a shell fills in its variables as systemd does: a lone $NAME is split, ${NAME} never."""
    if re.fullmatch(r"\$\w+", word):
        return word
    pieces = re.split(r"(\$\$|\$\{\w+\})", word)
    spelled = ""
    for index, piece in enumerate(pieces):
        if index % 2 and piece != "$$":
            spelled += f'"{piece}"'
        elif piece:
            spelled += shlex.quote("$" if index % 2 else piece)
    return spelled or "''"
