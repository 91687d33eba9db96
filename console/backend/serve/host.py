"""What a client may call, and the methods that must not take a client's word as the local backend takes ours."""

from collections.abc import Callable
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from console import __version__
from console.backend.config_watcher import ConfigWatcher
from console.backend.local import LocalBackend
from console.backend.serve.boards import BoardSender
from console.backend.serve.origin import describe_caller
from console.backend.wire.boards import BoardUpdate
from console.backend.wire.messages import Caller
from console.backend.wire.methods import METHODS
from console.model.board import JobDetail
from console.model.config import Config
from console.model.errors import ConfigError, Refused, UsageError
from console.model.plan import Plan, Request, Verification

if TYPE_CHECKING:
    from console.backend.serve.logs import ServedLogs

MOST_PLANS = 2000  # that are remembered until they are confirmed; a command may plan for every job before it acts
READONLY = "runroll is read-only there"


class ServedHost:
    """This host's backend, as one client sees it. It follows the config as that changes."""

    def __init__(self, load: Callable[[], Config]) -> None:
        self._load = load
        self._caller = Caller()
        self._loading = Lock()
        self._watcher: ConfigWatcher | None = None
        self._backend: LocalBackend | None = None
        self._boards = BoardSender()
        self._plans: dict[str, Plan] = {}  # by digest, oldest first

    def method(self, name: str) -> Callable[..., Any]:
        """Return the method that answers a call. Raise UsageError if a client may not make it."""
        method: Callable[..., Any] | None = None
        if name == self.introduce.__name__:
            method = self.introduce
        elif name.startswith("log_"):
            method = getattr(self._logs, name, None)
        elif name in METHODS and METHODS[name].is_served:
            method = getattr(self, name, None) or getattr(self._current_backend(), name)
        if method is None:
            raise UsageError(f"runroll {__version__} there does not serve `{name}`; it may need an upgrade")
        return method

    def _current_backend(self) -> LocalBackend:
        """Return the backend for the config as it is now. Raise ConfigError while that is broken."""
        with self._loading:
            self._watcher = self._watcher or ConfigWatcher(self._load, self._load())
            if self._watcher.reload() or self._backend is None:
                self._backend = LocalBackend(
                    self._watcher.config,
                    monitor="background" if self._caller.keeps_looking else "wait",
                    actor=describe_caller(self._caller),
                )
            if self._watcher.problems:
                raise ConfigError(*self._watcher.problems)
            return self._backend

    @cached_property
    def _logs(self) -> "ServedLogs":
        from console.backend.serve.logs import ServedLogs

        return ServedLogs(self._current_backend)

    def close(self) -> None:
        """Close the logs that the client left open, since one may be a command that never ends."""
        if "_logs" in vars(self):
            self._logs.close()

    def introduce(self, caller: Caller) -> None:
        """Take note of who is calling."""
        self._caller = caller

    def board(self, known: int = 0, since: float | None = None, at: float | None = None) -> BoardUpdate:
        """Read every job, and return what differs from the update whose serial is `known`."""
        return self._boards.update(self._current_backend(), known, since, at)

    def job(self, name: str) -> JobDetail:
        """Return one job in full. From now on, any change to that counts as a change to the job."""
        return self._boards.detail(self._current_backend(), name)

    def logs(self, name: str) -> None:
        """Check that there is such a job. Its logs are read by the calls of `ServedLogs`."""
        self._current_backend().config.job(name)

    def plan(self, request: Request) -> Plan:
        """Say what an action would do, and remember that. A read-only server plans nothing, since that runs probes."""
        from console.backend.actions import blocked_plan

        backend = self._current_backend()
        request = _without_evidence(request)
        if backend.config.readonly:
            backend.config.job(request.job)  # refuses an unknown name
            return blocked_plan(request, "readonly", READONLY)
        return self._offer(backend.plan(request))

    def perform(self, digest: str, force: bool = False, reason: str = "") -> Plan:
        """Carry out a plan that was made on this connection. Its digest is good for one try."""
        backend = self._current_backend()
        if backend.config.readonly:
            raise Refused(READONLY)
        confirmed = self._plans.pop(digest, None)
        if confirmed is None:
            raise Refused("nothing was changed: that plan has been tried, or its link was lost; ask for it again")
        return self._offer(backend.perform(confirmed, force=force, reason=reason))

    def _offer(self, plan: Plan) -> Plan:
        """Remember a plan that may yet be confirmed, and return it as the client should see it."""
        if not plan.applied:
            self._plans[plan.digest] = plan
        for digest in list(self._plans)[:-MOST_PLANS]:
            self._plans.pop(digest, None)
        return replace(plan, request=_without_evidence(plan.request))

    def verify(self, name: str) -> Verification:
        """Ask every probe of a job. A read-only server asks only those that look at a file, as a board does."""
        backend = self._current_backend()
        if backend.config.readonly and backend.job(name).job.all_probe_kinds - {"file"}:
            raise Refused(f"{READONLY}, so it asks no probe that is a command or a URL")
        return backend.verify(name)


def _without_evidence(request: Request) -> Request:
    """Clear the fields in which a backend passes evidence to an action. Only this host may fill them."""
    return replace(request, monitor_status=None, viewer_notes=(), needs_lingering=False)
