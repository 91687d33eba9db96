"""A running manager's service that calls `runroll run`."""

from console.host.logout import control_groups
from console.host.root_helper import HostAnswer, HostCommand, run_as_root
from console.schedulers.machine import Machine, session_env
from console.schedulers.protocol import WrapperService
from console.schedulers.systemd.control import Properties, parse_assignments, systemctl_argv
from console.schedulers.systemd.runs import is_active
from console.schedulers.systemd.syntax import parse_time_span

_PROPERTIES = "Job,ActiveState,SubState,Result,ConditionResult,AssertResult,StartLimitBurst,StartLimitIntervalUSec"


class SystemdWrapperService(WrapperService):
    """The service `unit` of the manager of `manager_uid`, or of the system's."""

    def __init__(self, machine: Machine, unit: str, manager_uid: int | None) -> None:
        systemctl, env = systemctl_argv(manager_uid), session_env(manager_uid)
        self._start = HostCommand((*systemctl, "start", "--no-block", "--", unit), env)
        self._show = HostCommand((*systemctl, "show", f"--property={_PROPERTIES}", "--", unit), env)
        self._machine = machine
        self._manager_uid = manager_uid
        self.name = unit
        self.root_commands = (self._start, self._show) if manager_uid is None else ()

    def start(self) -> str | None:
        """Queue a start of the service. Return why the manager refused, or None."""
        return self._ask(self._start).failure

    def contains(self, pid: int) -> bool:
        """Return whether the process is in the service's control group."""
        return self.name in control_groups(pid)

    def why_idle(self) -> str | None:
        """Say what became of the service's last start, or return None while it is queued or running."""
        state = self._state()
        if state.get("SubState", "").startswith("auto-restart"):
            return f"it failed, and is waiting to be restarted; `systemctl stop {self.name}` ends the wait"
        if state.get("Job") or is_active(state):
            return None
        if state.get("ConditionResult") == "no" or state.get("Result") == "exec-condition":
            return "a condition of its unit was not met"
        if state.get("AssertResult") == "no":
            return "an assertion of its unit was not met"
        if state.get("Result", "success") != "success":
            return f"systemd reports {state['Result']}; see `systemctl status {self.name}`"
        return f"it ended without starting the work; see `systemctl status {self.name}`"

    def start_limit(self) -> tuple[int, float]:
        """Return how many starts systemd allows, and in how many seconds. With no limit, the seconds are 0."""
        state = self._state()
        burst = int(state.get("StartLimitBurst", "0"))
        return burst, parse_time_span(state["StartLimitIntervalUSec"]) if burst else 0

    def _state(self) -> Properties:
        answer = self._ask(self._show)
        if answer.failure:
            raise OSError(f"systemd does not say what became of {self.name}: {answer.failure}")
        return parse_assignments(answer.output)

    def _ask(self, command: HostCommand) -> HostAnswer:
        """Ask the system's manager as root, or a user's manager as that user."""
        if self._manager_uid is None:
            return run_as_root(command)
        output = self._machine.run(command.argv, dict(command.environment), self._manager_uid)
        return HostAnswer(output.out, output.error_message if output.code else None)
