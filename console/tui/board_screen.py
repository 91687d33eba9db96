"""A screen that shows the board: the verdict above, the keys below, and what can be done to the selected job."""

from typing import TYPE_CHECKING

from textual.binding import Binding
from textual.events import Click
from textual.screen import Screen

from console.model.board import JobSummary
from console.model.plan import Plan, Request
from console.text.words import format_duration
from console.tui.canvas import Canvas, Panel
from console.tui.keys import declared_bindings, key
from console.tui.screens import advice
from console.tui.screens.header import board_warnings, header_line, tab_at
from console.tui.table_tab import Selection
from console.views.lines import Line

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp

WIDE = 140
TALL = 32  # from here, a row is spared to set the header off
REACHES = (0, 7 * 86400, 30 * 86400)

JOB_KEYS = (
    key("l", "logs", "Logs", "Read the output of the selected job or run", footer=True),
    key("x", "reset", "Reset", "Plan putting abandoned work back in the queue", footer=True),
    key("s", "stop", "Stop", "Plan stopping the live run", footer=True),
    key("r", "rerun", "Rerun", "Plan running the open slot, or the selected one, again", footer=True),
    key("a", "ack", "Ack", "Acknowledge the open findings, and perhaps mute the job", footer=True),
)
MORE_KEYS = (
    key("v", "verify", "Verify", "Ask every probe whether the work is really there", footer=True),
    key("c", "copy", "Copy", "Copy what is selected", footer=True),
    key("X", "reset_to_done", "Mark done", "Plan marking abandoned work as done, if it did land"),
    key("V", "void", "Void", "Plan setting aside records that are dated in the future"),
    key("w", "widen", "Look further back", "Look back a week, then 30 days, then as at first"),
    key("ctrl+r", "refresh", "Refresh", "Read everything again now"),
)
CHANGES = ("reset", "reset_to_done", "stop", "rerun", "ack", "void")
ABOUT_A_JOB = (*CHANGES, "open", "logs", "verify")


def tab_keys(*tabs: tuple[str, str]) -> list[Binding]:
    return [key(str(at + 1), f"tab({at})", title, meaning) for at, (title, meaning) in enumerate(tabs)]


class BoardScreen(Screen[None]):
    DEFAULT_CSS = """
    BoardScreen { layout: horizontal; overflow: hidden; }
    BoardScreen > #header { dock: top; height: 2; }
    """
    AUTO_FOCUS = ""

    app: "ConsoleApp"

    def __init__(self) -> None:
        super().__init__()
        self.header = Panel(lambda width, height: self.header_lines(width), id="header")
        self._shown: object = None

    @property
    def wide(self) -> bool:
        return self.app.size.width >= WIDE

    def target(self) -> Selection | None:
        raise NotImplementedError

    def copied(self) -> tuple[str, str]:
        """The text to copy, and what to call it."""
        raise NotImplementedError

    def tab_titles(self) -> list[str]:
        raise NotImplementedError

    def header_lines(self, width: int) -> list[Line]:
        """Subclasses add to these, ending with their tabs."""
        board = self.app.board if self.app.loaded else None
        return [header_line(board, self.app.health, width), *board_warnings(board, self.app.health)]

    def catch_up(self) -> None:
        if self._shown != (self.app.edition, self.app.size):
            self.show_board()

    def show_board(self) -> None:
        self._shown = self.app.edition, self.app.size
        width, height = self.app.size
        self.header.styles.height = len(self.header_lines(width)) + (height >= TALL)
        self.redraw()

    def redraw(self) -> None:
        for child in self.children:
            if isinstance(child, Canvas) and child.display:
                child.redraw()

    def on_screen_resume(self) -> None:
        self.catch_up()

    def on_resize(self) -> None:
        self.catch_up()

    async def on_click(self, event: Click) -> None:
        on_tabs = event.widget is self.header and event.screen_y == len(self.header_lines(self.size.width)) - 1
        if on_tabs and (number := tab_at(self.tab_titles(), event.screen_x)) is not None:
            await self.run_action(f"tab({number})")

    def to_acknowledge(self) -> list[JobSummary]:
        target = self.target()
        return [target.report] if target else []

    def why_not(self, action: str) -> str | None:
        """Why an action does not apply just now; None if it does."""
        if action not in ABOUT_A_JOB:
            return None
        if (target := self.target()) is None:
            return "No job is selected."
        report, name = target.report, target.report.job.name
        if action in CHANGES and self.app.health.readonly:
            return "This console is readonly."
        if action in CHANGES and self.app.health.config_problems:
            return "Nothing can be changed until the config is mended."
        if action == "verify" and not advice.probe_kinds(report.job):
            return f"{name} has no done_when probe to ask."
        return None

    def _is_suggested(self, action: str) -> bool:
        """Return whether the footer should offer a key. Only its plan decides whether it can be done."""
        target = self.target()
        if target is None:
            return True
        report = target.report
        suggestions = {
            "reset": bool(target.entry) or advice.can_reset(report),
            "reset_to_done": bool(target.entry) or (advice.can_reset(report) and bool(report.claimed)),
            "stop": advice.is_live(report),
            "rerun": advice.can_rerun(report) and not advice.is_live(report),
            "void": report.has_future_records,
        }
        return suggestions.get(action, True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.why_not(action) is None and (action not in CHANGES or self._is_suggested(action))

    def hear(self, key: str) -> None:
        """Answer a key that the footer does not offer: say why it does nothing, or open its plan all the same."""
        if key in (binding.key for binding in (*JOB_KEYS, *MORE_KEYS)):
            action = next((binding.action for binding in declared_bindings(self) if binding.key == key), "")
            if reason := self.why_not(action):
                self.notify(reason, severity="warning")
            elif action in CHANGES and not self._is_suggested(action):
                getattr(self, f"action_{action}")()

    def action_logs(self) -> None:
        from console.tui.logs.screen import LogScreen

        if target := self.target():
            if target.at and not target.run:
                self.notify("Nothing ran in that slot, so this is the latest output.")
            logs = self.app.feed.jobs[target.report.job.name].logs
            self.app.push_screen(LogScreen(target.report, target.run, logs))

    def _plan(self, action: str, *, to_done: bool = False) -> None:
        from console.tui.plan import PlanDialog

        if target := self.target():
            entries = (target.entry,) if target.entry and action == "reset" else ()
            slot = target.slot if action == "rerun" else None
            request = Request(action, target.report.job.name, entries, to_done, slot)
            self.app.push_screen(PlanDialog(request, target.report.job.timezone), self._applied)

    def _applied(self, plan: Plan | None) -> None:
        if plan:
            self.app.feed.hurry(10)
            if plan.run_id:
                self.app.open_job(plan.request.job, rerun=plan.run_id)
            else:
                self.notify(f"{plan.request.job}: {plan.result}", timeout=8)

    def action_reset(self) -> None:
        self._plan("reset")

    def action_reset_to_done(self) -> None:
        self._plan("reset", to_done=True)

    def action_rerun(self) -> None:
        self._plan("rerun")

    def action_stop(self) -> None:
        self._plan("stop")

    def action_void(self) -> None:
        self._plan("void")

    def action_ack(self) -> None:
        from console.tui.ack import AckDialog

        self.app.push_screen(AckDialog(self.to_acknowledge(), self.app.board.since), self.acknowledged)

    def acknowledged(self, done: bool | None) -> None:
        self.app.feed.hurry()

    def action_copy(self) -> None:
        from console.tui.clipboard import copy

        text, what = self.copied()
        if text:
            copy(self.app, text, what)

    def action_widen(self) -> None:
        reach = self.app.reach = REACHES[(REACHES.index(int(self.app.reach)) + 1) % len(REACHES)]
        self.app.feed.reach_back(reach)
        self.notify(f"Looking back {format_duration(reach)}." if reach else "Looking back as far as at first.")

    def action_refresh(self) -> None:
        self.app.feed.hurry()
