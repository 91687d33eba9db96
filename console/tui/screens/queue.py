"""A job's queue: its counts, a row for each entry, and one entry in full."""

from collections.abc import Sequence

from console.model.board import Board
from console.model.queue import QueueDetails, QueueFigures
from console.model.records import Entry, Phase
from console.text.words import exact_time, pluralize
from console.tui.screens.backlog import to_the_minute
from console.tui.screens.parts import Fact, fact_lines, path_line, time_from_now
from console.tui.screens.table import Column
from console.views.lines import BLANK, Line, heading_line, join_parts, pad, styled, wrap
from console.views.queue import describe_wait

WIDEST_FIELD_NAME = 24
# The mark and ink of each phase of a queue's entry. Those that most need a look come first.
PHASE_MARKS = {
    Phase.RUNNING: ("▶", "busy"),
    Phase.FAILED: ("✗", "bad"),
    Phase.UNKNOWN: ("?", "warn"),
    Phase.WAITING: ("…", "text"),
    Phase.SKIPPED: ("»", "muted"),
    Phase.OK: ("·", "muted"),
}
PHASE_RANKS = {phase: rank for rank, phase in enumerate(PHASE_MARKS)}


def sort_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries by phase: processing, failed, unknown, waiting, skipped, done. Ties keep their order."""
    return sorted(entries, key=lambda entry: PHASE_RANKS[entry.phase])


def counts_line(queue: QueueFigures, now: float) -> Line:
    """Draw how many entries have each status and the oldest wait, first saying if some could not be read."""
    parts = [] if queue.is_complete else [styled("? not all read", "warn")]
    for phase, (_, ink) in PHASE_MARKS.items():
        parts += [styled(f"{each.count:,} {each.status or phase}", ink) for each in queue.counts if each.phase is phase]
        if phase is Phase.WAITING and queue.waiting:
            parts.append(styled(describe_wait(queue, now, to_the_minute), "muted"))
    return join_parts(parts)


def entry_columns(details: QueueDetails, *, abandoned: bool) -> list[Column[Entry]]:
    """Return the columns of a queue. `abandoned` means that no live run owns the entries that are in processing."""

    def status_cell(entry: Entry, _: Board) -> Line:
        if abandoned and entry.phase is Phase.RUNNING:
            return styled(f"■ {entry.status}", "bad")
        mark, ink = PHASE_MARKS[entry.phase]
        return styled(f"{mark} {entry.status}", ink)

    def crashes_cell(entry: Entry, _: Board) -> Line:
        crashes = details.crashes.get(entry.id)
        return styled(str(crashes), "bad") if crashes else BLANK

    return [
        Column("STATUS", 16, status_cell),
        Column("ENTRY", 16, lambda entry, _: styled(entry.id), grows=True),
        Column("AGE", 8, _age_cell, right=True, shrinks=True),
        Column("CRASHES", 7, crashes_cell, right=True),
        Column("CLAIMED", 8, lambda entry, board: styled(time_from_now(entry.since, board.at), "muted"), right=True),
    ]


def _age_cell(entry: Entry, board: Board) -> Line:
    """Draw how long ago an entry was queued, or in how long it is due."""
    if entry.queued_at is None or entry.queued_at > board.at:
        return styled(time_from_now(entry.queued_at, board.at), "muted")
    return styled(to_the_minute(board.at - entry.queued_at), "muted")


def entry_lines(entry: Entry, details: QueueDetails, zone: str, width: int) -> list[Line]:
    """Draw an entry in full: its crashes, its own fields, when it was queued and claimed, and which file holds it."""
    crashes = details.crashes.get(entry.id)
    note = styled(pluralize(crashes, "crash", "crashes"), "bad") if crashes else BLANK
    process = f"pid {entry.pid}" if entry.pid else ""
    facts: list[Fact] = [
        ("Queued", exact_time(entry.queued_at, zone) if entry.queued_at else None),
        ("Claimed", exact_time(entry.since, zone) if entry.since else None),
        ("By", join_parts([styled(process), styled(entry.host or (entry.owner.name if entry.owner else ""))])),
        ("In", path_line(entry.location.path, width - 10)),
        *(("Not read", styled(problem, "warn")) for problem in details.problems),
    ]
    fields = _field_lines(details.fields.get(entry.id, ()), width)
    return [heading_line(styled(entry.id, "strong"), width, note), *fields, *fact_lines(facts, width)]


def _field_lines(fields: Sequence[tuple[str, str]], width: int) -> list[Line]:
    """Draw each field that has a value, with the values lined up as far as the names allow."""
    fields = [(name, value) for name, value in fields if value]
    name_width = max([8, *(len(name) for name, _ in fields if len(name) <= WIDEST_FIELD_NAME)])
    lines = []
    for name, value in fields:
        lead = pad(styled(name, "muted"), min(max(name_width, len(name)), width // 2)) + styled("  ")
        lines += wrap(styled(value), width, lead)
    return lines
