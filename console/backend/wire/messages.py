"""The messages: one line of JSON each, whose first key is `runroll`, with the version of the protocol.

The server speaks first, with a `Hello`. After that each call gets one reply with the same id, in any order.
"""

import msgspec
from msgspec import Raw, Struct

from console.model.errors import Refused, RunrollError, UsageError

VERSION = 1  # it changes only if an older peer would misunderstand; a new field or method leaves it alone
MARK = b'{"runroll":'  # a line that starts otherwise is a login shell's chatter
LONGEST_MESSAGE = 32 * 2**20
NO_CALL = 0  # the id of the hello, and of the signs of life that follow it
NULL = Raw(b"null")


class Hello(Struct, frozen=True):
    """What a server says of itself."""

    version: str  # of runroll


class Caller(Struct, frozen=True):
    """What a client says of itself, in its first call."""

    operator: str = ""
    hostname: str = ""
    keeps_looking: bool = False  # it is a console, and so wants a quick board more than a complete one


class Call(Struct, frozen=True):
    """A method's name, and its arguments by name."""

    runroll: int
    id: int
    method: str
    arguments: dict[str, Raw] = {}


class Failure(Struct, frozen=True):
    """Why a call failed."""

    message: str
    exit_code: int = RunrollError.exit_code

    def as_error(self, message: str) -> RunrollError:
        """Return an error with this message, and with the exit code of the one that the server caught."""
        kinds: dict[int, type[RunrollError]] = {UsageError.exit_code: UsageError, Refused.exit_code: Refused}
        return kinds.get(self.exit_code, RunrollError)(message)


class Reply(Struct, frozen=True, omit_defaults=True):
    """The result of a call, or its failure."""

    runroll: int
    id: int = NO_CALL
    result: Raw = NULL
    failure: Failure | None = None


def as_json(value: object) -> Raw:
    """Encode a value, to be put in a message."""
    return Raw(msgspec.json.encode(value))


def as_line(message: Call | Reply) -> bytes:
    """Encode a message as one line."""
    return msgspec.json.encode(message) + b"\n"
