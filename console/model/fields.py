"""What became of each field of a source's records: used, ignored, or not placed."""

from typing import Literal

from msgspec import Struct


class UsedField(Struct, frozen=True):
    """A field that was read."""

    name: str  # as the records spell it, with dots to reach a nested one
    used_as: str  # one of our fields, such as "start"; "result" if it may show a failure; "where" if it picks the rows


class FieldChoice(Struct, frozen=True):
    """One way to settle a field. `hints.settled_line` makes a line of config from it."""

    meaning: str  # for a person, such as "it is the exit code"
    key: str  # a setting of the source, such as "fields"
    value: object  # to be merged with what the source has under that key


class UnplacedField(Struct, frozen=True):
    """A field that may decide the job's state, and that can't be read without a guess. It makes the job unknown."""

    name: str
    looks_like: Literal["result", "job", "time", "id", "records"]
    examples: tuple[str, ...]  # a few of its values
    choices: tuple[FieldChoice, ...]  # the first is the one that the problem advises, and never guesses success


class FieldAccount(Struct, frozen=True):
    """The fields of the records that were read. A status with unknown words is both used and unplaced."""

    used: tuple[UsedField, ...] = ()
    ignored: tuple[str, ...] = ()
    unplaced: tuple[UnplacedField, ...] = ()
