"""The ssh command that starts `runroll serve` on a host, and what its failure means."""

from collections.abc import Sequence
from typing import NamedTuple

from console.model.errors import RunrollError
from console.model.hosts import Host

# Keys, users, jump hosts and the checking of host keys are left to the user's own config.
OPTIONS = (
    "BatchMode=yes",
    "ServerAliveInterval=15",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ControlMaster=no",  # the user's master is used if there is one, but no session of theirs may come to depend on us
)
# A command that ssh starts has no ~/.local/bin on its PATH. The login shell may not be sh.
DEFAULT_COMMAND = """sh -c 'PATH="$PATH:$HOME/.local/bin"; exec runroll serve'"""
# What ssh prints after a jump host has given the real cause.
AFTER_EFFECTS = ("kex_exchange_identification", "Connection closed by UNKNOWN", "stdio forwarding failed")
LONGEST_QUOTE = 300

SSH_FAILED = 255
NOT_FOUND = 127
USAGE = 2


class LinkError(RunrollError):
    """A host could not be reached, or stopped answering."""


class LinkLostError(LinkError):
    """No answer came to a call that was sent, so the host may have acted on it."""


class TurnedAwayError(LinkError):
    """An sshd dropped the connection before any login, as it does when many come at once."""


class LoginRefusedError(LinkError):
    """An sshd did not accept the user's keys. It may ban an address that keeps trying."""


class Ending(NamedTuple):
    """How an ssh process ended."""

    code: int
    errors: str  # the end of its stderr

    @property
    def last_words(self) -> str:
        """Its last two lines, or its exit code if it printed none."""
        lines = [line.strip() for line in self.errors.splitlines() if line.strip()]
        telling = [line for line in lines if not line.startswith(AFTER_EFFECTS)] or lines
        return " ".join(telling[-2:])[-LONGEST_QUOTE:] or f"ssh exited {self.code}"


def ssh_argv(ssh_command: Sequence[str], host: Host) -> list[str]:
    """Return the command that connects to a host. It is the same whatever is then asked."""
    options = [word for option in OPTIONS for word in ("-o", option)]
    command = f"{host.command.strip()} serve" if host.command else DEFAULT_COMMAND
    return [*ssh_command, "-T", "-a", "-x", *options, "--", host.ssh, command]


def why_not_started(host: Host, ending: Ending) -> LinkError:
    """Return the error for an ssh that ended before any server said hello."""
    if ending.code == SSH_FAILED:
        return _why_ssh_failed(host, ending)
    if ending.code == NOT_FOUND:
        return LinkError(f"runroll was not found; install it there, or set the host's `command` ({ending.last_words})")
    if ending.code == USAGE:
        return LinkError(f"its runroll is too old to have `serve`, or its `command` is wrong ({ending.last_words})")
    return LinkError(f"`runroll serve` did not start; check its `command`, and any on the key ({ending.last_words})")


def _why_ssh_failed(host: Host, ending: Ending) -> LinkError:
    """Return the error for a failure of ssh itself, which has one exit code for every cause."""
    if "Host key verification failed" in ending.errors:
        return LinkError(f"its host key is new or has changed; check it with `ssh {host.ssh}` ({ending.last_words})")
    if "Permission denied (" in ending.errors:
        return LoginRefusedError(f"the login was refused: {ending.last_words}")
    has_other_cause = any(cause in ending.errors for cause in ("connect to host", "open failed", "not resolve"))
    is_dropped = "kex_exchange_identification" in ending.errors and not has_other_cause
    kind = TurnedAwayError if is_dropped else LinkError
    return kind(f"unreachable: {ending.last_words}")
