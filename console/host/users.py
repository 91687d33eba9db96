"""Unix users: who they are, who may act on a job, and how root becomes one of them."""

import os
import pwd
import stat
from contextlib import suppress
from functools import cache

from msgspec import Struct

from console.model.errors import RunrollError
from console.model.job import Job

# These only take a command line or draw a screen, are slow to import, and have no work left once the user changes.
FRONT_ENDS = ("console.__main__", "console.cli", "console.demo", "console.tui")

# What the rest of our modules, or the libraries that they use, import only when it is first needed.
LATE_IMPORTS = (
    *("_strptime", "csv", "ctypes", "difflib", "encodings.idna", "encodings.utf_8_sig", "glob", "gzip", "plistlib"),
    *("shutil", "subprocess", "tempfile", "traceback", "unicodedata", "uuid"),
    *("cronsim.explain", "dateutil.parser", "dotenv", "httpcore", "httpx", "humanize", "psutil", "sqlite_utils"),
    *("apsw", "rich.text", "tzlocal", "yaml"),
)


class User(Struct, frozen=True):
    """An account on this host."""

    name: str
    uid: int
    gid: int
    home: str

    @classmethod
    def from_passwd(cls, entry: pwd.struct_passwd) -> "User":
        """Make a user from an entry of the password database."""
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)


@cache
def find_user(name_or_uid: str | int) -> User | None:
    """Return the user with this name or uid, or None if there is none."""
    try:
        if isinstance(name_or_uid, str) and not name_or_uid.isdecimal():
            return User.from_passwd(pwd.getpwnam(name_or_uid))
        return User.from_passwd(pwd.getpwuid(int(name_or_uid)))
    except (KeyError, ValueError, OverflowError):
        own_uid = os.geteuid()
        if name_or_uid in (own_uid, str(own_uid)):  # containers run under uids that have no name
            return User(str(own_uid), own_uid, os.getegid(), os.environ.get("HOME", "/"))
        return None


def current_user() -> User:
    """Return the user that this process runs as."""
    user = find_user(os.geteuid())
    assert user is not None
    return user


def is_current_user(name: str) -> bool:
    """Return whether this process runs as the named user."""
    user = find_user(name)
    return user is not None and user.uid == os.geteuid()


def is_under_sudo() -> bool:
    """Return whether another user has become root through sudo."""
    return os.geteuid() == 0 and os.environ.get("SUDO_USER", "root") != "root"


def operator_name() -> str:
    """Return the name of the person at the keyboard, for the audit.

    $SUDO_USER is believed only of root, since anyone can set a variable.
    """
    if is_under_sudo():
        return os.environ["SUDO_USER"]
    login = _login_user()
    if login and login.uid != 0:
        return login.name
    return current_user().name


def _login_user() -> User | None:
    """Return the user who logged in to this session, before any `su`, or None if the system has no record of that."""
    try:
        with open("/proc/self/loginuid") as file:
            return find_user(int(file.read()))
    except (OSError, ValueError):
        return None


@cache
def has_own_home(user: User) -> bool:
    """Return whether the user has a home to keep state in. A service account's is often missing, or root's."""
    try:
        owner = os.stat(user.home).st_uid
    except PermissionError:  # a home that can't be seen from here is taken on trust
        return True
    except OSError:
        return False
    is_nameless = user.name.isdecimal()  # its home is $HOME, whoever owns that
    if owner == user.uid or user.uid == 0 or is_nameless:
        return True
    return os.path.isdir(f"{user.home}/.local/state/runroll")


def provide_state_dir(job: Job) -> None:
    """As root, create a job's missing state folder and give it to the job's user, who might be unable to create it.

    This is done only below a folder that is root's alone, so that no one can swap in a link.
    """
    user = find_user(job.user)
    if os.geteuid() != 0 or user is None or user.uid == 0 or os.path.lexists(job.state_dir):
        return
    parent = os.path.dirname(job.state_dir)
    with suppress(OSError):  # the user's own attempt will say what is wrong
        nearest_ancestor = parent if os.path.lexists(parent) else os.path.dirname(parent)
        if not _is_folder_only_root_may_write(nearest_ancestor):
            return
        if not os.path.lexists(parent):
            os.mkdir(parent)
            os.chmod(parent, 0o755)
        os.mkdir(job.state_dir, 0o700)
        os.chown(job.state_dir, user.uid, user.gid, follow_symlinks=False)


def _is_folder_only_root_may_write(path: str) -> bool:
    info = os.lstat(path)
    others_may_write = info.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return info.st_uid == 0 and stat.S_ISDIR(info.st_mode) and not others_may_write


def can_become(name: str) -> bool:
    """Return whether this process is the named user, or could become that user."""
    if is_current_user(name):
        return True
    return os.geteuid() == 0 and find_user(name) is not None


def why_not_allowed(job: Job) -> str | None:
    """Return why the current user may not act on this job, or None if they may."""
    if job.problem:
        return job.problem
    if is_under_sudo() and not job.user_known:
        return f"nothing says which user {job.name} runs as, and under sudo a guess would be root; set `user` for it"
    if find_user(job.user) is None:
        return f"{job.name} runs as {job.user}, and there is no such user on this host"
    if not can_become(job.user):
        return f"{job.name} runs as {job.user}; only that user or root may act on it"
    return None


def become_user(name: str, *, may_use_databases: bool = True) -> None:
    """Run as the named user for the rest of the process. Raise RunrollError unless this is that user, or root."""
    if is_current_user(name):
        return
    user = find_user(name)
    if user is None:
        raise RunrollError(f"there is no user {name} on this host")
    if os.geteuid() != 0:
        raise RunrollError(f"only {name} or root can do this")
    load_everything_needed_later(may_use_databases=may_use_databases)
    os.initgroups(user.name, user.gid)
    os.setgid(user.gid)
    os.setuid(user.uid)
    os.chdir("/")


def load_everything_needed_later(*, may_use_databases: bool = True) -> None:
    """Import every module that is imported late or through a registry, and load the certificates that HTTPS trusts.

    Root does this before it becomes another user, who often may not read the folder where runroll is installed.
    """
    from importlib import import_module

    from console.host.http import verifying_ssl_context

    verifying_ssl_context()
    for name in LATE_IMPORTS:
        import_module(name)
    if may_use_databases:
        _load_database_drivers()
    _import_with_submodules("console")


def _load_database_drivers() -> None:
    """Import each driver that is installed."""
    from importlib import import_module

    from console.model.database import DRIVERS

    for name in DRIVERS.values():
        with suppress(ImportError):
            import_module(name)


def _import_with_submodules(name: str) -> None:
    """Import a module and, if it is a package, all that is in it except the front ends."""
    import pkgutil
    from importlib import import_module

    folders = getattr(import_module(name), "__path__", [])
    for submodule in pkgutil.iter_modules(folders, prefix=f"{name}."):
        if submodule.name not in FRONT_ENDS:
            _import_with_submodules(submodule.name)
