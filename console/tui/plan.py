"""The dialog that stands between a key and any change."""

from typing import TYPE_CHECKING

from textual.events import Click
from textual.widget import Widget

from console.model.plan import Plan, PlanStatus, Request
from console.tui.canvas import Panel
from console.tui.clipboard import copy
from console.tui.dialog import Dialog, Labelled, TextField
from console.tui.keys import SAVE_COPY, key
from console.tui.rows import Pager
from console.tui.screens.parts import selected_label
from console.tui.screens.plans import STATUS_CHIPS, action_title, plan_lines, plan_title
from console.tui.table_tab import UNWRAPPED
from console.views.lines import BLANK, Line, as_text, styled, width_of, wrap

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp


class PlanDialog(Dialog[Plan]):
    """Dismissed with the plan once it has been applied, and otherwise with nothing."""

    DEFAULT_CSS = """
    PlanDialog #buttons { height: 2; }
    PlanDialog #override { height: 3; padding-top: 1; display: none; }
    """
    AUTO_FOCUS = "Pager"
    BINDINGS = [
        key("y", "confirm", "Confirm", "Go ahead", footer=True),
        key("tab,left,right,shift+tab", "switch", "Switch", "Choose the other button", footer=True),
        key("enter", "press", "Choose", "Press the chosen button", footer=True),
        key("c", "copy", "Copy", "Copy the plan", footer=True),
        key("escape,q,n", "back", "Cancel", "Change nothing", footer=True),
        SAVE_COPY,
    ]

    app: "ConsoleApp"

    def __init__(self, request: Request, zone: str) -> None:
        super().__init__()
        self._request, self._zone = request, zone
        self._plan: Plan | None = None
        self._failure = self._complaint = ""
        self._working = self._going_ahead = False
        self._pager = Pager(self._text)
        self._buttons = Panel(lambda width, height: [BLANK, styled(" ") + self._button_line()], id="buttons")
        self._typed_name = TextField(hint="Type the job's name to override")
        self._reason = TextField(hint="Why it is safe; this goes in the audit")
        self._override = Widget(Labelled("Job", self._typed_name), Labelled("Reason", self._reason), id="override")

    def heading(self) -> tuple[Line, Line]:
        plan = self._plan
        if self._failure:
            verdict = (" failed ", "chip bad")
        else:
            verdict = STATUS_CHIPS[plan.verdict] if plan and not self._working else (" working… ", "chip busy")
        return plan_title(self._request, plan.host if plan else self.app.board.host), (verdict,)

    def contents(self) -> list[Widget]:
        return [self._pager, self._override, self._buttons]

    def rows_besides_text(self) -> int:
        return 5 if self._override.display else 2

    def _text(self, width: int) -> list[Line]:
        if self._failure:
            return [line for part in self._failure.splitlines() for line in wrap(styled(part, "bad"), width)]
        if self._plan is None:
            return [styled("Looking at the job as it is now…", "muted")]
        lines = plan_lines(self._plan, self._zone, width)
        return lines if len(lines) <= self.room else [line for line in lines if line]

    @property
    def _possible(self) -> bool:
        return self._plan is not None and self._plan.verdict in (PlanStatus.READY, PlanStatus.NEEDS_FORCE)

    @property
    def _forced(self) -> bool:
        return self._plan is not None and self._plan.verdict is PlanStatus.NEEDS_FORCE

    def _button(self, label: str, selected: bool, ink: str) -> Line:
        return selected_label(f" {label} ", ink) if selected else styled(f"  {label}  ", "muted")

    def _button_line(self) -> Line:
        if self._working:
            return styled("Checking again under the lock, and applying…", "busy")
        if not self._possible:
            return self._button("Cancel" if self._plan is None and not self._failure else "Close", True, "accent")
        label = f"Override and {action_title(self._request).lower()}" if self._forced else action_title(self._request)
        go = self._button(label, self._going_ahead, "warn" if self._forced else "accent")
        cancel = self._button("Cancel", not self._going_ahead, "accent")
        return cancel + styled("  ") + go + styled(f"  {self._complaint}", "warn")

    def on_mount(self) -> None:
        backend = self.app.backend
        self.app.background(lambda: backend.plan(self._request), self._take, self._fail)

    def _take(self, plan: Plan | None) -> None:
        """Whatever was chosen or typed was for another plan, so it all starts again from Cancel."""
        self._working = self._going_ahead = self._override.display = False
        if not self.is_attached:
            return
        if plan and plan.applied:
            self.dismiss(plan)
            return
        self._plan, self._pager.top, self._typed_name.value, self._complaint = plan, 0, "", ""
        self.set_focus(self._pager)
        self.fit()
        self._repaint()

    def _fail(self, why: str) -> None:
        self._failure = why
        self._take(None)

    def _repaint(self) -> None:
        for panel in self.query(Panel):
            panel.redraw()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self._working:
            return False
        return self._possible if action in ("confirm", "switch") else True

    def action_switch(self) -> None:
        if isinstance(self.focused, TextField):
            self.set_focus(self._reason if self.focused is self._typed_name else self._typed_name)
        else:
            self._going_ahead = not self._going_ahead
            self._repaint()

    def action_press(self) -> None:
        if self._going_ahead:
            self.action_confirm()
        else:
            self.action_back()

    def on_click(self, event: Click) -> None:
        if event.widget is self._buttons and not self._working:
            self._going_ahead = self._possible and event.x > width_of(self._button("Cancel", True, "")) + 1
            self.action_press()

    def action_submit(self) -> None:
        self.action_confirm()

    def _missing(self) -> tuple[TextField, str] | None:
        if self._typed_name.value.strip() != self._request.job:
            return self._typed_name, "That is not this job's name." if self._typed_name.value else ""
        if not self._reason.value.strip():
            return self._reason, "A reason is needed." if self.focused is self._reason else ""
        return None

    def action_confirm(self) -> None:
        if not (plan := self._plan) or self._working:
            return
        self._going_ahead = True
        if self._forced and (missing := self._missing()):
            self._override.display = True
            field, self._complaint = missing
            self.set_focus(field)
            self.fit()
        else:
            self._working = True
            backend, force, reason = self.app.backend, self._forced, self._reason.value.strip()
            self.app.background(
                lambda: backend.perform(plan, force=force, reason=reason), self._take, self._fail, writes=True
            )
        self._repaint()

    def action_copy(self) -> None:
        title, verdict = self.heading()
        copy(self.app, as_text([title + styled(":") + verdict, *self._text(UNWRAPPED)]), "the plan")
