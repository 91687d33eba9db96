"""Unix users: who they are, who is really asking, and becoming one."""

import os
import pwd
import stat
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from console.model.errors import RunrollError
from console.model.job import Job

# Root's own installation is often in a folder that no one else may read, so what is imported late must come first.
PACKAGES = (
    *("text", "model", "schedule", "rules", "host", "records", "schedulers", "state", "logs", "config"),
    *("status", "doctor", "runner", "actions", "wrapper", "backend", "views"),
)
LATE_IMPORTS = (
    *("_strptime", "csv", "ctypes", "difflib", "encodings.idna", "encodings.utf_8_sig", "glob", "gzip", "plistlib"),
    *("shutil", "subprocess", "tempfile", "traceback", "unicodedata", "uuid"),
    *("cronsim.explain", "dateutil.parser", "dotenv", "httpcore", "httpx", "humanize", "psutil", "sqlite_utils"),
    *("apsw", "rich.text", "tzlocal"),
)


class User(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str

    @classmethod
    def from_passwd(cls, entry: pwd.struct_passwd) -> "User":
        """Make a user from an entry of the password database."""
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)


@cache
def find_user(who: str | int) -> User | None:
    try:
        entry = pwd.getpwnam(who) if isinstance(who, str) and not who.isdecimal() else pwd.getpwuid(int(who))
    except (KeyError, ValueError, OverflowError):
        if who in (os.geteuid(), str(os.geteuid())):  # containers run under uids that have no name
            return User(str(who), os.geteuid(), os.getegid(), os.environ.get("HOME", "/"))
        return None
    return User(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)


def current_user() -> User:
    user = find_user(os.geteuid())
    assert user is not None
    return user


@cache
def has_own_home(user: User) -> bool:
    """A service account's home is often missing, or root's. One that can't be seen from here is taken on trust."""
    try:
        info = os.stat(user.home)
    except PermissionError:
        return True
    except OSError:
        return False
    return (
        info.st_uid == user.uid
        or user.uid == 0
        or user.name.isdecimal()
        or os.path.isdir(f"{user.home}/.local/state/runroll")
    )


def provide_state_dir(job: Job) -> None:
    """Makes it for a user who could not, where the folder above is root's alone, so that no one can swap in a link."""
    user, above = find_user(job.user), os.path.dirname(job.state_dir)
    if os.geteuid() != 0 or user is None or user.uid == 0 or os.path.lexists(job.state_dir):
        return
    with suppress(OSError):  # the user's own attempt will say what is wrong
        info = os.lstat(above if os.path.lexists(above) else os.path.dirname(above))
        if info.st_uid == 0 and stat.S_ISDIR(info.st_mode) and not info.st_mode & 0o022:
            if not os.path.lexists(above):
                os.mkdir(above)
                os.chmod(above, 0o755)
            os.mkdir(job.state_dir, 0o700)
            os.chown(job.state_dir, user.uid, user.gid, follow_symlinks=False)


def is_under_sudo() -> bool:
    return os.geteuid() == 0 and os.environ.get("SUDO_USER", "root") != "root"


def operator_name() -> str:
    """The person at the keyboard, for the audit. Only root's word about sudo is taken: anyone can set a variable."""
    if is_under_sudo():
        return os.environ["SUDO_USER"]
    me = current_user()
    try:
        with open("/proc/self/loginuid") as file:
            login = find_user(int(file.read()))
    except (OSError, ValueError):
        login = None
    return login.name if login and login.uid and login != me else me.name


def is_current_user(name: str) -> bool:
    user = find_user(name)
    return user is not None and user.uid == os.geteuid()


def can_become(name: str) -> bool:
    return is_current_user(name) or (os.geteuid() == 0 and find_user(name) is not None)


def why_not_allowed(job: Job) -> str | None:
    """Why the caller may not act on this job."""
    if job.problem:
        return job.problem
    if is_under_sudo() and not job.user_known:
        return f"nothing says which user {job.name} runs as, and under sudo a guess would be root; set `user` for it"
    if find_user(job.user) is None:
        return f"{job.name} runs as {job.user}, and there is no such user on this host"
    return None if can_become(job.user) else f"{job.name} runs as {job.user}; only that user or root may act on it"


def become_user(name: str) -> None:
    """Be this user for the rest of the process."""
    if is_current_user(name):
        return
    user = find_user(name)
    if user is None or os.geteuid() != 0:
        raise RunrollError(f"only {name} or root can do this" if user else f"there is no user {name} on this host")
    _import_everything()
    os.initgroups(user.name, user.gid)
    os.setgid(user.gid)
    os.setuid(user.uid)
    os.chdir("/")


def _import_everything() -> None:
    import pkgutil
    from importlib import import_module

    from console.host.http import verifying_ssl_context

    verifying_ssl_context()  # certifi's bundle is in that folder too
    for name in LATE_IMPORTS:
        import_module(name)
    for package in PACKAGES:
        root = import_module(f"console.{package}")
        for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            import_module(module.name)
