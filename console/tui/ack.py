"""Acknowledging one job or several, with a note and a time to mute them if the operator likes."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace
from textual.binding import Binding
from textual.widget import Widget

from console.backend.protocol import Backend
from console.model.board import JobSummary
from console.model.errors import RunrollError
from console.model.plan import GuardResult, PlanStatus, Request
from console.text.words import parse_duration, pluralize
from console.tui.canvas import Panel
from console.tui.dialog import Dialog, Labelled, TextField
from console.tui.keys import key
from console.tui.rows import Pager
from console.tui.screens.parts import finding_label, open_findings
from console.views.lines import BLANK, Line, pad, styled, wrap

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp


def _acknowledge_one(backend: Backend, report: JobSummary, request: Request) -> tuple[bool, str]:
    """Whether it was done, and what came of it. Only what the operator was shown may be closed."""
    try:
        plan = backend.plan(request)
        closing = {change.subject for change in plan.changes if change.kind == "finding"}
        if closing - {finding.identity for finding in report.findings}:
            return False, "Something new has gone wrong, so nothing was acknowledged."
        if plan.verdict is PlanStatus.READY:
            plan = backend.perform(plan, reason=request.reason)
    except RunrollError as error:
        return False, str(error)
    objections = (guard.message for guard in plan.guards if guard.result is not GuardResult.PASS)
    return plan.applied, plan.result or next(objections, plan.summary)


def _acknowledge(backend: Backend, reports: list[JobSummary], request: Request) -> tuple[str, bool]:
    """What to tell the operator, and whether all of it was done."""
    outcomes = {r.job.name: _acknowledge_one(backend, r, replace(request, job=r.job.name)) for r in reports}
    told = [f"{name}: {said}" for name, (done, said) in outcomes.items() if not done or len(reports) == 1]
    count = sum(done for done, _ in outcomes.values())
    total = [f"Done for {count:,} of {len(reports):,} jobs."] if len(reports) > 1 else []
    return " ".join(total + told[:3]), count == len(reports)


class AckDialog(Dialog[bool]):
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

    app: "ConsoleApp"

    def __init__(self, reports: list[JobSummary], since: float) -> None:
        super().__init__()
        self._reports, self._since = reports, since
        self._pager = Pager(self._text)
        self._pager.can_focus = False
        self._note = TextField(hint="Optional; this goes in the audit")
        self._mute = TextField(hint="Optional, like 2h: hides new findings too. 0s ends a mute")
        self._said: Line = BLANK
        self._status = Panel(lambda width, height: [styled(" ") + self._said], id="status")
        self._working = False

    def heading(self) -> tuple[Line, Line]:
        what = self._reports[0].job.name if len(self._reports) == 1 else pluralize(len(self._reports), "job")
        return styled("Acknowledge: ") + styled(what, "strong"), BLANK

    def contents(self) -> list[Widget]:
        return [self._pager, Labelled("Note", self._note), Labelled("Mute for", self._mute), self._status]

    def rows_besides_text(self) -> int:
        return 4

    def _text(self, width: int) -> list[Line]:
        name_width = min(24, max(len(report.job.name) for report in self._reports)) + 2
        lines: list[Line] = []
        for report in self._reports:
            name = pad(styled(report.job.name), name_width)
            for finding in open_findings(report):
                lines += wrap(styled(finding.message, "muted"), width, name + pad(finding_label(finding), 13))
            lines += [] if report.attention else [name + styled("nothing is open; it can still be muted", "muted")]
        return lines

    def on_mount(self) -> None:
        self.set_focus(self._note)

    def _say(self, text: str, ink: str) -> None:
        self._said = styled(text, ink)
        self._status.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self._working

    def action_scroll(self, by: int) -> None:
        self._pager.move(by)

    def action_submit(self) -> None:
        try:
            mute = parse_duration(self._mute.value) if self._mute.value.strip() else None
        except ValueError as error:
            self.set_focus(self._mute)
            self._say(f"That is {error}.", "warn")
            return
        self._working = True
        self._say("Acknowledging…", "busy")
        request = Request("ack", "", mute_for=mute, since=self._since, reason=self._note.value.strip())
        work = partial(_acknowledge, self.app.backend, self._reports, request)
        self.app.background(work, self._finish, lambda why: self._finish((why, False)), writes=True)

    def _finish(self, outcome: tuple[str, bool]) -> None:
        said, complete = outcome
        self.app.notify(said, severity="information" if complete else "warning", timeout=5 if complete else 15)
        self.dismiss(complete)
