"""What a service runs, as whom, where and with which variables."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from console.host.system import hostname
from console.model.scheduler import Argv, Command, Problem, SchedulerEntry
from console.schedulers.machine import Account
from console.schedulers.systemd import syntax
from console.schedulers.systemd.units import Unit, UnitFolders

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
EXEC_PREFIXES = "@-:+!"
EXEC_KEYS = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost")  # in the order in which they run
# The settings whose effect runroll gives a run that it starts itself, or that have none on the work.
_PLAIN_KEY = re.compile(
    "Description|Documentation|Wants|After|Before|Type|User|WorkingDirectory|Environment|EnvironmentFile|ExecStart"
    "|Standard(?:Output|Error)|Syslog.*|LogLevelMax|Timeout.*|RuntimeMaxSec|X-.*"
)
_SHELL_OPERATORS = ("|", "&&", "||", ">", ">>", "2>&1")


class _ExecCommand(NamedTuple):
    """One command of an Exec...= setting."""

    argv: Argv
    may_fail: bool  # it has the prefix -, so the service goes on if it fails

    def as_shell(self) -> str:
        """Return the command quoted for a shell line that joins its steps with &&, with `|| true` if it may fail."""
        line = shlex.join(self.argv)
        return f"{{ {line} || true; }}" if self.may_fail else line


class ServiceParser:
    """Reads one service's settings as systemd does, and collects what is wrong with them."""

    def __init__(self, unit: Unit, folders: UnitFolders, manager_env: Mapping[str, str]) -> None:
        self._unit = unit
        self._folders = folders
        self._machine = folders.machine
        self._owner = folders.owner
        self._manager_env = manager_env
        self._specifiers = syntax.name_specifiers(unit.name) | manager_specifiers(self._owner)
        self._problems: list[Problem] = []
        self._is_env_known = True
        self._files = [setting.where.rpartition(":")[0] for setting in unit.settings]

    def fill_entry(self, entry: SchedulerEntry) -> SchedulerEntry:
        """Return a timer's entry with the service's command, user, folder, variables, logs and timeout."""
        account = self._account()
        has_login_variables = self._owner or self._value("User")
        env = self._environment(account if has_login_variables else None)
        command = self._command(env)
        is_oneshot = self._value("Type") == "oneshot"
        if syntax.is_true(self._value("RemainAfterExit")):
            message = f"{self._unit.name} has RemainAfterExit=yes, so its timer fires once and never again"
            self._problems.append(Problem("never-fires", message, f"Remove RemainAfterExit= from {self._unit.path}."))
        return replace(
            entry,
            command=command,
            user=self._user_name(account),
            cwd=self._working_folder(account),
            env=tuple(env.items()),
            env_known=self._is_env_known,
            files=tuple(dict.fromkeys(self._files)),
            logs=tuple(self._logs()),
            timeout=self._timeout(is_oneshot=is_oneshot),
            oneshot=is_oneshot,
            safeguards=self._safeguards(),
            problems=(*entry.problems, *self._problems),
        )

    def _safeguards(self) -> tuple[str, ...]:
        """Return the names of the settings, such as conditions and limits, that only the manager applies."""
        keys = dict.fromkeys((each.section, each.key) for each in self._unit.settings)
        in_force = (key for section, key in keys if section in ("Unit", "Service") and self._unit.values(section, key))
        return tuple(key for key in in_force if not _PLAIN_KEY.fullmatch(key))

    def _value(self, key: str) -> str:
        """Return a setting's last value, with its specifiers filled in."""
        return syntax.fill_specifiers(self._unit.value("Service", key), self._specifiers)

    def _word_lists(self, key: str) -> Iterator[list[str]]:
        """Yield the words of each line of a repeated setting. A line that can't be split is reported and skipped."""
        for value in self._unit.values("Service", key):
            try:
                yield [syntax.fill_specifiers(word, self._specifiers) for word in syntax.split_words(value)]
            except ValueError as error:
                message = f"systemd can't read {key}= in {self._unit.name}: {error}"
                self._problems.append(Problem("ignored", message, f"Correct {self._unit.path}."))

    def _account(self) -> Account | None:
        """Return the account that the service runs as, or None if User= names none that exists."""
        if self._owner:
            return self._owner
        user = self._value("User")
        if re.fullmatch("[0-9]{1,10}", user):
            return self._machine.account(int(user))
        return self._machine.account(user or 0)

    def _user_name(self, account: Account | None) -> str | None:
        """Return the name of the service's user, or None if systemd makes one up for each run."""
        user = self._value("User")
        if not user and syntax.is_true(self._value("DynamicUser")):
            return None
        if account:
            return account.name
        return user or "root"

    def _working_folder(self, account: Account | None) -> str:
        folder = self._value("WorkingDirectory").removeprefix("-")
        is_home = folder == "~" or (not folder and self._owner is not None)
        if is_home:
            return account.home if account else "/"
        return folder or "/"

    def _logs(self) -> Iterator[str]:
        """Yield a glob for each file that takes the service's output in place of the journal."""
        for key in ("StandardOutput", "StandardError"):
            method, _, path = self._value(key).partition(":")
            if method in ("file", "append", "truncate"):
                yield glob.escape(path)

    def _timeout(self, *, is_oneshot: bool) -> float | None:
        """Return the seconds after which systemd ends a run, or None if it never does."""
        keys = ("TimeoutStartSec", "TimeoutSec") if is_oneshot else ("RuntimeMaxSec",)
        seconds = 0.0
        for setting in self._unit.settings:
            if setting.section == "Service" and setting.key in keys:
                with suppress(ValueError):  # systemd keeps the value that it had
                    seconds = syntax.parse_time_span(setting.value or "0")
        return seconds if 0 < seconds < float("inf") else None

    def _environment(self, login: Account | None) -> dict[str, str]:
        """Return every variable that the service is given. `login` supplies HOME, USER and the like."""
        env = {"PATH": DEFAULT_PATH}
        if login:
            env |= {"HOME": login.home, "LOGNAME": login.name, "USER": login.name, "SHELL": login.shell}
        if self._owner:
            env["XDG_RUNTIME_DIR"] = self._specifiers["t"]
        env |= self._manager_env
        for words in self._word_lists("Environment"):
            env |= dict(word.split("=", 1) for word in words if "=" in word)
        for value in self._unit.values("Service", "EnvironmentFile"):
            env |= self._read_environment_files(syntax.fill_specifiers(value, self._specifiers))
        return self._without_unset(env)

    def _without_unset(self, env: dict[str, str]) -> dict[str, str]:
        """Return the variables without those that UnsetEnvironment= removes."""
        unset = {word for words in self._word_lists("UnsetEnvironment") for word in words}
        return {name: value for name, value in env.items() if name not in unset and f"{name}={value}" not in unset}

    def _read_environment_files(self, setting: str) -> dict[str, str]:
        """Read the files of one EnvironmentFile=, which may be a glob, and is optional if it starts with a dash."""
        pattern = self._machine.path(setting.removeprefix("-").replace("\0", ""))
        env: dict[str, str] = {}
        for path in sorted(glob.glob(pattern)) or [pattern]:
            try:
                env |= syntax.parse_environment_file(self._folders.read_as_owner(path))
                self._files.append(self._machine.host_path(path))
            except FileNotFoundError:
                if not setting.startswith("-"):
                    self._is_env_known = False
                    self._problems.append(self._missing_file_problem(setting))
            except OSError:  # the manager reads it as root, so this is no fault of the job's
                self._is_env_known = False
        return env

    def _missing_file_problem(self, path: str) -> Problem:
        message = f"{self._unit.name} can't start: its EnvironmentFile {path} does not exist"
        fix = f"Create it, or write EnvironmentFile=-{path}"
        return Problem("env-file", message, fix, "fault" if self._folders.installed else "advice")

    def _command(self, env: Mapping[str, str]) -> Command | None:
        """Return what the service runs: an argv for one command, a shell line for several, or None for no command."""
        commands = list(self._exec_commands(env))
        if not self._unit.values("Service", "ExecStart"):
            self._problems.append(Problem("never-fires", f"{self._unit.name} has no ExecStart=", "Add one."))
        for command in commands:
            self._problems += self._command_problems(command.argv)
        if len(commands) == 1:
            return commands[0].argv
        return " && ".join(command.as_shell() for command in commands) or None

    def _exec_commands(self, env: Mapping[str, str]) -> Iterator[_ExecCommand]:
        """Yield the commands in the order in which they run. One line may hold several, with a lone ; between."""
        for key in EXEC_KEYS:
            for line in self._word_lists(key):
                for is_separator, words in groupby(line, lambda word: word == ";"):
                    if not is_separator:
                        yield _parse_exec(list(words), env, is_env_known=self._is_env_known)

    def _command_problems(self, argv: Argv) -> Iterator[Problem]:
        """Report a program that systemd won't find, and a shell operator such as `|` that is passed as an argument."""
        program = argv[0]
        is_searched_for = self._folders.installed and "/" not in program and not self._value("ExecSearchPath")
        if is_searched_for and not self._machine.exists(*(f"{folder}/{program}" for folder in DEFAULT_PATH.split(":"))):
            message = f"systemd won't find {program}: whatever the service's PATH, it looks only in {DEFAULT_PATH}"
            yield Problem("requires-command", message, "Write the program's whole path.")
        if operators := [word for word in argv if word in _SHELL_OPERATORS]:
            message = f"{self._unit.name} passes {operators[0]} to {program} as an argument: systemd uses no shell"
            yield Problem("no-shell", message, "Put the command inside /bin/sh -c '...'.")


def _parse_exec(words: list[str], env: Mapping[str, str], *, is_env_known: bool) -> _ExecCommand:
    """Read one command and its prefixes. Variables stay as written unless all of them are known."""
    program = words[0].lstrip(EXEC_PREFIXES)
    prefix = words[0].removesuffix(program)
    arguments = words[1:]
    if "@" in prefix:  # the first is the name that the program sees as its own
        arguments = arguments[1:]
    if is_env_known and ":" not in prefix:
        arguments = [expanded for word in arguments for expanded in _expand_argument(word, env)]
    return _ExecCommand((program, *arguments), may_fail="-" in prefix)


def _expand_argument(word: str, env: Mapping[str, str]) -> list[str]:
    """Fill in an argument's variables. A lone $NAME is split into words; ${NAME} never is."""
    if re.fullmatch(r"\$\w+", word):
        pieces = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", env.get(word[1:], ""))
        return [re.sub(r"""(["'])(.*?)\1""", r"\2", piece) for piece in pieces]
    if word == "\\;":
        return [";"]

    def value_of(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        return env.get(match[1], "")

    return [re.sub(r"\$\$|\$\{(\w+)\}", value_of, word)]


def manager_specifiers(owner: Account | None) -> dict[str, str]:
    """Return the values of the specifiers for the host, folders and user, such as %H and %h, by their letters.

    They describe `owner`'s manager, or the system's if `owner` is None, whatever User= says.
    """
    host = {"H": hostname(), "l": hostname().partition(".")[0], "T": "/tmp", "V": "/var/tmp"}
    if owner is None:
        folders = {"t": "/run", "S": "/var/lib", "C": "/var/cache", "L": "/var/log", "E": "/etc"}
        return host | folders | {"h": "/root", "u": "root", "U": "0", "g": "root", "G": "0", "s": "/bin/sh"}
    folders = {"S": ".local/state", "C": ".cache", "L": ".local/state/log", "E": ".config"}
    user = {"h": owner.home, "u": owner.name, "U": str(owner.uid), "s": owner.shell, "t": f"/run/user/{owner.uid}"}
    return host | user | {key: os.path.join(owner.home, folder) for key, folder in folders.items()}
