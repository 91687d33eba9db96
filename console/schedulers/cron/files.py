"""Where crontabs are kept, and which of them cron will open."""

import os
import re
import shlex
import stat
from collections.abc import Iterator

from console.model.scheduler import Problem
from console.schedulers.cron.crontab import Crontab, crontab_entries
from console.schedulers.cron.dialect import dialect_of
from console.schedulers.cron.process import running_cron
from console.schedulers.entries import LEFTOVER_NAME, Discovery, not_read, unreadable
from console.schedulers.machine import NOT_RUN, Account, CommandOutput, Machine, read_text, session_env

_HIDDEN_OR_BACKUP = re.compile(r"^[.#]|(?:~|\.rpm(?:save|orig|new))$")  # as cronie sees it
_BUSYBOX_SIGNAL_FILE = "cron.update"
_NO_CRONTAB = "no crontab for"  # what `crontab -l` says to a user who has none
_last_listing: dict[object, CommandOutput] = {}  # at most one, by the state of the spool


def read_host_crontabs(machine: Machine) -> Discovery:
    """Return the lines of the system's crontabs, then of the users' that the caller may read."""
    found = Discovery([], [])
    for crontab in (*_system_crontabs(machine), *_user_crontabs(machine)):
        if isinstance(crontab, Problem):
            found.problems.append(crontab)
        else:
            found.add(crontab_entries(crontab, machine))
    return found


def read_named_crontab(path: str, machine: Machine) -> Discovery:
    """Return the entries and problems of a crontab at any path, read as if it were installed. Raises OSError.

    The path decides whether the file has a user column or else whose it is; by default, it is the caller's.
    """
    folder, name = os.path.split(path)
    refusal = None
    if os.path.basename(folder) == "cron.d":
        owner = None
        refusal = _name_refusal(path, machine)
    elif path.endswith("/etc/crontab"):
        owner = None
    elif folder.endswith(dialect_of(machine).spool):
        owner = name
    else:
        owner = machine.caller.name
    return crontab_entries(Crontab(path, read_text(path), owner, refusal, installed=False), machine)


def _system_crontabs(machine: Machine) -> Iterator[Crontab | Problem]:
    """Yield /etc/crontab and the files in /etc/cron.d, or a problem for each that can't be read."""
    paths = []
    if machine.exists("/etc/crontab"):
        paths.append("/etc/crontab")
    try:
        paths += [f"/etc/cron.d/{name}" for name in machine.list_folder("/etc/cron.d") if not machine.is_mac]
    except OSError as error:
        yield unreadable("/etc/cron.d", error)
    for path in paths:
        if _name_refusal(path, machine) and LEFTOVER_NAME.search(os.path.basename(path)):
            continue
        try:
            text = read_text(machine.path(path))
            yield Crontab(path, text, None, _system_refusal(path, machine))
        except OSError as error:
            if not os.path.isdir(machine.path(path)):
                yield unreadable(path, error)


def _system_refusal(path: str, machine: Machine) -> Problem | None:
    """Return the problem if cron ignores /etc/crontab or a file in /etc/cron.d, or else None."""
    dialect = dialect_of(machine)
    if dialect.is_busybox:
        fix = f"Move its lines, without the user, to that user's file in {dialect.spool}."
        return _refusal(path, "BusyBox's crond reads only the users' crontabs", fix)
    return _name_refusal(path, machine) or _permission_refusal(path, None, machine)


def _user_crontabs(machine: Machine) -> Iterator[Crontab | Problem]:
    """Yield every user's crontab for root, and the caller's own for anyone else."""
    spool = dialect_of(machine).spool
    if not machine.is_root or not machine.exists(spool):
        yield from _own_crontab(machine)
        return
    try:
        names = machine.list_folder(spool)
    except OSError as error:
        yield unreadable(spool, error)
        return
    for name in names:
        path = f"{spool}/{name}"
        if name.startswith((".", "#", "tmp.")) or name == _BUSYBOX_SIGNAL_FILE or os.path.isdir(machine.path(path)):
            continue
        try:
            yield _read_spool_file(path, name, machine)
        except OSError as error:
            yield unreadable(path, error)


def _read_spool_file(path: str, user: str, machine: Machine) -> Crontab:
    text = read_text(machine.path(path))
    account = machine.account(user)
    if account is None:
        return Crontab(path, text, user, _refusal(path, f"there is no user {user}", shlex.join(["rm", path])))
    return Crontab(path, text, user, _permission_refusal(path, account, machine))


def _own_crontab(machine: Machine) -> Iterator[Crontab | Problem]:
    """Yield the caller's crontab as `crontab -l` prints it, or a problem, or nothing if they have none."""
    user = machine.caller.name
    listing = _list_own_crontab(machine)
    if listing.code == 0:
        yield Crontab(f"{user}'s crontab", listing.out, user)
        return
    has_none = _NO_CRONTAB in listing.err or f"can't open '{user}': No such file" in listing.err  # BusyBox's words
    is_unlisted = listing.code == NOT_RUN and not machine.exists(dialect_of(machine).spool)
    if not has_none and not (is_unlisted and running_cron(machine) is None):
        yield not_read(f"{user}'s crontab", listing.error_message, "Run `crontab -l` to see why it fails.")


def _list_own_crontab(machine: Machine) -> CommandOutput:
    """Return the output of `crontab -l`, which is the only way for a user other than root to read their crontab.

    The command logs a line each time, so its output is reused until the spool folder changes.
    """
    spool = machine.path(dialect_of(machine).spool)
    key = (spool, machine.uid, os.stat(spool).st_mtime_ns) if os.path.exists(spool) else None
    listing = _last_listing.get(key) or machine.run(("crontab", "-l"), session_env(None), None)
    _last_listing.clear()
    if key and (listing.code == 0 or _NO_CRONTAB in listing.err):
        _last_listing[key] = listing
    return listing


def _name_refusal(path: str, machine: Machine) -> Problem | None:
    """Return the problem if cron ignores a system crontab because of its name, or None if cron accepts the name."""
    folder, name = os.path.split(path)
    if dialect_of(machine).reads_any_file_name:
        accepted_name = _HIDDEN_OR_BACKUP.sub("", name)
        why = "its name marks it as a hidden or backup file"
    else:
        accepted_name = re.sub(r"[^A-Za-z0-9_-]", "-", name)
        why = "it reads only names made of letters, digits, _ and -, with no dot"
    if accepted_name == name:
        return None
    return _refusal(path, why, shlex.join(["mv", path, f"{folder}/{accepted_name}"]))


def _permission_refusal(path: str, user: Account | None, machine: Machine) -> Problem | None:
    """Return the problem if cron ignores a crontab because of its owner, links or mode, or else None.

    `user` is None for a system crontab.
    """
    dialect = dialect_of(machine)
    owner = None if dialect.is_busybox else user
    owner_uids = {machine.system_uid, owner.uid} if owner else {machine.system_uid}
    accepts_mode, good_mode = (dialect.accepts_spool_mode, "600") if user else (dialect.accepts_system_mode, "644")
    info = os.stat(machine.path(path))
    if info.st_uid not in owner_uids:
        owner_name = owner.name if owner else "root"
        return _refusal(path, "it belongs to another user", shlex.join(["chown", owner_name, path]))
    if os.lstat(machine.path(path)).st_uid not in owner_uids:
        return _refusal(path, "the link belongs to another user", shlex.join(["chown", "-h", "root", path]))
    if info.st_nlink > 1 and not dialect.is_busybox:
        return _refusal(path, "it has several hard links", "Replace it with a copy.")
    mode = stat.S_IMODE(info.st_mode)
    if not accepts_mode(mode):
        return _refusal(path, f"it refuses the mode {mode:o}", shlex.join(["chmod", good_mode, path]))
    return None


def _refusal(path: str, why: str, fix: str) -> Problem:
    return Problem("ignored", f"cron ignores {path}: {why}", fix)
