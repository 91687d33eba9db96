"""The host as the schedulers' readers see it. A test gives them another root, other users and other commands."""

import os
import pwd
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from console.host.files import open_regular
from console.host.system import host_timezone
from console.host.users import User

LARGEST_FILE = 2**20
COMMAND_SECONDS = 20
NOT_RUN = -1

CronFlavour = Literal["debian", "cronie", "macos"]


class Account(NamedTuple):
    name: str
    uid: int
    home: str
    shell: str = "/bin/sh"


class CommandOutput(NamedTuple):
    code: int  # NOT_RUN if the command is missing or did not finish
    out: str = ""
    err: str = ""

    @property
    def complaint(self) -> str:
        return self.err.strip().partition("\n")[0] or f"exit {self.code}"


Runner = Callable[[Sequence[str], dict[str, str], int | None], CommandOutput]


def run_command(argv: Sequence[str], env: dict[str, str], uid: int | None) -> CommandOutput:
    """Runs a command that only looks. Root runs it as `uid`, since a user's manager answers no one else."""
    import subprocess

    from console.host.commands import run_system_command

    owner = User.from_passwd(pwd.getpwuid(uid)) if uid and os.geteuid() == 0 else None
    try:
        done = run_system_command(argv, environment=env, timeout=COMMAND_SECONDS, user=owner)
    except subprocess.TimeoutExpired:
        return CommandOutput(NOT_RUN, err=f"{argv[0]} did not answer in {COMMAND_SECONDS}s")
    except OSError as error:
        return CommandOutput(NOT_RUN, err=f"{argv[0]}: {error.strerror}")
    return CommandOutput(done.returncode, done.stdout, done.stderr)


def read_file(path: str) -> bytes:
    """A scheduler's file. Raises OSError for anything that is not a regular file of a sane size."""
    with open_regular(path) as file:
        data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise OSError(0, "Larger than 1 MiB", path)
    return data


def read_text(path: str) -> str:
    return read_file(path).decode("utf-8", "surrogateescape")


class Machine:
    def __init__(
        self,
        root: str = "",
        *,
        run: Runner = run_command,
        platform: str = sys.platform,
        uid: int | None = None,
        accounts: Sequence[Account] | None = None,
        timezone: str | None = None,
    ) -> None:
        self.root = root
        self.run = run
        self.is_mac = platform == "darwin"
        self.uid = os.geteuid() if uid is None else uid
        self._accounts = accounts
        self.account = cache(self._find_account)
        self._timezone = timezone
        self.administrator = os.stat(root).st_uid if root else 0  # who must own the system's files

    @property
    def timezone(self) -> str:
        return self._timezone or host_timezone()

    def path(self, path: str) -> str:
        return self.root + path

    def shown(self, path: str) -> str:
        """The reverse of `path`."""
        return path.removeprefix(self.root)

    def exists(self, *paths: str) -> bool:
        return any(os.path.exists(self.path(path)) for path in paths)

    def names(self, folder: str) -> list[str]:
        """What is in a folder, which need not exist. Raises OSError if it can't be read."""
        try:
            return sorted(os.listdir(self.path(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _find_account(self, user: str | int) -> Account | None:
        if self._accounts is not None:
            return next((each for each in self._accounts if user in (each.name, each.uid)), None)
        try:
            return _account(pwd.getpwuid(user) if isinstance(user, int) else pwd.getpwnam(user))
        except (KeyError, ValueError, OverflowError):
            return None

    @cached_property
    def caller(self) -> Account:
        return self.account(self.uid) or Account(str(self.uid), self.uid, os.path.expanduser("~"))

    @cached_property
    def people(self) -> list[Account]:
        """The users whose own jobs the caller may see: root sees everyone's."""
        if self.uid != 0:
            return [self.caller]
        everyone = self._accounts if self._accounts is not None else map(_account, pwd.getpwall())
        by_home = {each.home: each for each in sorted(everyone, key=lambda each: -each.uid)}
        return sorted(by_home.values(), key=lambda each: each.uid)

    @cached_property
    def cron(self) -> CronFlavour:
        """Whose rules this host's cron follows."""
        if self.is_mac:
            return "macos"
        if self.exists("/usr/sbin/cron") and self.exists("/var/spool/cron/crontabs", "/etc/debian_version"):
            return "debian"
        if self.exists("/usr/sbin/crond", "/usr/bin/crond", "/usr/sbin/cron"):
            return "cronie"
        return "cronie" if self.exists("/etc/redhat-release", "/etc/arch-release") else "debian"

    @cached_property
    def has_systemd(self) -> bool:
        """Whether the host was booted with it."""
        return self.exists("/run/systemd/system")

    @cached_property
    def login_environment(self) -> dict[str, str]:
        """What PAM adds to a cron job's environment."""
        env: dict[str, str] = {}
        for path in ("/etc/environment", "/etc/default/locale") if self.cron == "debian" else ():
            if os.access(self.path(path), os.R_OK):
                pairs = re.findall(r"(?m)^[ \t]*(?:export )?(\w+)=[\"']?(.*?)[\"']?$", read_text(self.path(path)))
                env.update(pairs)
        return env


def _account(entry: pwd.struct_passwd) -> Account:
    return Account(entry.pw_name, entry.pw_uid, entry.pw_dir, entry.pw_shell or "/bin/sh")
