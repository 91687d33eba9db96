"""Adding a job from the console: its name and files, any questions about them, and then what would be written."""

import shlex
from collections.abc import Callable
from functools import partial

from textual.binding import Binding
from textual.widget import Widget

from console.model.drafts import AddRequest, JobDraft, Question
from console.tui.background import run_in_background
from console.tui.canvas import Panel
from console.tui.clipboard import copy
from console.tui.dialog import Dialog, Labelled, TextField
from console.tui.keys import key
from console.tui.rows import Pager
from console.tui.state import BoardState
from console.views.draft import question_lines, reading_lines, table_heading
from console.views.lines import BLANK, Line, styled, wrap

INTRODUCTION = (
    "Name the job, and give its log, its other files or their folder, or its crontab, timer or plist."
    " You will see how they are read before anything is written."
)


class AddDialog(Dialog[JobDraft]):
    """Shows a form, then each question, then the draft. It closes with the draft if that was written.

    A job that is in the config, with a source that is not understood, needs no form.
    """

    DEFAULT_CSS = """
    AddDialog #form, AddDialog #reply { height: auto; padding-top: 1; }
    """
    BINDINGS = [
        key("y", "confirm", "Write", "Write this to the config", footer=True),
        key("tab", "next_field", "Next field", "Go to the next field", footer=True),
        key("b", "start_again", "Start again", "Change the name, the files or the replies", footer=True),
        key("c", "copy", "Copy", "Copy the job's table", footer=True),
        key("escape", "back", "Cancel", "Change nothing", footer=True),
        Binding("down", "scroll(1)"),
        Binding("up", "scroll(-1)"),
    ]

    def __init__(self, state: BoardState, name: str = "", *, has_form: bool = True) -> None:
        super().__init__()
        self._state, self._has_form = state, has_form
        self._draft: JobDraft | None = None
        self._error = ""
        self._is_working = False
        self._pager = Pager(self._text_lines)
        self._name_field = TextField(name, hint="Like backup")
        paths_hint = (
            "Optional: its entry and its log are known" if name else "Like /var/log/backup.log; several may follow"
        )
        self._paths_field = TextField(hint=paths_hint)
        self._schedule_field = TextField(hint="Optional, like 0 3 * * *; it is usually worked out")
        fields = {"Name": self._name_field, "Files": self._paths_field, "Schedule": self._schedule_field}
        self._form = Widget(*(Labelled(label, field) for label, field in fields.items()), id="form")
        self._reply_field = TextField()
        self._reply = Widget(Labelled("Reply", self._reply_field), id="reply")

    @property
    def _question(self) -> Question | None:
        """The question that is being asked, or None on the other pages."""
        return self._draft.questions[0] if self._draft and self._draft.questions else None

    @property
    def _shows_draft(self) -> bool:
        return self._draft is not None and self._question is None

    def heading(self) -> tuple[Line, Line]:
        """Return the title, and a note while the files are being read or the config written."""
        title = styled("Add a job", "strong")
        if self._draft:
            title = styled("Settle: " if self._draft.amends else "Add: ") + styled(self._draft.request.name, "strong")
        return title, styled(" working… ", "chip busy") if self._is_working else BLANK

    def contents(self) -> list[Widget]:
        """Return the text, the form and the line for a reply, of which each page shows some."""
        return [self._pager, self._form, self._reply]

    def rows_besides_text(self) -> int:
        """Return the number of rows that the page's fields take."""
        return 4 * self._form.display + 2 * self._reply.display

    def on_mount(self) -> None:
        """Show the form or, if there is none, read the job's files."""
        self.action_start_again()

    def _text_lines(self, width: int) -> list[Line]:
        """Draw any error, and then the page's text."""
        lines = [line for part in self._error.splitlines() for line in wrap(styled(part, "warn"), width)]
        if lines:
            lines.append(BLANK)
        if self._draft is None:
            return lines + (wrap(styled(INTRODUCTION, "muted"), width) if self._has_form else [])
        if question := self._question:
            default = f", or only Enter for {question.default}" if question.default else ""
            return [
                *lines,
                *question_lines(question, width),
                BLANK,
                *wrap(styled(f"{question.hint}{default}.", "muted"), width),
            ]
        table = [line for row in self._draft.table.splitlines() for line in wrap(styled(row, "accent"), width)]
        return [
            *lines,
            *reading_lines(self._draft, width),
            BLANK,
            *wrap(styled(table_heading(self._draft)), width),
            *table,
        ]

    def _show_page(self) -> None:
        """Show the fields of the page that is due, and give one of them the focus."""
        self._form.display = self._has_form and self._draft is None
        self._reply.display = self._question is not None
        self._pager.can_focus = not (self._form.display or self._reply.display)
        self._pager.top = 0
        if self._form.display:
            self.set_focus(self._paths_field if self._name_field.value else self._name_field)
        else:
            self.set_focus(self._reply_field if self._reply.display else self._pager)
        self._redraw()

    def _redraw(self) -> None:
        self.fit_to_screen()
        self.query_one("#heading", Panel).redraw()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key applies to this page. None does while the config is being written."""
        if self._is_working:
            return action == "back" and not self._shows_draft
        if action == "confirm":
            return self._shows_draft and bool(self._draft and self._draft.table and not self._draft.refusal)
        if action in ("start_again", "copy"):
            return self._shows_draft
        return action != "next_field" or self._form.display

    def action_next_field(self) -> None:
        """Go to the form's next field."""
        self.focus_next()

    def action_scroll(self, by: int) -> None:
        """Scroll the text, while the focus stays in a field."""
        self._pager.move(by)

    def action_start_again(self) -> None:
        """Forget the draft and the replies."""
        self._draft, self._error = None, ""
        self._show_page()
        if not self._has_form:
            self._ask_for_draft(AddRequest(self._name_field.value))

    def action_submit(self) -> None:
        """Send the reply or the form. From the form's first field, go on to the next."""
        if self._draft and (question := self._question):
            self._ask_for_draft(self._draft.request.replying(question, self._reply_field.value))
        elif self.focused is self._name_field:
            self.set_focus(self._paths_field)
        else:
            paths = _split_paths(self._paths_field.value)
            self._ask_for_draft(AddRequest(self._name_field.value.strip(), paths, self._schedule_field.value.strip()))

    def _ask_for_draft(self, request: AddRequest) -> None:
        self._work(partial(self._state.backend.draft_job, request), self._show_draft, writes=False)

    def _work(self, work: Callable[[], JobDraft], done: Callable[[JobDraft], object], *, writes: bool) -> None:
        self._is_working = True
        self._redraw()
        run_in_background(self.app, work, done, self._show_error, writes=writes)

    def _show_draft(self, draft: JobDraft) -> None:
        self._is_working, self._draft, self._error = False, draft, draft.refusal
        if self.is_attached:
            self._reply_field.value = ""
            self._show_page()

    def _show_error(self, error: str) -> None:
        self._is_working, self._error = False, error
        if self.is_attached:
            self._show_page()

    def action_confirm(self) -> None:
        """Write the draft that is shown, and close the dialog with it."""
        draft, backend = self._draft, self._state.backend
        assert draft is not None

        def write() -> JobDraft:
            backend.add_job(draft)
            return draft

        self._work(write, self.dismiss, writes=True)

    def action_copy(self) -> None:
        """Copy the job's table."""
        if self._draft:
            copy(self.app, self._draft.table, "the job's table")


def _split_paths(text: str) -> tuple[str, ...]:
    """Split paths as a shell would. Text with a stray quote is one path."""
    try:
        return tuple(shlex.split(text))
    except ValueError:
        return (text.strip(),)
