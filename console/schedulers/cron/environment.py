"""The variables that this host's cron gives a job."""

import os
import re
from contextlib import suppress
from functools import lru_cache

from console.schedulers.cron.dialect import dialect_of
from console.schedulers.cron.process import process_environment, running_cron
from console.schedulers.machine import Machine, read_bytes, read_text

INIT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # what a daemon is usually started with
_PAM_VARIABLE = r"(?m)^[ \t]*(?:export )?(\w+)=[\"']?(.*?)[\"']?$"
_BUILT_IN_PATH = rb"\0((?:[/a-z]*/s?bin:)+[/a-z]*/s?bin)\0"
_SERVICE_FILE = "/lib/systemd/system/cron.service"


def cron_environment(user: str, machine: Machine | None = None) -> dict[str, str]:
    """Return the variables that this host's cron gives a job whose crontab sets none."""
    machine = machine or Machine()
    account = machine.account(user)
    home = account.home if account else "/"
    env = {"SHELL": "/bin/sh", "PATH": _job_path(machine), "HOME": home, "LOGNAME": user}
    if dialect_of(machine).sets_user_variable:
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


@lru_cache(maxsize=4)
def _job_path(machine: Machine) -> str:
    """Return the PATH that cron sets or, if it sets none, as with Ubuntu's `cron -P`, the one that a job inherits."""
    dialect = dialect_of(machine)
    if machine.is_mac:
        return dialect.path
    process = running_cron(machine)
    has_inherit_flag = process.has_flag("P") if process else _service_has_inherit_flag(machine)
    if not (has_inherit_flag or dialect.is_busybox):
        return _built_in_path(machine) or dialect.path
    daemon_env = (process and process_environment(process, machine)) or {}
    return _pam_environment(machine).get("PATH") or daemon_env.get("PATH") or INIT_PATH


def _service_has_inherit_flag(machine: Machine) -> bool:
    """Return whether systemd would start cron with -P."""
    try:
        return bool(re.search(r"(?m)^ExecStart=.* -[a-z]*P\b", read_text(machine.path(_SERVICE_FILE))))
    except OSError:
        return False


def _built_in_path(machine: Machine) -> str | None:
    """Return the PATH that is compiled into the daemon, where that differs between builds, or else None."""
    for program in dialect_of(machine).programs_with_path:
        with suppress(OSError):
            if found := re.search(_BUILT_IN_PATH, read_bytes(machine.path(program))):
                return found[1].decode()
    return None
