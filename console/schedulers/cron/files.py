"""Where crontabs are kept, and which of them cron will open."""

import os
import re
import shlex
import stat
from collections.abc import Iterator

from console.model.scheduler import Problem
from console.schedulers.cron.jobs import Crontab, crontab_entries
from console.schedulers.entries import Found, not_read, unreadable
from console.schedulers.machine import NOT_RUN, CommandOutput, Machine, read_text
from console.schedulers.manager import session_env

SPOOLS = {"debian": "/var/spool/cron/crontabs", "cronie": "/var/spool/cron", "macos": "/usr/lib/cron/tabs"}
_CRONIE_SKIPS = re.compile(r"^[.#]|(?:~|\.rpm(?:save|orig|new))$")
_SET_ASIDE = re.compile(r"^[.#]|(?:~|\.(?:dpkg-\w+|ucf-\w+|rpm\w+|bak|old|orig|disabled?|off|save|swp|example))$")
_NONE = "no crontab for"
_listings: dict[object, CommandOutput] = {}


def host_crontabs(machine: Machine) -> Found:
    found: Found = [], []
    for crontab in (*_system_crontabs(machine), *_user_crontabs(machine)):
        entries, problems = ([], [crontab]) if isinstance(crontab, Problem) else crontab_entries(crontab, machine)
        found[0].extend(entries)
        found[1].extend(problems)
    return found


def named_crontab(path: str, machine: Machine) -> Found:
    """A file from anywhere, read as if it were installed. Raises OSError."""
    folder, name = os.path.split(path)
    dropped_in = os.path.basename(folder) == "cron.d"
    refusal = _name_refusal(path, machine) if dropped_in else None
    if dropped_in or path.endswith("/etc/crontab"):
        owner = None
    else:
        owner = name if folder.endswith(SPOOLS[machine.cron]) else machine.caller.name
    return crontab_entries(Crontab(path, read_text(path), owner, refusal, installed=False), machine)


def _system_crontabs(machine: Machine) -> Iterator[Crontab | Problem]:
    paths = ["/etc/crontab"] if machine.exists("/etc/crontab") else []
    try:
        paths += [f"/etc/cron.d/{name}" for name in machine.names("/etc/cron.d") if not machine.is_mac]
    except OSError as error:
        yield unreadable("/etc/cron.d", error)
    for path in paths:
        refusal = _name_refusal(path, machine)
        if refusal and _SET_ASIDE.search(os.path.basename(path)):
            continue
        try:
            text = read_text(machine.path(path))
            yield Crontab(path, text, None, refusal or _mode_refusal(path, machine.administrator, machine))
        except OSError as error:
            if not os.path.isdir(machine.path(path)):
                yield unreadable(path, error)


def _name_refusal(path: str, machine: Machine) -> Problem | None:
    folder, name = os.path.split(path)
    if machine.cron == "cronie":
        better = _CRONIE_SKIPS.sub("", name)
        why = "its name marks it as a hidden or backup file"
    else:
        better = re.sub(r"[^A-Za-z0-9_-]", "-", name)
        why = "it reads only names made of letters, digits, _ and -, with no dot"
    if better == name:
        return None
    return Problem("ignored", f"cron ignores {path}: {why}", shlex.join(["mv", path, f"{folder}/{better}"]))


def _mode_refusal(path: str, uid: int, machine: Machine, *, spool: bool = False) -> Problem | None:
    info = os.stat(machine.path(path))
    mode, owner = stat.S_IMODE(info.st_mode), machine.account(uid) if spool else None
    if info.st_uid not in (uid, machine.administrator):
        fix = shlex.join(["chown", owner.name if owner else "root", path])
        return Problem("ignored", f"cron ignores {path}: it belongs to another user", fix)
    if os.lstat(machine.path(path)).st_uid not in (uid, machine.administrator):
        fix = shlex.join(["chown", "-h", "root", path])
        return Problem("ignored", f"cron ignores {path}: the link belongs to another user", fix)
    if info.st_nlink > 1:
        return Problem("ignored", f"cron ignores {path}: it has several hard links", "Replace it with a copy.")
    if machine.cron == "cronie":
        refused = mode & 0o7533 != 0o400
    else:
        refused = mode != 0o600 if spool and not machine.is_mac else bool(mode & 0o022)
    fix = shlex.join(["chmod", "600" if spool else "644", path])
    return Problem("ignored", f"cron ignores {path}: it refuses the mode {mode:o}", fix) if refused else None


def _user_crontabs(machine: Machine) -> Iterator[Crontab | Problem]:
    spool = SPOOLS[machine.cron]
    if machine.uid != 0 or not machine.exists(spool):
        yield from _own_crontab(machine)
        return
    try:
        names = machine.names(spool)
    except OSError as error:
        yield unreadable(spool, error)
        return
    for name in names:
        path = f"{spool}/{name}"
        if name.startswith((".", "#", "tmp.")) or os.path.isdir(machine.path(path)):
            continue
        try:
            text = read_text(machine.path(path))
            if account := machine.account(name):
                yield Crontab(path, text, name, _mode_refusal(path, account.uid, machine, spool=True))
            else:
                message = f"cron ignores {path}: there is no user {name}"
                yield Crontab(path, text, name, Problem("ignored", message, shlex.join(["rm", path])))
        except OSError as error:
            yield unreadable(path, error)


def _own_crontab(machine: Machine) -> Iterator[Crontab | Problem]:
    user, listing = machine.caller.name, _listing(machine)
    if listing.code == 0:
        yield Crontab(f"{user}'s crontab", listing.out, user)
    elif _NONE not in listing.err and (listing.code != NOT_RUN or machine.exists(SPOOLS[machine.cron])):
        yield not_read(f"{user}'s crontab", listing.complaint, "Run `crontab -l` to see why it fails.")


def _listing(machine: Machine) -> CommandOutput:
    """Only root can look in the spool, and `crontab -l` logs a line each time; so it is asked once for each edit."""
    spool = machine.path(SPOOLS[machine.cron])
    key = (spool, machine.uid, os.stat(spool).st_mtime_ns) if os.path.exists(spool) else None
    listing = _listings.get(key) or machine.run(("crontab", "-l"), session_env(None), None)
    _listings.clear()
    if key and (listing.code == 0 or _NONE in listing.err):
        _listings[key] = listing
    return listing
