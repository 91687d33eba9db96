"""Outliving a logout on a host with systemd, which ends processes by their control group and not by their terminal."""

import os
import re

from console.host.root_helper import HostCommand
from console.host.users import current_user

_SESSION = re.compile(r"session-[^/]+\.scope")


def control_groups(pid: int) -> list[str]:
    """Return the names of the control groups that a process is in, outermost first, or [] if they can't be read."""
    try:
        with open(f"/proc/{pid}/cgroup") as file:
            text = file.read()
    except OSError:
        return []
    unified = re.search(r"(?m)^0::/(.+)", text)
    line = unified or re.search(r"(?m)^\d+:name=systemd:/(.+)", text)
    if line is None:
        return []
    return [name.removeprefix("_") for name in line[1].split("/")]  # systemd puts _ before a name like cpu.service


def own_scope_prefix() -> tuple[str, ...]:
    """Return the words that start a command in a scope of its own, or () if it needs none or can't be given one.

    It needs one if this process is part of a service, or of a session that is killed at logout.
    """
    if not os.path.isdir("/run/systemd/system") or not _ends_with_its_unit():
        return ()
    options = ("--scope", "--quiet", "--collect", "--no-ask-password", "--description=An action of runroll", "--")
    prefix: tuple[str, ...] = ("systemd-run", "--system", *options)
    if os.geteuid() != 0:
        prefix = ("env", f"XDG_RUNTIME_DIR=/run/user/{os.geteuid()}", "systemd-run", "--user", *options)
    trial = HostCommand((*prefix, "true"), os.environ).run()
    return () if trial.failure else prefix


def needs_lingering(user: str, *, in_user_manager: bool) -> bool:
    """Return whether work that this process starts for a user would end at their logout, unless they linger.

    `in_user_manager` says that the work is a service of their manager, which stops at their last logout. Any other work
    is put in that manager too, unless root starts it.
    """
    groups = control_groups(os.getpid())
    is_in_login = f"user@{os.geteuid()}.service" in groups or any(map(_SESSION.fullmatch, groups))
    is_at_risk = in_user_manager or (is_in_login and os.geteuid() != 0)
    return is_at_risk and not _is_lingering(user) and bool(_logind_kills(user))


def enable_lingering(user: str) -> str | None:
    """Have a user's manager go on when they log out. Return why that failed, or None."""
    return HostCommand(("loginctl", "--no-ask-password", "enable-linger", user), os.environ).run().failure


def logout_warning(*, in_user_manager: bool) -> str:
    """Return a sentence that says that a logout will end the work that is about to start, or "" if it will not.

    `in_user_manager` says that the work will run in this user's manager. Otherwise it stays where this process is.
    """
    groups, user = control_groups(os.getpid()), current_user().name
    if in_user_manager or f"user@{os.geteuid()}.service" in groups:
        is_ended = not _is_lingering(user) and _logind_kills(user)
        return f"Logging out will end it, as {user} does not linger." if is_ended else ""
    if any(map(_SESSION.fullmatch, groups)) and _logind_kills(user):
        return "It could not be moved out of your session, so logging out will end it."
    return ""


def _ends_with_its_unit() -> bool:
    """Return whether systemd would kill this process's children at logout, or with its service, and a scope helps."""
    groups = control_groups(os.getpid())
    if any(map(_SESSION.fullmatch, groups)):
        kills = _logind_kills(current_user().name)
        return kills or (kills is None and os.geteuid() == 0)
    # A user's manager that stops at logout is no safer a place than one of the system's services.
    has_safer_place = (
        os.geteuid() == 0 or f"user@{os.geteuid()}.service" in groups or _is_lingering(current_user().name)
    )
    return any(name.endswith(".service") for name in groups) and has_safer_place


def _is_lingering(user: str) -> bool:
    """Return whether a user's manager goes on when they log out."""
    return os.path.exists(f"/var/lib/systemd/linger/{user}")


def _logind_kills(user: str) -> bool | None:
    """Return whether logind ends a session's processes at logout, or None if it does not answer.

    Root may be in anyone's session, through sudo, so for root the answer is about any user's.
    """
    answer = HostCommand(("loginctl", "show-session"), os.environ).run()
    settings: dict[str, str] = dict(re.findall(r"(?m)^(\w+)=(.*)", answer.output))
    if "KillUserProcesses" not in settings:
        return None
    is_root = os.geteuid() == 0
    if not is_root and user in settings.get("KillExcludeUsers", "").split():
        return False
    if only_users := settings.get("KillOnlyUsers", "").split():
        return is_root or user in only_users
    return settings["KillUserProcesses"] == "yes"
