"""How the crons differ, which one this host has, and the environment that it gives a job."""

import os
import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from console.schedulers.machine import Machine, read_text

LONGEST_DEBIAN_COMMAND = 998
_PAM_VARIABLE = r"(?m)^[ \t]*(?:export )?(\w+)=[\"']?(.*?)[\"']?$"


def _only_owner_writes(mode: int) -> bool:
    return not mode & 0o022


def _is_private(mode: int) -> bool:
    return mode == 0o600


def _is_plain_and_only_owner_writes(mode: int) -> bool:
    """Return whether a mode lets the owner read, lets no one else write, and has no execute or special bit."""
    return mode & 0o7533 == 0o400


class CronDialect(Struct, frozen=True, kw_only=True):
    """The rules of one cron. The defaults are those of plain Vixie cron."""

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
    longest_command: int | None = None  # bytes

    # What a job is given
    path: str = "/usr/bin:/bin"
    sets_user_variable: bool = True
    pam_files: tuple[str, ...] = ()  # from which PAM adds variables

    # The daemon
    service: str = "crond"
    has_log_levels: bool = False  # the -L option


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
)
MACOS = CronDialect(spool="/usr/lib/cron/tabs")


@lru_cache(maxsize=4)
def dialect_of(machine: Machine) -> CronDialect:
    """Return the rules of the cron that this host has, or would have if one were installed."""
    if machine.is_mac:
        return MACOS
    if machine.exists("/usr/sbin/cron") and machine.exists(DEBIAN.spool, "/etc/debian_version"):
        return DEBIAN
    if machine.exists("/usr/sbin/crond", "/usr/bin/crond", "/usr/sbin/cron"):
        return CRONIE
    if machine.exists("/etc/redhat-release", "/etc/arch-release"):
        return CRONIE
    return DEBIAN


def cron_environment(user: str, machine: Machine | None = None) -> dict[str, str]:
    """Return the variables that this host's cron gives a job whose crontab sets none."""
    machine = machine or Machine()
    dialect = dialect_of(machine)
    account = machine.account(user)
    home = account.home if account else "/"
    env = {"SHELL": "/bin/sh", "PATH": dialect.path, "HOME": home, "LOGNAME": user}
    if dialect.sets_user_variable:
        env["USER"] = user
    return _pam_environment(machine) | env


@lru_cache(maxsize=4)
def _pam_environment(machine: Machine) -> dict[str, str]:
    """Read the variables that PAM adds to every cron job's environment."""
    env: dict[str, str] = {}
    for path in map(machine.path, dialect_of(machine).pam_files):
        if os.access(path, os.R_OK):
            env.update(re.findall(_PAM_VARIABLE, read_text(path)))
    return env
