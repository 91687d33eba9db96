"""What a service runs, as whom, where and with which variables."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby

from msgspec.structs import replace

from console.host.system import hostname
from console.model.scheduler import Command, Problem, SchedulerEntry
from console.schedulers.machine import Account
from console.schedulers.systemd import syntax
from console.schedulers.systemd.units import Unit, UnitFolders

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_STAGES = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost")


class Service:
    def __init__(self, unit: Unit, folders: UnitFolders, manager_env: Mapping[str, str]) -> None:
        self.unit = unit
        self.machine = folders.machine
        self.read = folders.read
        self.owner = folders.owner
        self.installed = folders.installed
        self.manager_env = manager_env
        self.specifiers = syntax.name_specifiers(unit.name) | _place_specifiers(self.owner)
        self.problems: list[Problem] = []
        self.env_known = True
        self.files = [setting.where.rpartition(":")[0] for setting in unit.settings]

    def describe(self, entry: SchedulerEntry) -> SchedulerEntry:
        named = self._value("User")
        nobody = not named and syntax.is_true(self._value("DynamicUser"))
        account = self.owner or self.machine.account(int(named) if re.fullmatch("[0-9]{1,10}", named) else named or 0)
        env = self._environment(account if named or self.owner else None)
        command = self._command(env)
        oneshot = self._value("Type") == "oneshot"
        if syntax.is_true(self._value("RemainAfterExit")):
            message = f"{self.unit.name} has RemainAfterExit=yes, so its timer fires once and never again"
            self.problems.append(Problem("never-fires", message, f"Remove RemainAfterExit= from {self.unit.path}."))
        cwd = self._value("WorkingDirectory").removeprefix("-") or ("~" if self.owner else "/")
        outputs = (self._value(key).partition(":") for key in ("StandardOutput", "StandardError"))
        return replace(
            entry,
            command=command,
            user=None if nobody else account.name if account else named or "root",
            cwd=(account.home if account else "/") if cwd == "~" else cwd,
            env=tuple(env.items()),
            env_known=self.env_known,
            files=tuple(dict.fromkeys(self.files)),
            logs=tuple(glob.escape(path) for way, _, path in outputs if way in ("file", "append", "truncate")),
            timeout=self._timeout(("TimeoutStartSec", "TimeoutSec") if oneshot else ("RuntimeMaxSec",)),
            oneshot=oneshot,
            problems=(*entry.problems, *self.problems),
        )

    def _value(self, key: str) -> str:
        return syntax.fill_specifiers(self.unit.value("Service", key), self.specifiers)

    def _words(self, key: str) -> Iterator[list[str]]:
        for value in self.unit.values("Service", key):
            try:
                yield [syntax.fill_specifiers(word, self.specifiers) for word in syntax.split_words(value)]
            except ValueError as error:
                message = f"systemd can't read {key}= in {self.unit.name}: {error}"
                self.problems.append(Problem("ignored", message, f"Correct {self.unit.path}."))

    def _timeout(self, keys: tuple[str, ...]) -> float | None:
        seconds = 0.0
        for setting in self.unit.settings:
            if setting.section == "Service" and setting.key in keys:
                with suppress(ValueError):  # systemd keeps the value that it had
                    seconds = syntax.parse_span(setting.value or "0")
        return seconds if 0 < seconds < float("inf") else None

    def _environment(self, account: Account | None) -> dict[str, str]:
        env = {"PATH": PATH}
        if account:
            env |= {"HOME": account.home, "LOGNAME": account.name, "USER": account.name, "SHELL": account.shell}
        if self.owner:
            env["XDG_RUNTIME_DIR"] = self.specifiers["t"]
        env |= self.manager_env
        for words in self._words("Environment"):
            env |= dict(word.split("=", 1) for word in words if "=" in word)
        for value in self.unit.values("Service", "EnvironmentFile"):
            env |= self._environment_file(syntax.fill_specifiers(value, self.specifiers))
        unset = {word for words in self._words("UnsetEnvironment") for word in words}
        return {name: value for name, value in env.items() if name not in unset and f"{name}={value}" not in unset}

    def _environment_file(self, value: str) -> dict[str, str]:
        pattern = self.machine.path(value.removeprefix("-").replace("\0", ""))
        env: dict[str, str] = {}
        for path in sorted(glob.glob(pattern)) or [pattern]:
            try:
                env |= syntax.parse_environment_file(self.read(path))
                self.files.append(self.machine.shown(path))
            except FileNotFoundError:
                if not value.startswith("-"):
                    self.env_known = False
                    message = f"{self.unit.name} can't start: its EnvironmentFile {value} does not exist"
                    fix = f"Create it, or write EnvironmentFile=-{value}"
                    self.problems.append(Problem("env-file", message, fix, "fault" if self.installed else "advice"))
            except OSError:  # the manager reads it as root, so this is no fault of the job's
                self.env_known = False
        return env

    def _command(self, env: Mapping[str, str]) -> Command | None:
        commands = [
            _one_command(list(words), env, self.env_known)
            for key in _STAGES
            for line in self._words(key)
            for separator, words in groupby(line, lambda word: word == ";")
            if not separator
        ]
        if not self.unit.values("Service", "ExecStart"):
            self.problems.append(Problem("never-fires", f"{self.unit.name} has no ExecStart=", "Add one."))
        for argv, _ in commands:
            places = (f"{folder}/{argv[0]}" for folder in PATH.split(":"))
            if (
                self.installed
                and "/" not in argv[0]
                and not self._value("ExecSearchPath")
                and not self.machine.exists(*places)
            ):
                message = f"systemd won't find {argv[0]}: whatever the service's PATH, it looks only in {PATH}"
                self.problems.append(Problem("requires-command", message, "Write the program's whole path."))
            if shell := next((word for word in argv if word in ("|", "&&", "||", ">", ">>", "2>&1")), None):
                message = f"{self.unit.name} passes {shell} to {argv[0]} as an argument: systemd uses no shell"
                self.problems.append(Problem("no-shell", message, "Put the command inside /bin/sh -c '...'."))
        if len(commands) == 1:
            return commands[0][0]
        parts = (f"{{ {shlex.join(argv)} || true; }}" if may_fail else shlex.join(argv) for argv, may_fail in commands)
        return " && ".join(parts) or None


def _one_command(words: list[str], env: Mapping[str, str], env_known: bool) -> tuple[tuple[str, ...], bool]:
    """The argv, and whether its failure is overlooked. Variables stay as written unless all of them are known."""
    program = words[0].lstrip("@-:+!")
    prefix = words[0].removesuffix(program)
    argv = [program]
    for word in words[2 if "@" in prefix else 1 :]:
        if ":" in prefix or not env_known:
            argv.append(word)
        elif re.fullmatch(r"\$\w+", word):
            pieces = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", env.get(word[1:], ""))
            argv += (re.sub(r"""(["'])(.*?)\1""", r"\2", piece) for piece in pieces)
        else:
            word = ";" if word == "\\;" else word
            argv.append(re.sub(r"\$\$|\$\{(\w+)\}", lambda name: env.get(name[1], "") if name[1] else "$", word))
    return tuple(argv), "-" in prefix


def _place_specifiers(owner: Account | None) -> dict[str, str]:
    """These describe the manager, whatever `User=` says."""
    host = {"H": hostname(), "l": hostname().partition(".")[0], "T": "/tmp", "V": "/var/tmp"}
    if owner is None:
        folders = {"t": "/run", "S": "/var/lib", "C": "/var/cache", "L": "/var/log", "E": "/etc"}
        return host | folders | {"h": "/root", "u": "root", "U": "0", "g": "root", "G": "0", "s": "/bin/sh"}
    folders = {"S": ".local/state", "C": ".cache", "L": ".local/state/log", "E": ".config"}
    who = {"h": owner.home, "u": owner.name, "U": str(owner.uid), "s": owner.shell, "t": f"/run/user/{owner.uid}"}
    return host | who | {key: os.path.join(owner.home, folder) for key, folder in folders.items()}
