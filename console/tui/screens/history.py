"""A job's slots and runs as one list, and how long the runs took."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from console.model.board import Board, JobSummary
from console.model.records import Outcome, Run
from console.model.states import OUTCOMES
from console.text.words import exact_time, format_duration, pluralize, short_time
from console.tui.screens.parts import fact_lines, outcome_label, run_duration
from console.tui.screens.table import Column
from console.views.lines import BLANK, Line, join_parts, styled

BARS = "▁▂▃▄▅▆"


class HistoryItem(NamedTuple):
    """A run, or a slot that has none."""

    time: float
    outcome: Outcome
    slot: float | None = None
    run: Run | None = None
    late: bool = False
    reason: str = ""

    @property
    def identity(self) -> Hashable:
        return self.time, self.run and self.run.id


def moment_of(run: Run, *, late: bool = False, reason: str = "") -> HistoryItem:
    return HistoryItem(run.time, run.outcome, run.slot, run, late, run.reason or reason)


def history_items(report: JobSummary, latest: int = 0) -> list[HistoryItem]:
    """Oldest first: all of them, or only the latest few."""
    slots, runs = report.slots[-latest:], report.runs[-latest:]
    decided = {slot.run.time: slot for slot in slots if slot.run and (slot.late or slot.reason)}
    found = [HistoryItem(s.scheduled, s.outcome, s.scheduled, reason=s.reason) for s in slots if s.run is None]
    for run in runs:
        slot = decided.get(run.time)
        found.append(moment_of(run, late=slot.late, reason=slot.reason) if slot else moment_of(run))
    if report.manifests:
        listed = {run.time for run in runs} | {run.id for run in runs if run.id}
        found += [moment_of(run) for run in report.manifests if run.time not in listed and run.id not in listed]
    found.sort(key=lambda moment: moment.time)
    return found[-latest:]


def note(moment: HistoryItem) -> Line:
    run = moment.run
    parts = [moment.reason]
    if run:
        parts += [
            f"exit {run.exit_code}" if run.exit_code and f"exit {run.exit_code}" not in moment.reason else "",
            f"in {run.stage}" if run.stage and OUTCOMES[run.outcome].tone != "calm" else "",
            f'status "{run.word}"' if run.outcome is Outcome.UNKNOWN and run.word else "",
            pluralize(run.items, "item") if run.items is not None else "",
            run.entry or "",
            run.trigger.replace("_", "-") if run.trigger and run.trigger != "schedule" else "",
        ]
    return join_parts(styled(part, "muted" if OUTCOMES[moment.outcome].tone == "calm" else "text") for part in parts)


def history_columns(zone: str) -> list[Column[HistoryItem]]:
    def when(time: float | None, board: Board) -> Line:
        return styled("-" if time is None else short_time(time, zone, board.at), "muted")

    def duration(moment: HistoryItem, _: Board) -> Line:
        seconds = run_duration(moment.run) if moment.run else None
        return styled("-" if seconds is None else format_duration(seconds), "muted")

    return [
        Column("OUTCOME", 14, lambda moment, _: outcome_label(moment.outcome, late=moment.late)),
        Column("SLOT", 16, lambda moment, board: when(moment.slot, board), right=True, drop_order=1, shrinks=True),
        Column(
            "STARTED",
            16,
            lambda moment, board: when(moment.run.started if moment.run else None, board),
            right=True,
            shrinks=True,
        ),
        Column("TOOK", 6, duration, right=True),
        Column("NOTE", 16, lambda moment, _: note(moment), grows=True),
    ]


def item_facts(moment: HistoryItem, zone: str, width: int) -> list[Line]:
    run = moment.run or Run(moment.outcome)
    seconds = run_duration(run)
    started = run.started and exact_time(run.started, zone) + (
        f", took {format_duration(seconds)}" if seconds is not None else ""
    )
    names = (run.id, run.key and f"key {run.key}", run.actor and f"by {run.actor}", run.pid and f"pid {run.pid}")
    return fact_lines(
        [
            ("Note", note(moment)),
            ("Slot", exact_time(moment.slot, zone) if moment.slot else None),
            ("Recorded" if run.lone else "Started", started or None),
            ("Run", join_parts(styled(name) for name in names if name)),
        ],
        width,
    )


def duration_trend(runs: Sequence[Run], width: int) -> Line:
    """The latest durations as bars from zero, oldest first, and then in figures."""
    timed = [
        (run, seconds) for run in runs[-200:] if (seconds := run_duration(run)) and run.outcome is not Outcome.SKIPPED
    ]
    timed = timed[-max(2, min(40, width - 34)) :]
    if len(timed) < 2:
        return BLANK
    lengths = [seconds for _, seconds in timed]
    bars = tuple(
        (
            BARS[max(0, round(seconds / max(lengths) * (len(BARS) - 1)))],
            "faint" if OUTCOMES[run.outcome].tone == "calm" else OUTCOMES[run.outcome].tone,
        )
        for run, seconds in timed
    )
    return bars + styled(
        f"  median {format_duration(sorted(lengths)[len(lengths) // 2])}, longest {format_duration(max(lengths))}",
        "muted",
    )
