"""The host as the schedulers' readers see it. A test gives them another root, other users and other commands."""

import os
import pwd
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from console.host.files import open_regular
from console.host.system import host_timezone
from console.host.users import User

LARGEST_FILE = 2**20
COMMAND_SECONDS = 20
NOT_RUN = -1


class Account(NamedTuple):
    """A user, as the password file lists them."""

    name: str
    uid: int
    home: str
    shell: str = "/bin/sh"


class CommandOutput(NamedTuple):
    """How a command ended, and what it printed."""

    code: int  # NOT_RUN if the command is missing or did not finish
    out: str = ""
    err: str = ""

    @property
    def error_message(self) -> str:
        """Return the first line of its errors or, failing that, its exit code."""
        return self.err.strip().partition("\n")[0] or f"exit {self.code}"


QueryRunner = Callable[[Sequence[str], dict[str, str], int | None], CommandOutput]


def run_query(argv: Sequence[str], env: dict[str, str], uid: int | None) -> CommandOutput:
    """Run a command that changes nothing. Root runs it as `uid`, since a user's manager answers no one else."""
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


def session_env(manager_uid: int | None) -> dict[str, str]:
    """Return the environment for a scheduler's tools: plain English, UTC, and the way to this user's manager."""
    path = os.environ.get("PATH") or os.defpath
    env = {"PATH": f"{path}:/usr/bin:/bin", "LC_ALL": "C", "TZ": "UTC"}
    if manager_uid is not None:
        env["XDG_RUNTIME_DIR"] = f"/run/user/{manager_uid}"
    return env


def read_bytes(path: str) -> bytes:
    """Read a scheduler's file. Raises OSError for anything but a regular file of at most 1 MiB."""
    with open_regular(path) as file:
        data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise OSError(0, "Larger than 1 MiB", path)
    return data


def read_text(path: str) -> str:
    """Read a scheduler's file as UTF-8, keeping any other bytes. Raises OSError."""
    return read_bytes(path).decode("utf-8", "surrogateescape")


class Machine:
    """A host's files, users and commands. With no arguments, it is this host as the calling user sees it."""

    def __init__(
        self,
        root: str = "",
        *,
        run: QueryRunner = run_query,
        platform: str = sys.platform,
        uid: int | None = None,
        accounts: Sequence[Account] | None = None,
        timezone: str | None = None,
    ) -> None:
        self.root = root
        self.run = run
        self.is_mac = platform == "darwin"
        self.uid = os.geteuid() if uid is None else uid
        self.is_root = self.uid == 0
        self.system_uid = os.stat(root).st_uid if root else 0  # who must own the system's files
        self.account = cache(self._find_account)
        self._accounts = accounts
        self._timezone = timezone

    @property
    def timezone(self) -> str:
        """Return the name of the zone that the host's schedulers use."""
        return self._timezone or host_timezone()

    def path(self, host_path: str) -> str:
        """Return the path at which to open one of the host's files."""
        return self.root + host_path

    def host_path(self, path: str) -> str:
        """Return the host's own name for a file that was opened at `path`."""
        return path.removeprefix(self.root)

    def exists(self, *host_paths: str) -> bool:
        """Return whether any of these paths exists."""
        return any(os.path.exists(self.path(path)) for path in host_paths)

    def is_busybox(self, host_path: str) -> bool:
        """Return whether a program is a link, of either kind, to BusyBox."""
        path = self.path(host_path)
        with suppress(OSError):
            if os.path.islink(path):
                return os.path.basename(os.path.realpath(path)).startswith("busybox")
            return os.path.samefile(path, self.path("/bin/busybox"))
        return False

    def list_folder(self, folder: str) -> list[str]:
        """Return the sorted names in a folder, which need not exist. Raises OSError if it can't be read."""
        try:
            return sorted(os.listdir(self.path(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []

    @cached_property
    def caller(self) -> Account:
        """Return the account that runroll runs as, which may have no name."""
        return self.account(self.uid) or Account(str(self.uid), self.uid, os.path.expanduser("~"))

    @cached_property
    def visible_accounts(self) -> list[Account]:
        """Return the users whose own jobs the caller may see: only the caller or, for root, every user.

        Of users who share a home folder, only the user with the lowest uid is listed.
        """
        if not self.is_root:
            return [self.caller]
        everyone = self._accounts if self._accounts is not None else map(_as_account, pwd.getpwall())
        by_home = {account.home: account for account in sorted(everyone, key=lambda account: -account.uid)}
        return sorted(by_home.values(), key=lambda account: account.uid)

    @cached_property
    def has_systemd(self) -> bool:
        """Return whether the host was booted with systemd."""
        return self.exists("/run/systemd/system")

    def _find_account(self, user: str | int) -> Account | None:
        """Look up a user by name or uid."""
        if self._accounts is not None:
            return next((account for account in self._accounts if user in (account.name, account.uid)), None)
        try:
            if isinstance(user, int):
                return _as_account(pwd.getpwuid(user))
            return _as_account(pwd.getpwnam(user))
        except (KeyError, ValueError, OverflowError):
            return None


def _as_account(entry: pwd.struct_passwd) -> Account:
    return Account(entry.pw_name, entry.pw_uid, entry.pw_dir, entry.pw_shell or "/bin/sh")
