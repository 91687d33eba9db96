"""Asking a running manager. A `manager_uid` of None means the system's."""

from collections.abc import Sequence

from console.model.scheduler import Argv
from console.schedulers.machine import Machine, session_env
from console.schedulers.systemd.syntax import split_words

Properties = dict[str, str]  # of one unit, as `systemctl show` prints them


def systemctl_argv(manager_uid: int | None) -> Argv:
    """Return the start of a systemctl command for runroll to run."""
    scope = "--system" if manager_uid is None else "--user"
    return ("systemctl", scope, "--no-ask-password")


def systemctl_text(*, is_system: bool) -> str:
    """Return the start of a systemctl command for a person to type."""
    return "systemctl" if is_system else "systemctl --user"


def runtime_folder(manager_uid: int | None) -> str:
    """Return the folder in which a manager keeps its state while it runs."""
    return "/run/systemd" if manager_uid is None else f"/run/user/{manager_uid}/systemd"


def is_manager_running(machine: Machine, manager_uid: int | None) -> bool:
    """Return whether the manager is running, to judge by its files."""
    if manager_uid is None:
        return machine.has_systemd
    return machine.exists(f"{runtime_folder(manager_uid)}/private")


def show_units(
    machine: Machine, manager_uid: int | None, units: Sequence[str], properties: Sequence[str]
) -> dict[str, Properties]:
    """Return these properties of each unit, by the unit's name. `units` may hold patterns such as `*.timer`.

    It takes one call to systemctl. Raises OSError if the manager does not answer.
    """
    text = _run_systemctl(machine, manager_uid, "show", "--all", f"--property=Id,{','.join(properties)}", "--", *units)
    blocks = map(parse_assignments, text.split("\n\n"))
    return {block["Id"]: block for block in blocks if "Id" in block}


def manager_environment(machine: Machine, manager_uid: int | None) -> dict[str, str]:
    """Ask for the variables that the manager hands to every service. Raises OSError."""
    env = parse_assignments(_run_systemctl(machine, manager_uid, "show-environment"))
    return {name: _unquote(value) for name, value in env.items()}


def _run_systemctl(machine: Machine, manager_uid: int | None, *arguments: str) -> str:
    if manager_uid is not None and machine.uid not in (0, manager_uid):
        raise OSError("another user's manager answers only them and root")
    output = machine.run((*systemctl_argv(manager_uid), *arguments), session_env(manager_uid), manager_uid)
    if output.code != 0:
        raise OSError(output.error_message)
    return output.out


def parse_assignments(text: str) -> dict[str, str]:
    """Return the values of systemctl's `Name=value` lines, by name."""
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def _unquote(value: str) -> str:
    """Remove the $'...' that systemctl puts around a value with special characters."""
    if value.startswith("$'"):
        return "".join(split_words(value[1:]))
    return value
