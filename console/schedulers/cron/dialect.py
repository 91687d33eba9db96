"""How the crons differ, and which one this host has."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from console.host.files import open_regular
from console.schedulers.cron.process import CronProcess, running_cron
from console.schedulers.machine import Machine

LONGEST_DEBIAN_COMMAND = 998
FIRST_BUSYBOX_WITH_PATH = (1, 36)  # earlier ones pass over a PATH= line
LARGEST_PROGRAM = 8 * 2**20
_CROND_PROGRAMS = ("/usr/sbin/crond", "/usr/bin/crond", "/sbin/crond", "/bin/crond")


def _only_owner_writes(mode: int) -> bool:
    return not mode & 0o022


def _is_private(mode: int) -> bool:
    return mode == 0o600


def _is_plain_and_only_owner_writes(mode: int) -> bool:
    """Return whether a mode lets the owner read, lets no one else write, and has no execute or special bit."""
    return mode & 0o7533 == 0o400


class CronDialect(Struct, frozen=True, kw_only=True):
    """The rules of one cron. The defaults are those of plain Vixie cron."""

    is_busybox: bool = False  # it has a parser and a log line of its own, and only root's files in its spool

    # Its files
    spool: str  # the folder of the users' crontabs
    reads_any_file_name: bool = False  # in /etc/cron.d, but for hidden and backup files
    accepts_system_mode: Callable[[int], bool] = _only_owner_writes
    accepts_spool_mode: Callable[[int], bool] = _only_owner_writes
    one_mistake_voids_file: bool = False

    # A crontab's lines
    has_random_times: bool = False  # 0~30, and RANDOM_DELAY
    has_cron_tz: bool = False
    has_line_flags: bool = False  # a leading - for no log line, and -n for no mail on success
    ranges_can_end_on_sunday: bool = False  # sat-sun
    refuses_text_after_field: bool = False  # the others read 1#1 as 1
    refuses_empty_variable: bool = False
    trims_quoted_variable: bool = False
    keeps_double_backslash: bool = False
    only_variables: tuple[str, ...] = ()  # that a crontab can set; () if it can set any
    longest_command: int | None = None  # bytes

    # What a job is given
    path: str = "/usr/bin:/bin"
    programs_with_path: tuple[str, ...] = ()  # where to find the PATH that this build sets, in place of `path`
    sets_user_variable: bool = True
    pam_files: tuple[str, ...] = ()  # from which PAM adds variables

    # The daemon
    service: str = "crond"
    has_log_levels: bool = False  # the -L option
    how_to_log_starts: str = "put EXTRA_OPTS='-L 15' in /etc/default/cron and restart it"


DEBIAN = CronDialect(
    spool="/var/spool/cron/crontabs",
    accepts_spool_mode=_is_private,
    one_mistake_voids_file=True,
    refuses_empty_variable=True,
    trims_quoted_variable=True,
    longest_command=LONGEST_DEBIAN_COMMAND,
    sets_user_variable=False,
    pam_files=("/etc/environment", "/etc/default/locale"),
    service="cron",
    has_log_levels=True,
)
CRONIE = CronDialect(
    spool="/var/spool/cron",
    reads_any_file_name=True,
    accepts_system_mode=_is_plain_and_only_owner_writes,
    accepts_spool_mode=_is_plain_and_only_owner_writes,
    has_random_times=True,
    has_cron_tz=True,
    has_line_flags=True,
    ranges_can_end_on_sunday=True,
    refuses_text_after_field=True,
    keeps_double_backslash=True,
    path="/usr/bin:/bin:/usr/sbin:/sbin",
    programs_with_path=(*_CROND_PROGRAMS, "/usr/sbin/cron"),  # before 1.7 it has only /usr/bin:/bin
)
SUSE = replace(CRONIE, spool="/var/spool/cron/tabs", service="cron")
BUSYBOX = CronDialect(
    is_busybox=True,
    only_variables=("MAILTO", "SHELL", "PATH"),
    spool="/var/spool/cron/crontabs",
    accepts_spool_mode=lambda mode: True,
    keeps_double_backslash=True,
    how_to_log_starts="start crond with no -L or -d, and no -l above 8, so that it logs to syslog",
)
MACOS = CronDialect(spool="/usr/lib/cron/tabs")
KNOWN_SPOOLS = (DEBIAN.spool, CRONIE.spool, SUSE.spool, "/etc/crontabs")


@lru_cache(maxsize=4)
def dialect_of(machine: Machine) -> CronDialect:
    """Return the rules of the cron that this host has, or would have if one were installed."""
    if machine.is_mac:
        return MACOS
    if machine.exists(SUSE.spool) and not machine.exists("/etc/debian_version"):
        return SUSE
    if machine.exists("/usr/sbin/cron") and machine.exists(DEBIAN.spool, "/etc/debian_version"):
        return DEBIAN
    if any(map(machine.is_busybox, _CROND_PROGRAMS)):
        return _busybox(running_cron(machine), machine)
    if machine.exists(*_CROND_PROGRAMS, "/usr/sbin/cron", "/etc/redhat-release", "/etc/arch-release"):
        return CRONIE
    process = running_cron(machine)
    if process and process.is_busybox:
        return _busybox(process, machine)
    return DEBIAN


def _busybox(process: CronProcess | None, machine: Machine) -> CronDialect:
    """Return BusyBox's rules, with the folder that its running crond was given, if any."""
    dialect = BUSYBOX
    if _busybox_version(machine) < FIRST_BUSYBOX_WITH_PATH:
        dialect = replace(dialect, only_variables=("MAILTO", "SHELL"))
    folder = process.option_value("c") if process else None
    if folder and folder.startswith("/"):
        return replace(dialect, spool=folder.rstrip("/"))
    return dialect


def _busybox_version(machine: Machine) -> tuple[int, int]:
    """Return the version that is written in BusyBox's program, or a recent one if that can't be read."""
    for program in (*_CROND_PROGRAMS, "/bin/busybox"):
        with suppress(OSError), open_regular(machine.path(program)) as file:
            if version := re.search(rb"BusyBox v([0-9]+)\.([0-9]+)", file.read(LARGEST_PROGRAM)):
                return int(version[1]), int(version[2])
    return FIRST_BUSYBOX_WITH_PATH
