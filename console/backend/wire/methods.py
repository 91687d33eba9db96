"""Every method of `Backend`, and how it reaches other hosts. Its arguments and result are sent as their types say."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, get_type_hints

from console.model.period import PeriodReport
from console.model.plan import AuditEntry


class Method(NamedTuple):
    """Which hosts of a fleet answer a method. By default, the one whose job its first argument names."""

    # If set, every host answers. This is given the answers, ours first, and then the call's own arguments.
    merge: Callable[..., Any] | None = None
    stays_here: bool = False  # this host answers for the whole fleet
    is_served: bool = True  # False if no client may call it, because it reads files by name or changes the config
    may_take_long: bool = False  # it is waited for as long as the host shows signs of life


def _newest_entries(audits: Iterable[Sequence[AuditEntry]], limit: int = 500) -> list[AuditEntry]:
    """Merge the hosts' audits, oldest first."""
    return sorted(chain.from_iterable(audits), key=lambda entry: entry.at)[-limit:]


METHODS = {
    "board": Method(),
    "job": Method(),
    "report": Method(may_take_long=True),
    "queue_details": Method(),
    "draft_job": Method(stays_here=True, is_served=False),
    "add_job": Method(stays_here=True, is_served=False),
    "plan": Method(may_take_long=True),
    "perform": Method(may_take_long=True),
    "verify": Method(may_take_long=True),
    "doctor": Method(),
    "audit": Method(merge=_newest_entries),
    "logs": Method(),
    "last_acked": Method(),
    "close": Method(is_served=False),
    "recap_since": Method(stays_here=True),
    "mark_looked": Method(stays_here=True),
}


@cache
def types_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the types of a function's parameters by name, and that of its result under "return"."""
    return get_type_hints(function, localns={"PeriodReport": PeriodReport})  # which `Backend` does not import
