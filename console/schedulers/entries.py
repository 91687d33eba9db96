"""What an entry's command says of it, whichever scheduler it comes from: its name, its logs and its secrets."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from zlib import crc32

from msgspec.structs import replace

from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.shell import ASSIGNMENT, SHELLS, ShellCommand, expand, is_wrapper, log_files, simple_commands
from console.text.sanitizing import is_secret_name, redact, register_secrets

Found = tuple[list[SchedulerEntry], list[Problem]]

_CHORES = frozenset({"cd", "test", "[", "[[", ".", "source", "export", "set", "sleep", "command", "umask", "mkdir"})
_INTERPRETER = re.compile(r"(?:python|php|ruby|perl)[0-9.]*|node|deno|Rscript|java|uv|poetry|npm|pipenv")
_VAGUE = frozenset({"cron", "run", "main", "start", "index", "job", "task", "script", "app", "manage", "artisan"})
_PLACES = frozenset({"", ".", "..", "~", "bin", "sbin", "scripts", "deploy", "src", "local", "usr", "opt", "srv"})


def complete(entry: SchedulerEntry) -> SchedulerEntry:
    """Fills in what follows from the command, and has the entry's secrets masked from now on."""
    simples = simple_commands(entry.command or ())
    env = dict(entry.env)
    register_secrets(_secrets(simples, env))
    logs = tuple(dict.fromkeys((*entry.logs, *log_files(simples, env, entry.cwd, journal=entry.kind == "systemd"))))
    for simple in simples:
        env |= {name: expand(value, env, "") for name, value in simple.assigned.items()}
        if (arguments := _runroll_arguments(simple)) is not None:
            # This command is never inherited, so a rerun gets these variables only if they are the entry's.
            job = arguments[1] if len(arguments) > 1 and arguments[0] == "run" else None
            name = slug(job or "-".join(("runroll", *arguments[:1])))
            return replace(entry, name=name, logs=logs, env=tuple(env.items()), wraps=job, calls_runroll=True)
    return replace(entry, name=slug(entry.name or _name(simples)), logs=logs)


def _runroll_arguments(simple: ShellCommand) -> list[str] | None:
    """The subcommand and its operands, if this is a call to us."""
    if simple.program == "runroll":
        words = simple.words[1:]
    elif _INTERPRETER.fullmatch(simple.program) and simple.words[1:3] in (["-m", "console"], ["run", "runroll"]):
        words = simple.words[3:]
    else:
        return None
    return [word for before, word in pairwise(["", *words]) if before != "--config" and not word.startswith("-")]


def _secrets(simples: Sequence[ShellCommand], env: dict[str, str]) -> Iterator[str]:
    pairs = list(env.items())
    for simple in simples:
        pairs += simple.assigned.items()
        for before, word in pairwise(simple.words):
            if assignment := ASSIGNMENT.fullmatch(word.lstrip("-").replace("-", "_", 1) if word[:1] == "-" else word):
                pairs.append((assignment[1], word[-len(assignment[2]) :]))
            elif before.startswith("--") and not word.startswith("-"):
                pairs.append((before[2:].replace("-", "_"), word))
            if simple.program.startswith(("mysql", "maria")) and word.startswith("-p"):
                pairs.append(("password", word[2:]))
            elif (simple.program, before) in (
                ("curl", "-u"),
                ("curl", "--user"),
                ("sshpass", "-p"),
                ("redis-cli", "-a"),
            ):
                pairs.append(("password", word.split(":", 1)[-1]))
            elif before in ("-H", "--header") and ":" in word:
                header, value = word.split(":", 1)
                pairs.append((header.replace("-", "_"), value.strip()))
    return (value for name, value in pairs if is_secret_name(name) and not value.startswith(("/", "$", "`")))


def working_commands(simples: Sequence[ShellCommand]) -> list[ShellCommand]:
    """Leave out the commands that only prepare for the work or launch it, such as `cd` and `nice`."""
    return [
        simple
        for simple in simples
        if simple.words
        and simple.program not in _CHORES
        and not is_wrapper(simple)
        and not (_INTERPRETER.fullmatch(simple.program) and simple.words[1:2] in (["-e"], ["-c"]))
    ]


def main_words(simples: Sequence[ShellCommand]) -> list[str]:
    """The script or program that does the work, and its arguments."""
    words = next((simple.words for simple in working_commands(simples) or simples if simple.words), [])
    while words and (os.path.basename(words[0]) in SHELLS or _INTERPRETER.fullmatch(os.path.basename(words[0]))):
        script = [index for index, word in enumerate(words) if index and word[:1] != "-" and word != "run"]
        if not script:
            break
        words = words[script[0] :]
    return words


def _name(simples: Sequence[ShellCommand]) -> str:
    program, *arguments = main_words(simples) or [""]
    stem = re.sub(r"\.(?:sh|bash|py|pl|rb|php|js|mjs|ts|jar|R)$", "", os.path.basename(program))
    if stem == "run-parts" and arguments:
        return os.path.basename(arguments[-1].rstrip("/")).replace(".", "-")
    if stem in _VAGUE:
        folder = next((simple.words[-1] for simple in simples if simple.program == "cd"), "")
        parents = os.path.join(folder, os.path.dirname(program)).split("/")
        stem = "-".join([*[part for part in parents if part not in _PLACES and part[0] != "$"][-1:], stem])
    subcommand = [word for word in arguments[:1] if re.fullmatch(r"[a-z][\w:-]{0,24}", word) and redact(word) == word]
    return "-".join([stem, *subcommand])


def slug(text: str) -> str:
    """A name that a config accepts."""
    return re.sub(r"[^\w.@+-]+", "-", text, flags=re.ASCII).lstrip("_.@+-").rstrip("-")[:80] or "job"


def _last_argument(entry: SchedulerEntry) -> str:
    words = main_words(simple_commands(entry.command or ()))[1:] if entry.kind == "cron" else []
    last = os.path.basename(words[-1].rstrip("/")).replace(":", "") if words and redact(words[-1]) == words[-1] else ""
    return last.lstrip("-") if len(last) <= 16 and not entry.name.endswith(last) else ""


def _digest(entry: SchedulerEntry) -> str:
    return f"{crc32(ascii((entry.kind, entry.ref, entry.user)).encode()):08x}"[:5]


def distinguish(entries: Sequence[SchedulerEntry]) -> list[SchedulerEntry]:
    """Lengthens each name that is shared, by what differs. Position is the last resort, since lines get moved."""
    named = list(entries)
    suffixes: tuple[Callable[[SchedulerEntry], str], ...] = (
        lambda entry: "" if entry.enabled else entry.kind,
        _last_argument,
        lambda entry: entry.user or "",
        lambda entry: entry.kind,
        _digest,
    )
    for suffix in suffixes:
        groups: dict[str, list[int]] = {}
        for index, entry in enumerate(named):
            groups.setdefault(entry.name, []).append(index)
        for name, group in groups.items():
            endings = [suffix(named[index]) for index in group] if len(group) > 1 else []
            for index, ending in zip(group, endings, strict=True) if len(set(endings)) > 1 else ():
                named[index] = replace(named[index], name=slug(f"{name[:60]}-{ending}") if ending else name)
    seen: Counter[str] = Counter()
    for index, entry in enumerate(named):
        seen[entry.name] += 1
        if seen[entry.name] > 1:
            named[index] = replace(entry, name=f"{entry.name}+{seen[entry.name]}")
    return named


def not_read(what: str, why: str | None, fix: str = "Run runroll as root to see it.") -> Problem:
    return Problem("not-read", f"{what} was not read: {why}", fix)


def unreadable(path: str, error: OSError) -> Problem:
    if isinstance(error, PermissionError):
        return not_read(path, error.strerror)
    return not_read(path, error.strerror, f"Repair or remove {path}.")
