"""Acknowledging one job or several, with a note and a time to mute them if the operator likes."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from textual.binding import Binding
from textual.widget import Widget

from console.backend.protocol import Backend
from console.model.board import JobSummary
from console.model.errors import RunrollError
from console.model.plan import GuardResult, PlanStatus, Request
from console.text.words import parse_duration, pluralize
from console.tui.background import run_in_background
from console.tui.canvas import Panel
from console.tui.dialog import Dialog, Labelled, TextField
from console.tui.keys import key
from console.tui.rows import Pager
from console.tui.screens.parts import finding_label, open_findings
from console.tui.state import BoardState
from console.views.lines import BLANK, Line, pad, styled, wrap

MOST_FAILURES_SHOWN = 3


class AckResult(Struct, frozen=True):
    """Whether everything asked for was acknowledged, and what to tell the operator."""

    is_complete: bool
    message: str


def _acknowledge_job(backend: Backend, summary: JobSummary, request: Request) -> AckResult:
    """Acknowledge one job's findings, or change nothing if that would close a finding the operator was not shown."""
    try:
        plan = backend.plan(replace(request, job=summary.job.name))
        closing = {change.subject for change in plan.changes if change.kind == "finding"}
        shown = {finding.identity for finding in summary.findings}
        if not closing <= shown:
            return AckResult(False, "Something new has gone wrong, so nothing was acknowledged.")
        if plan.status is PlanStatus.READY:
            plan = backend.perform(plan, reason=request.reason)
    except RunrollError as error:
        return AckResult(False, str(error))
    objections = (guard.message for guard in plan.guards if guard.result is not GuardResult.PASS)
    return AckResult(plan.applied, plan.result or next(objections, plan.summary))


def _acknowledge_jobs(backend: Backend, summaries: list[JobSummary], request: Request) -> AckResult:
    """Acknowledge each job in turn. For several, the message has a count and the first few failures."""
    results = {summary.job.name: _acknowledge_job(backend, summary, request) for summary in summaries}
    if len(results) == 1:
        [(name, result)] = results.items()
        return AckResult(result.is_complete, f"{name}: {result.message}")
    failures = [f"{name}: {result.message}" for name, result in results.items() if not result.is_complete]
    count = f"Done for {len(results) - len(failures):,} of {len(results):,} jobs."
    return AckResult(not failures, " ".join([count, *failures[:MOST_FAILURES_SHOWN]]))


class AckDialog(Dialog[bool]):
    """Lists the jobs' open findings, and acknowledges them when Enter is pressed.

    It closes with True if every job was acknowledged, False if any was not, and None if it was cancelled.
    """

    DEFAULT_CSS = """
    AckDialog Pager { margin-bottom: 1; }
    AckDialog #status { height: 1; }
    """
    BINDINGS = [
        key("tab", "app.focus_next", "Next field", "Go to the other field", footer=True),
        key("escape", "back", "Cancel", "Change nothing", footer=True),
        Binding("down", "scroll(1)"),
        Binding("up", "scroll(-1)"),
    ]

    def __init__(self, state: BoardState, summaries: list[JobSummary]) -> None:
        super().__init__()
        self._state = state
        self._summaries = summaries
        self._since = state.board.since  # of the board that the operator saw, not of a later one
        self._pager = Pager(self._finding_lines)
        self._pager.can_focus = False
        self._note_field = TextField(hint="Optional; this goes in the audit")
        self._mute_field = TextField(hint="Optional, like 2h: hides new findings too. 0s ends a mute")
        self._status: Line = BLANK
        self._status_panel = Panel(lambda width, height: [styled(" ") + self._status], id="status")
        self._is_working = False

    def heading(self) -> tuple[Line, Line]:
        """Return the title, with the job's name or the number of jobs, and a blank note."""
        count = len(self._summaries)
        subject = self._summaries[0].job.name if count == 1 else pluralize(count, "job")
        return styled("Acknowledge: ") + styled(subject, "strong"), BLANK

    def contents(self) -> list[Widget]:
        """Return the findings, the two fields and the status line."""
        fields = Labelled("Note", self._note_field), Labelled("Mute for", self._mute_field)
        return [self._pager, *fields, self._status_panel]

    def rows_besides_text(self) -> int:
        """Return the number of rows that a gap, the two fields and the status line take."""
        return 4

    def _finding_lines(self, width: int) -> list[Line]:
        """Draw each open finding after its job's name, and say which jobs have nothing open."""
        name_width = min(24, max(len(summary.job.name) for summary in self._summaries)) + 2
        lines: list[Line] = []
        for summary in self._summaries:
            name = pad(styled(summary.job.name), name_width)
            for finding in open_findings(summary):
                lines += wrap(styled(finding.message, "muted"), width, name + pad(finding_label(finding), 13))
            if not summary.attention:
                lines.append(name + styled("nothing is open; it can still be muted", "muted"))
        return lines

    def on_mount(self) -> None:
        """Put the focus in the Note field."""
        self.set_focus(self._note_field)

    def _show_status(self, text: str, ink: str) -> None:
        self._status = styled(text, ink)
        self._status_panel.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return False for every key while the ack is under way, so that a second Enter can't repeat it."""
        return not self._is_working

    def action_scroll(self, by: int) -> None:
        """Scroll the findings, while the focus stays in a field."""
        self._pager.move(by)

    def action_submit(self) -> None:
        """Acknowledge the jobs in the background, or show an error if "Mute for" is neither empty nor a duration."""
        typed_mute = self._mute_field.value
        try:
            mute_for = parse_duration(typed_mute) if typed_mute.strip() else None
        except ValueError as error:
            self.set_focus(self._mute_field)
            self._show_status(f"That is {error}.", "warn")
            return
        self._is_working = True
        self._show_status("Acknowledging…", "busy")
        request = Request("ack", "", mute_for=mute_for, since=self._since, reason=self._note_field.value.strip())
        work = partial(_acknowledge_jobs, self._state.backend, self._summaries, request)
        run_in_background(self.app, work, self._finish, self._fail, writes=True)

    def _fail(self, reason: str) -> None:
        """Show why the ack failed, and close the dialog with False."""
        self._finish(AckResult(False, reason))

    def _finish(self, result: AckResult) -> None:
        """Show the result's message, and close the dialog with whether every job was acknowledged."""
        if result.is_complete:
            self.app.notify(result.message, timeout=5)
        else:
            self.app.notify(result.message, severity="warning", timeout=15)
        self.dismiss(result.is_complete)
