"""What a reset's plan says of how each source would be changed: the tool's own way, and what else would follow."""

from collections.abc import Iterator, Sequence

from console.actions.planning import blocking_guard, passing_guard
from console.actions.reset.leftovers import Leftover
from console.model.plan import Guard, Request
from console.model.records import Phase
from console.model.scheduler import command_line
from console.records.edits.own_way import takes_status
from console.records.stores import store_for

GUARD_NAME = "own way"


def source_guards(request: Request, leftovers: Sequence[Leftover]) -> Iterator[Guard]:
    """Yield guards that name each source's `reset_sql` or `reset_command`, and the triggers that a change would run."""
    places = {each.source: each.location for each in leftovers}
    for source, location in places.items():
        if source is None or location is None or source.readonly:
            continue
        is_requeue = source.role != "queue" or request.new_phase is Phase.WAITING
        if not is_requeue and not takes_status(source):
            key, word = ("reset_sql", ":status") if source.reset_sql else ("reset_command", "$RUNROLL_STATUS")
            yield blocking_guard(GUARD_NAME, f"`{key}` does not use {word}, so it can only put an entry back")
        elif source.reset_command:
            yield passing_guard(GUARD_NAME, f"`reset_command` will run for each: {command_line(source.reset_command)}")
        elif source.reset_sql:
            yield passing_guard(GUARD_NAME, f"`reset_sql` will run for each: {' '.join(source.reset_sql.split())}")
        if not source.reset_command and (effects := store_for(location.format).side_effects(source)):
            yield passing_guard("triggers", "; ".join(effects))
