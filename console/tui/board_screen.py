"""A screen that shows the board: the verdict above, the keys below, and what can be done to the selected job."""

from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from textual.binding import Binding
from textual.events import Click
from textual.screen import Screen

from console.backend.action_keys import KeyedAction, keyed_actions
from console.model.board import JobSummary
from console.model.hosts import split_name
from console.model.plan import Plan
from console.text.words import format_duration
from console.tui.canvas import Canvas, Panel
from console.tui.excerpts import ExcerptCache
from console.tui.keys import declared_bindings, key
from console.tui.screens.header import board_warnings, header_line, tab_at
from console.tui.state import BoardState
from console.tui.table_tab import ActionTarget
from console.views.lines import Line

if TYPE_CHECKING:
    from console.model.drafts import JobDraft

WIDE = 140  # columns; from here, a second panel is shown beside the first
TALL = 32  # rows; from here, one is spared to set the header off
LOOKBACKS = (0, 7 * 86400, 30 * 86400)  # 0 is no further than at first


def _action_bindings(*, in_footer: bool) -> list[Binding]:
    """Return the key bindings of the job actions, such as reset: with `in_footer` the footer's, and else the rest."""
    keys = [action.key for action in keyed_actions().values() if bool(action.key.footer_position) == in_footer]
    return [key(each.key, f"act({each.key!r})", each.title, each.meaning, footer=in_footer) for each in keys]


JOB_KEYS = (
    key("l", "logs", "Logs", "Read the output of the selected job or run", footer=True),
    *_action_bindings(in_footer=True),
)
MORE_KEYS = (
    key("v", "verify", "Verify", "Ask every probe whether the work is really there", footer=True),
    key("plus", "add", "Add", "Add a job from its files, or settle a source that is not understood", footer=True),
    key("c", "copy", "Copy", "Copy what is selected", footer=True),
    *_action_bindings(in_footer=False),
    key("w", "widen", "Look further back", "Look back a week, then 30 days, then as at first"),
    key("ctrl+r", "refresh", "Refresh", "Read everything again now"),
)
VIEWING_ACTIONS = ("open", "logs", "verify")  # they need a job, and change nothing


class TabLabel(NamedTuple):
    """A tab's title, and its line in the help."""

    title: str
    meaning: str


class Clipping(Struct, frozen=True):
    """Text for the clipboard, and the words that complete "Sent ... to the clipboard"."""

    text: str
    description: str


def tab_keys(*tabs: TabLabel) -> list[Binding]:
    """Bind a digit to each tab, counting from 1."""
    return [key(str(number + 1), f"tab({number})", tab.title, tab.meaning) for number, tab in enumerate(tabs)]


class BoardScreen(Screen[None]):
    """What the first screen and a job's own screen share: the header, and every key that is about a job."""

    DEFAULT_CSS = """
    BoardScreen { layout: horizontal; overflow: hidden; }
    BoardScreen > #header { dock: top; height: 2; }
    """
    AUTO_FOCUS = ""

    def __init__(self, state: BoardState, excerpts: ExcerptCache) -> None:
        super().__init__()
        self.state = state
        self.excerpts = excerpts
        self.header = Panel(lambda width, height: self.header_lines(width), id="header")
        self._shown_for: object = None  # the state's version and the terminal's size

    @property
    def is_wide(self) -> bool:
        """Whether there is room for two panels side by side."""
        return self.app.size.width >= WIDE

    def selection(self) -> ActionTarget | None:
        """Return the selected job, with any selected run, slot or queue entry, or None if no job is selected."""
        raise NotImplementedError

    def clipping(self) -> Clipping:
        """Return what the copy key would copy."""
        raise NotImplementedError

    def tab_titles(self) -> list[str]:
        """Return the titles as the tab bar shows them."""
        raise NotImplementedError

    def open_job(self, name: str, *, rerun_id: str | None = None) -> None:
        """Open a job's own screen. With `rerun_id`, that screen shows the progress of the run that has this id."""
        raise NotImplementedError

    def header_lines(self, width: int) -> list[Line]:
        """Return the board's headline and any warnings. Subclasses add more lines, ending with their tab bar."""
        board = self.state.board if self.state.is_loaded else None
        return [header_line(board, self.state.health, width), *board_warnings(board, self.state.health)]

    def show_board_if_changed(self) -> None:
        """Show the board again if it, or the terminal's size, has changed."""
        if self._shown_for != (self.state.version, self.app.size):
            self.show_board()

    def show_board(self) -> None:
        """Lay the screen out for the present board, and draw it."""
        self._shown_for = self.state.version, self.app.size
        width, height = self.app.size
        gap = 1 if height >= TALL else 0
        self.header.styles.height = len(self.header_lines(width)) + gap
        self.redraw()

    def redraw(self) -> None:
        """Draw each visible panel again."""
        for child in self.children:
            if isinstance(child, Canvas) and child.display:
                child.redraw()

    def on_screen_resume(self) -> None:
        """Show what changed while another screen was on top."""
        self.show_board_if_changed()

    def on_resize(self) -> None:
        """Lay the screen out for the new size."""
        self.show_board_if_changed()

    async def on_click(self, event: Click) -> None:
        """Go to the tab whose title was clicked."""
        if event.widget is not self.header:
            return
        tab_bar_row = len(self.header_lines(self.size.width)) - 1
        number = tab_at(self.tab_titles(), event.screen_x)
        if event.screen_y == tab_bar_row and number is not None:
            await self.run_action(f"tab({number})")

    def marked_jobs(self) -> list[JobSummary]:
        """Return the jobs that are marked, for an action that takes several. There are none by default."""
        return []

    def unmark_jobs(self) -> None:
        """Remove the marks, once an action has been applied to every marked job."""

    def why_unavailable(self, action: str) -> str | None:
        """Return why "open", "logs" or "verify" can't be used now, or None if it can. Other actions give None."""
        if action not in VIEWING_ACTIONS:
            return None
        selection = self.selection()
        if selection is None:
            return "No job is selected."
        job = selection.summary.job
        if action == "verify" and not job.all_probe_kinds:
            return f"{job.name} has no done_when probe to ask."
        return None

    def why_cannot_act(self, action: KeyedAction) -> str | None:
        """Return why an action can't be planned just now, or None if it can."""
        selection = self.selection()
        if selection is None:
            return "No job is selected."
        host_name = split_name(selection.summary.job.name)[0]
        if any(host.readonly and host.name == host_name for host in self.state.board.hosts):
            return self._why_cannot_change() or f"{host_name} is readonly."
        return self._why_cannot_change()

    def _why_cannot_change(self) -> str | None:
        if self.state.health.readonly:
            return "This console is readonly."
        if self.state.health.config_problems:
            return "Nothing can be changed until the config is mended."
        return None

    def _is_adding_suggested(self) -> bool:
        """Return whether the board is empty, or the selected job has no table or a source that is not understood."""
        if selection := self.selection():
            return selection.summary.job.discovered or selection.summary.has_unclear_source
        return self.state.is_loaded and not self.state.board.jobs

    def _is_suggested(self, action: KeyedAction) -> bool:
        """Return whether an action suits the selected job, and so is shown in the footer. Its plan may still refuse."""
        selection = self.selection()
        return selection is not None and action.is_suggested(selection.summary, selection.entries)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key can be used now. A job action, such as reset, must also suit the selected job."""
        if action == "add":
            return self._why_cannot_change() is None and self._is_adding_suggested()
        if action != "act":
            return self.why_unavailable(action) is None
        keyed = keyed_actions()[str(parameters[0])]
        return self.why_cannot_act(keyed) is None and self._is_suggested(keyed)

    def before_key(self, key: str) -> None:
        """Handle a press of a job key that the footer does not offer just now.

        If the key can't be used, show why. If its action is allowed but not suggested, open the action's dialog anyway.
        """
        if not any(binding.key == key for binding in (*JOB_KEYS, *MORE_KEYS)):
            return
        bound_to = next((binding.action for binding in declared_bindings(self) if binding.key == key), "")
        if bound_to == "add":
            self._add_unless_offered()
            return
        keyed = keyed_actions()[key] if bound_to.startswith("act(") else None
        reason = self.why_cannot_act(keyed) if keyed else self.why_unavailable(bound_to)
        if reason:
            self.notify(reason, severity="warning")
        elif keyed and not self._is_suggested(keyed):
            self.action_act(key)

    def _add_unless_offered(self) -> None:
        """Handle the key that adds a job, when the footer does not offer it: say why not, or add a new one."""
        if reason := self._why_cannot_change():
            self.notify(reason, severity="warning")
        elif not self._is_adding_suggested():
            self.action_add()

    def action_add(self) -> None:
        """Open the dialog that adds a job, which is the selected one if that is discovered or not understood."""
        from console.tui.add import AddDialog

        selection = self.selection()
        dialog = AddDialog(self.state)
        if selection and self._is_adding_suggested():
            job = selection.summary.job
            dialog = AddDialog(self.state, job.name, has_form=job.discovered)
        self.app.push_screen(dialog, self._after_adding)

    def _after_adding(self, draft: "JobDraft | None") -> None:
        """Load the config that the dialog has written, if it wrote one."""
        from console.views.draft import result_text

        if draft:
            self.state.poller.reload()
            self.notify(result_text(draft), timeout=8)

    def action_logs(self) -> None:
        """Open the log viewer at the selected run."""
        from console.tui.logs.screen import LogScreen

        selection = self.selection()
        if selection is None:
            return
        if selection.at and not selection.run:
            self.notify("Nothing ran in that slot, so this is the latest output.")
        logs = self.state.logs(selection.summary.job.name)
        self.app.push_screen(LogScreen(selection.summary, selection.run, logs))

    def action_act(self, key: str) -> None:
        """Open the first dialog of the action that is bound to `key`, for the marked jobs or what is selected."""
        from console.tui.acting import ActionFlow

        action, selection = keyed_actions()[key], self.selection()
        if selection is None:
            return
        marked = self.marked_jobs() if action.takes_several_jobs else []
        on_complete = self.unmark_jobs if marked else lambda: None
        ActionFlow(self.app, self.state, action, marked or [selection.summary], self._after_plan, on_complete).begin(
            selection
        )

    def _after_plan(self, applied: Plan) -> None:
        """Show an applied plan's result, or open the run that it started."""
        self.state.poller.hurry(10)
        if applied.run_id:
            self.open_job(applied.request.job, rerun_id=applied.run_id)
        else:
            self.notify(f"{applied.request.job}: {applied.result}", timeout=8)

    def action_copy(self) -> None:
        """Copy what is selected."""
        from console.tui.clipboard import copy

        clipping = self.clipping()
        if clipping.text:
            copy(self.app, clipping.text, clipping.description)

    def action_widen(self) -> None:
        """Change how far back the board looks, in turn: a week, 30 days, and then as far as at first."""
        position = LOOKBACKS.index(self.state.lookback)
        lookback = LOOKBACKS[(position + 1) % len(LOOKBACKS)]
        self.state.lookback = lookback
        self.state.poller.look_back(lookback)
        if lookback:
            self.notify(f"Looking back {format_duration(lookback)}.")
        else:
            self.notify("Looking back as far as at first.")

    def action_refresh(self) -> None:
        """Read everything again now."""
        self.state.poller.hurry()
