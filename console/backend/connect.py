"""Choosing the backend for a config."""

from typing import TYPE_CHECKING

from console.backend.local import LocalBackend
from console.backend.protocol import Backend
from console.model.config import Config

if TYPE_CHECKING:
    from console.status.board import MonitorMode


def connect(config: Config, monitor: "MonitorMode" = "wait") -> Backend:
    """Return the backend for this host or, if the config has other hosts, for them all. No host is reached yet."""
    local = LocalBackend(config, monitor)
    if not config.hosts:
        return local
    from console.backend.fleet.backend import FleetBackend

    return FleetBackend(config, local, keeps_looking=monitor == "background")
