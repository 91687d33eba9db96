"""What went wrong since the operator last looked, including what has since put itself right."""

from typing import NamedTuple

from console.model.states import RANK
from console.model.verdict import Board, Finding, JobReport
from console.text.words import short_time
from console.tui.screens.parts import finding_label, name_width, standing
from console.tui.screens.preview import finding_lines
from console.tui.screens.table import Column
from console.views.lines import Line, rule, say


class Event(NamedTuple):
    report: JobReport
    finding: Finding


def events(board: Board) -> list[Event]:
    """What is over comes first, newest first, since the list of jobs already shows the rest."""
    found = [Event(report, finding) for report in board.jobs for finding in report.findings]
    order = ("recovered", "noted", "acked", "open")
    return sorted(found, key=lambda e: (order.index(standing(e.finding)), -e.finding.at, RANK[e.finding.kind]))


def recap_columns(board: Board) -> list[Column[Event]]:
    def now(event: Event, _: Board) -> Line:
        word = standing(event.finding)
        return say(word, {"open": "bad", "recovered": "good"}.get(word, "muted"))

    return [
        Column("NOW", 9, now),
        Column(
            "WHEN",
            16,
            lambda e, b: say(short_time(e.finding.at, b.timezone, b.at), "muted"),
            right=True,
            spare=1,
            snug=True,
        ),
        Column("JOB", name_width(board), lambda event, _: say(event.report.job.name)),
        Column("WAS", 11, lambda event, _: finding_label(event.finding), spare=2),
        Column("WHAT", 20, lambda event, _: say(event.finding.message, "muted"), grows=True),
    ]


def event_detail(event: Event, width: int) -> list[Line]:
    job = event.report.job
    return [rule(say(job.name, "strong"), width), *finding_lines(event.finding, job.timezone, width)]
