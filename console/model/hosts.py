"""Other hosts: how each is reached, how it is doing, and how its jobs are named."""

import shlex
from collections.abc import Sequence

from msgspec import Struct

from console.model.errors import UsageError
from console.model.states import State
from console.model.verdict import Finding

SEPARATOR = ":"  # no job's or host's own name has one


def split_name(name: str) -> tuple[str, str]:
    """Split `web1:blog` into its host and its job. A local job's host is "", as is the job of `web1:`."""
    host, _, job = name.rpartition(SEPARATOR)
    return host, job


def remote_name(host: str, job: str = "") -> str:
    """Return the name of a job on another host, `web1:blog`. With no job, it stands for the host itself."""
    return f"{host}{SEPARATOR}{job}"


def is_whole_host(name: str) -> bool:
    """Return whether a name is like `web1:`, which stands for a host and none of its jobs."""
    return name.endswith(SEPARATOR)


class Host(Struct, frozen=True):
    """A [hosts.NAME] table."""

    name: str
    ssh: str  # the destination, as ssh takes it
    command: str | None = None  # shell text that starts runroll there
    tags: tuple[str, ...] = ()
    readonly: bool = False
    has_table: bool = True  # False if only `--host` names it

    def command_to_type(self, arguments: Sequence[str]) -> str:
        """Return the shell command with which an operator runs runroll on this host, with these arguments."""
        command = f"{self.command or 'runroll'} {shlex.join(arguments)}"
        return f"ssh -t {shlex.quote(self.ssh)} {shlex.quote(command)}"


class HostStatus(Struct, frozen=True, omit_defaults=True):
    """One host on the board. It is `ok` if what it says can be believed, however its jobs are doing."""

    name: str
    state: State
    reason: str
    as_of: float | None = None  # when its last board came, by our clock
    version: str | None = None  # of its runroll
    findings: tuple[Finding, ...] = ()  # all open
    tags: tuple[str, ...] = ()
    job_tags: tuple[str, ...] = ()  # of the jobs that it is known to have had
    has_had_jobs: bool = False  # as far as we know
    readonly: bool = False
    has_answered: bool = False  # it has a fresh board, even if that is in doubt
    is_awaited: bool = False  # it has no fresh board yet, and still has time to send one

    @property
    def attention(self) -> bool:
        """Whether the host itself needs attention."""
        return bool(self.findings)

    def may_have(self, tags: Sequence[str]) -> bool:
        """Return whether any of its jobs may have one of these tags. Any may, if it has never shown us a job."""
        return not self.has_had_jobs or not {*self.tags, *self.job_tags}.isdisjoint(tags)


class RemoteJobError(UsageError):
    """A command that works only on this host's jobs was given another host's."""

    def __init__(self, host: Host, name: str) -> None:
        super().__init__(f"{name} is on another host, and this works only there")
        self.host = host
        self.name = name
        self.job = split_name(name)[1]
