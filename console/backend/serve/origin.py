"""Who a client is, for the audit."""

import os
import re
from contextlib import suppress

from console.backend.wire.messages import Caller
from console.host.users import is_under_sudo, operator_name

LONGEST_NAME = 64


def describe_caller(caller: Caller) -> str:
    """Return text like `alice@laptop from 10.0.0.5 as ops`. The first word is the client's own; the rest is ours."""
    words = [f"{_one_word(caller.operator)}@{_one_word(caller.hostname)}"]
    if connection := _ssh_connection().split():
        words += ["from", _one_word(connection[0])]
    return " ".join([*words, "as", operator_name()])


def _one_word(name: str) -> str:
    """Return a name with nothing in it that could pass for another part of the text."""
    return re.sub(r"[^\w.:+-]", "_", name[:LONGEST_NAME]) or "unknown"


def _ssh_connection() -> str:
    """Return the addresses of the SSH connection that started us, or "". Only our parents have them after sudo."""
    if "SSH_CONNECTION" in os.environ or not is_under_sudo():
        return os.environ.get("SSH_CONNECTION", "")
    import psutil

    for parent in psutil.Process().parents():
        with suppress(psutil.Error, KeyError):
            return parent.environ()["SSH_CONNECTION"]
    return ""
