"""The dialog that asks for an action's options, such as a reason or a time. Its fields are the action's to declare."""

from collections.abc import Mapping

from textual.binding import Binding
from textual.widget import Widget

from console.backend.action_keys import KeyedAction, OptionError
from console.model.board import JobSummary
from console.model.plan import Request
from console.text.words import pluralize
from console.tui.canvas import Panel
from console.tui.dialog import Dialog, Labelled, TextField
from console.tui.keys import key
from console.tui.rows import Pager
from console.tui.screens.parts import finding_label, open_findings
from console.views.lines import BLANK, Line, pad, styled, wrap

WIDEST_NAME = 24


class FormDialog(Dialog[list[Request]]):
    """Lists the jobs with their open findings, above a field for each option.

    It closes with a request for each job when Enter is pressed, or with None if it was cancelled.
    """

    DEFAULT_CSS = """
    FormDialog Pager { margin-bottom: 1; }
    FormDialog #status { height: 1; }
    """
    BINDINGS = [
        key("tab", "app.focus_next", "Next field", "Go to the next field", footer=True),
        key("escape", "back", "Cancel", "Change nothing", footer=True),
        Binding("down", "scroll(1)"),
        Binding("up", "scroll(-1)"),
    ]

    def __init__(
        self, action: KeyedAction, summaries: list[JobSummary], requests: list[Request], prefilled: Mapping[str, str]
    ) -> None:
        """Prepare to complete `requests`, one for each job. `prefilled` has any field's first text, by its name."""
        super().__init__()
        self._action = action
        self._summaries = summaries
        self._requests = requests
        self._pager = Pager(self._job_lines)
        self._pager.can_focus = False
        self._fields = {each.field: TextField(prefilled.get(each.field, ""), hint=each.hint) for each in action.form}
        self._status: Line = BLANK
        self._status_panel = Panel(lambda width, height: [styled(" ") + self._status], id="status")

    def heading(self) -> tuple[Line, Line]:
        """Return the title, with the job's name or the number of jobs, and a blank note."""
        count = len(self._summaries)
        subject = self._summaries[0].job.name if count == 1 else pluralize(count, "job")
        return styled(f"{self._action.key.long_title or self._action.key.title}: ") + styled(subject, "strong"), BLANK

    def contents(self) -> list[Widget]:
        """Return the jobs, the fields and the status line."""
        fields = [Labelled(option.label, self._fields[option.field]) for option in self._action.form]
        return [self._pager, *fields, self._status_panel]

    def rows_besides_text(self) -> int:
        """Return the number of rows that a gap, the fields and the status line take."""
        return len(self._fields) + 2

    def _job_lines(self, width: int) -> list[Line]:
        """Draw each open finding after its job's name or, for a job with nothing open, its state."""
        name_width = min(WIDEST_NAME, max(len(summary.job.name) for summary in self._summaries)) + 2
        lines: list[Line] = []
        for summary in self._summaries:
            name = pad(styled(summary.job.name), name_width)
            for finding in open_findings(summary):
                lines += wrap(styled(finding.message, "muted"), width, name + pad(finding_label(finding), 13))
            if not summary.attention:
                lines += wrap(styled(f"nothing is open; {summary.reason}", "muted"), width, name)
        return lines

    def on_mount(self) -> None:
        """Put the focus in the first field."""
        self.set_focus(next(iter(self._fields.values())))

    def action_scroll(self, by: int) -> None:
        """Scroll the jobs, while the focus stays in a field."""
        self._pager.move(by)

    def action_submit(self) -> None:
        """Close with the completed requests, or show what is wrong with a field."""
        typed = {name: field.value.strip() or None for name, field in self._fields.items()}
        zones = (summary.job.timezone for summary in self._summaries)
        try:
            requests = [
                self._action.complete(each, typed, zone) for each, zone in zip(self._requests, zones, strict=True)
            ]
        except OptionError as error:
            self.set_focus(self._fields[error.option.field])
            self._status = styled(error.in_dialog, "warn")
            self._status_panel.redraw()
            return
        if self.is_active:
            self.dismiss(requests)
