"""Who a client is, for the audit."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from console.backend.wire.messages import Caller
from console.host.users import operator_name

LONGEST_NAME = 64


def describe_caller(caller: Caller) -> str:
    """Return text like `alice@laptop from 10.0.0.5 as ops`. The first word is the client's own; the rest is ours."""
    words = [f"{_one_word(caller.operator)}@{_one_word(caller.hostname)}"]
    if address := _client_address():
        words += ["from", _one_word(address)]
    return " ".join([*words, "as", operator_name()])


def _one_word(name: str) -> str:
    """Return a name with nothing in it that could pass for another part of the text."""
    return re.sub(r"[^\w.:+-]", "_", name[:LONGEST_NAME]) or "unknown"


def _client_address() -> str:
    """Return the address of the SSH client that started us, or "" if that can't be seen.

    sudo and its like clear the environment. Then a parent still has it or, if none is left, sshd has the connection.
    """
    if address := _address_in(os.environ):
        return address
    import psutil

    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            if parent.name().startswith("sshd"):
                connected = (each for each in sorted(parent.net_connections("tcp")) if each.raddr)  # by descriptor
                return next((each.raddr[0] for each in connected), "")
            if address := _address_in(parent.environ()):
                return address
    return ""


def _address_in(environment: Mapping[str, str]) -> str:
    return environment.get("SSH_CONNECTION", "").partition(" ")[0]
