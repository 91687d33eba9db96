"""A job's slots and runs as one list, and how long the runs took."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from msgspec import Struct

from console.model.board import Board, JobSummary
from console.model.records import Outcome, Run
from console.model.states import OUTCOMES
from console.text.words import exact_time, format_duration, pluralize, short_time
from console.tui.screens.parts import Fact, fact_lines, is_calm, outcome_label, run_duration
from console.tui.screens.table import Column
from console.views.charts import bar
from console.views.lines import BLANK, Line, Span, join_parts, styled

MOST_BARS = 40
RUNS_SEARCHED = 200  # for runs that have a duration
FIGURES_WIDTH = 34  # the room that is kept after the bars


class HistoryItem(Struct, frozen=True):
    """A run, or a slot that has none."""

    time: float
    outcome: Outcome
    slot: float | None = None
    run: Run | None = None
    late: bool = False
    reason: str = ""

    @property
    def happened_at(self) -> float:
        """The time of its run, which may be later than the item's own, or else of its slot."""
        return self.run.time if self.run else self.time

    @property
    def identity(self) -> Hashable:
        """The item's time and its run's id (None with no run), which identify it across refreshes."""
        return self.time, self.run.id if self.run else None


def history_items(summary: JobSummary, latest: int = 0) -> list[HistoryItem]:
    """Return a job's runs, its open manifests and its slots that had no run, oldest first.

    If `latest` is above 0, return only that many of the newest.
    """
    newest = slice(-latest, None)  # with 0, that is all of them
    slots, runs = summary.slots[newest], summary.runs[newest]
    items = [
        HistoryItem(slot.scheduled, slot.outcome, slot.scheduled, reason=slot.reason)
        for slot in slots
        if slot.run is None
    ]
    remarkable_slots = {slot.run.time: slot for slot in slots if slot.run and (slot.late or slot.reason)}
    for run in runs:
        slot = remarkable_slots.get(run.time)
        if slot:
            items.append(_run_item(run, late=slot.late, slot_reason=slot.reason))
        else:
            items.append(_run_item(run))
    items += [_run_item(manifest) for manifest in _unlisted_manifests(summary.manifests, runs)]
    items.sort(key=lambda item: item.time)
    return items[newest]


def slots_run_later(summary: JobSummary) -> list[HistoryItem]:
    """Return an item at the time of each slot whose run began only after the next slot, as in a backfill."""
    return [
        HistoryItem(slot.scheduled, slot.outcome, slot.scheduled, slot.run, slot.late, slot.run.reason or slot.reason)
        for slot, next_slot in pairwise(summary.slots)
        if slot.run and slot.run.time >= next_slot.scheduled
    ]


def _run_item(run: Run, *, late: bool = False, slot_reason: str = "") -> HistoryItem:
    """Make a history item of a run. `slot_reason` is used if the run gives no reason of its own."""
    return HistoryItem(run.time, run.outcome, run.slot, run, late, run.reason or slot_reason)


def _unlisted_manifests(manifests: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """Return the manifests that share neither a time nor an id with any of the runs."""
    if not manifests:
        return []
    times = {run.time for run in runs}
    ids = {run.id for run in runs if run.id}
    return [manifest for manifest in manifests if manifest.time not in times and manifest.id not in ids]


def history_columns(zone: str) -> list[Column[HistoryItem]]:
    """Return the columns of a job's history, with times in its zone."""

    def time_cell(time: float | None, board: Board) -> Line:
        text = "-" if time is None else short_time(time, zone, board.at)
        return styled(text, "muted")

    def started_cell(item: HistoryItem, board: Board) -> Line:
        return time_cell(item.run.started if item.run else None, board)

    return [
        Column("OUTCOME", 14, lambda item, _: outcome_label(item.outcome, late=item.late)),
        Column("SLOT", 16, lambda item, board: time_cell(item.slot, board), right=True, drop_order=1, shrinks=True),
        Column("STARTED", 16, started_cell, right=True, shrinks=True),
        Column("TOOK", 6, _duration_cell, right=True),
        Column("NOTE", 16, lambda item, _: _note(item), grows=True),
    ]


def _duration_cell(item: HistoryItem, _: Board) -> Line:
    seconds = run_duration(item.run) if item.run else None
    if seconds is None:
        return styled("-", "muted")
    return styled(format_duration(seconds), "muted")


def _note(item: HistoryItem) -> Line:
    """Draw the NOTE cell of a run or slot: the reason for its outcome, then details such as the exit code."""
    parts = [item.reason]
    if item.run:
        parts += _run_details(item.run, item.reason)
    ink = "muted" if is_calm(item.outcome) else "text"
    return join_parts(styled(part, ink) for part in parts)


def _run_details(run: Run, reason: str) -> list[str]:
    """Return short phrases about a run, such as "exit 2" and "5 items", but no exit code that `reason` gives."""
    details = []
    if run.exit_code and f"exit {run.exit_code}" not in reason:
        details.append(f"exit {run.exit_code}")
    if run.stage and not is_calm(run.outcome):
        details.append(f"in {run.stage}")
    if run.outcome is Outcome.UNKNOWN and run.word:
        details.append(f'status "{run.word}"')
    if run.items is not None:
        details.append(pluralize(run.items, "item"))
    if run.entry:
        details.append(run.entry)
    if run.trigger and run.trigger != "schedule":
        details.append(run.trigger.replace("_", "-"))
    return details


def item_facts(item: HistoryItem, zone: str, width: int) -> list[Line]:
    """Draw one item's note, its slot, its start and what identifies its run."""
    facts: list[Fact] = [("Note", _note(item))]
    if item.slot:
        facts.append(("Slot", exact_time(item.slot, zone)))
    if item.run:
        facts += [_start_fact(item.run, zone), ("Run", _run_identifiers(item.run))]
    return fact_lines(facts, width)


def _start_fact(run: Run, zone: str) -> Fact:
    """Return a label and a text that say when a run started and how long it took. The text is None with no start."""
    label = "Recorded" if run.has_one_time else "Started"  # a record's only time may really be its end
    if not run.started:
        return label, None
    text = exact_time(run.started, zone)
    seconds = run_duration(run)
    if seconds is not None:
        text += f", took {format_duration(seconds)}"
    return label, text


def _run_identifiers(run: Run) -> Line:
    """Draw whichever are known of a run's id, its key, who started it and its pid."""
    labelled = (("", run.id), ("key ", run.key), ("by ", run.actor), ("pid ", run.pid))
    return join_parts(styled(f"{label}{value}") for label, value in labelled if value)


def duration_trend(runs: Sequence[Run], width: int) -> Line:
    """Draw a bar chart of the latest runs' durations, oldest first, followed by their median and the longest.

    The line is blank if fewer than two runs have a duration.
    """
    timed_runs = []
    for run in runs[-RUNS_SEARCHED:]:
        seconds = run_duration(run)
        if seconds and seconds > 0 and run.outcome is not Outcome.SKIPPED:
            timed_runs.append((run, seconds))
    bar_count = max(2, min(MOST_BARS, width - FIGURES_WIDTH))
    timed_runs = timed_runs[-bar_count:]
    if len(timed_runs) < 2:
        return BLANK
    durations = sorted(seconds for _, seconds in timed_runs)
    median, longest = durations[len(durations) // 2], durations[-1]
    bars = tuple(_bar(seconds / longest, run.outcome) for run, seconds in timed_runs)
    return bars + styled(f"  median {format_duration(median)}, longest {format_duration(longest)}", "muted")


def _bar(fraction: float, outcome: Outcome) -> Span:
    """Return one bar of the chart, as a character and its style. `fraction` is its height relative to the tallest."""
    ink = "faint" if is_calm(outcome) else OUTCOMES[outcome].tone
    return bar(fraction), ink
