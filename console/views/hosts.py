"""Other hosts, in words."""

from console.model.board import Board
from console.model.hosts import HostStatus
from console.model.states import STATES
from console.text.words import short_duration

HOST_TITLES = ("STATE", "HOST", "SEEN", "VERSION", "JOBS")


def board_age(host: HostStatus, now: float) -> str:
    """Say how old a host's last board is: `now`, `3h ago` or `never`."""
    if host.as_of is None:
        return "never"
    return "now" if host.has_answered else f"{short_duration(max(0, now - host.as_of))} ago"


def describe_trouble(host: HostStatus, now: float) -> str:
    """Say what is wrong with a host and, if it has sent no board just now, how old its last one is."""
    if host.has_answered:
        return host.reason
    if host.as_of is None:
        return f"never seen; {host.reason}"
    return f"last seen {short_duration(max(0, now - host.as_of))} ago; {host.reason}"


def host_notes(board: Board) -> list[str]:
    """Return a line on each host that needs attention."""
    return [
        f"{host.name} is {host.state}: {describe_trouble(host, board.at)}" for host in board.hosts if host.attention
    ]


def host_rows(board: Board) -> list[tuple[str, ...]]:
    """Return the cells of each host's row, as `HOST_TITLES` names them."""
    return [
        (
            f"{STATES[host.state].mark} {host.state}",
            host.name,
            board_age(host, board.at),
            host.version or "-",
            "" if host.attention else host.reason,
        )
        for host in board.hosts
    ]
