"""The dialog that stands between a key and any change."""

from functools import partial

from textual.events import Click
from textual.widget import Widget

from console.backend.action_keys import action_title
from console.model.plan import Plan, PlanStatus, Request
from console.tui.background import run_in_background
from console.tui.canvas import Panel
from console.tui.clipboard import copy
from console.tui.dialog import Dialog, Labelled, TextField
from console.tui.keys import SAVE_COPY, key
from console.tui.rows import Pager
from console.tui.screens.parts import selected_label
from console.tui.screens.plans import STATUS_CHIPS, plan_lines, plan_title
from console.tui.state import BoardState
from console.tui.table_tab import UNWRAPPED
from console.views.lines import BLANK, Line, as_text, styled, width_of, wrap


def _button(label: str, *, is_chosen: bool, ink: str = "accent") -> Line:
    """Draw a button: bracketed and in the colour `ink` if it is the chosen button, and muted otherwise."""
    if is_chosen:
        return selected_label(f" {label} ", ink)
    return styled(f"  {label}  ", "muted")


class PlanDialog(Dialog[Plan]):
    """Shows a plan and asks the operator to confirm it. It closes with the plan if that was applied, or else None."""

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

    def __init__(self, state: BoardState, request: Request, zone: str) -> None:
        super().__init__()
        self._state = state
        self._request = request
        self._zone = zone
        self._plan: Plan | None = None
        self._failure = ""  # why there is no plan, or why it could not be applied
        self._override_error = ""
        self._is_applying = False
        self._is_confirm_chosen = False  # and not Cancel

        self._pager = Pager(self._text_lines)
        self._buttons = Panel(lambda width, height: [BLANK, styled(" ") + self._button_line()], id="buttons")
        self._name_field = TextField(hint="Type the job's name to override")
        self._reason_field = TextField(request.reason, hint="Why it is safe; this goes in the audit")
        fields = Labelled("Job", self._name_field), Labelled("Reason", self._reason_field)
        self._override_fields = Widget(*fields, id="override")

    @property
    def _can_confirm(self) -> bool:
        """Whether the plan has arrived and can be applied, with or without an override."""
        return self._plan is not None and self._plan.status in (PlanStatus.READY, PlanStatus.NEEDS_FORCE)

    @property
    def _needs_override(self) -> bool:
        """Whether the plan needs force, for which the operator must type the job's name and a reason."""
        return self._plan is not None and self._plan.status is PlanStatus.NEEDS_FORCE

    def heading(self) -> tuple[Line, Line]:
        """Return a title that names the action, the job and the host, and the plan's status to go at its right."""
        host = self._plan.host if self._plan else self._state.board.host_of(self._request.job)
        return plan_title(self._request, host), self._status_chip()

    def _status_chip(self) -> Line:
        """Draw the tinted label in the heading: "failed", "working…" or the plan's status."""
        if self._failure:
            return styled(" failed ", "chip bad")
        if self._plan is None or self._is_applying:
            return styled(" working… ", "chip busy")
        return (STATUS_CHIPS[self._plan.status],)

    def contents(self) -> list[Widget]:
        """Return the plan's text, the override's fields and the buttons."""
        return [self._pager, self._override_fields, self._buttons]

    def rows_besides_text(self) -> int:
        """Return the number of rows that the buttons take, plus the override's fields once they show."""
        return 5 if self._override_fields.display else 2

    def _text_lines(self, width: int) -> list[Line]:
        """Return the failure, a waiting message or the plan. A plan that is too tall to fit loses its blank lines."""
        if self._failure:
            return [line for part in self._failure.splitlines() for line in wrap(styled(part, "bad"), width)]
        if self._plan is None:
            return [styled("Looking at the job as it is now…", "muted")]
        lines = plan_lines(self._plan, self._zone, width)
        if len(lines) > self.text_height:
            return [line for line in lines if line]
        return lines

    def _button_line(self) -> Line:
        """Draw the buttons that apply now or, while the plan is being applied, a message that says so."""
        if self._is_applying:
            return styled("Checking again under the lock, and applying…", "busy")
        if self._plan is None and not self._failure:
            return _button("Cancel", is_chosen=True)
        if not self._can_confirm:
            return _button("Close", is_chosen=True)
        label, ink = action_title(self._request), "accent"
        if self._needs_override:
            label, ink = f"Override and {label.lower()}", "warn"
        cancel = _button("Cancel", is_chosen=not self._is_confirm_chosen)
        confirm = _button(label, is_chosen=self._is_confirm_chosen, ink=ink)
        return cancel + styled("  ") + confirm + styled(f"  {self._override_error}", "warn")

    def on_mount(self) -> None:
        """Ask for the plan in the background."""
        make_plan = partial(self._state.backend.plan, self._request)
        run_in_background(self.app, make_plan, self._show_plan, self._show_failure)

    def _show_plan(self, plan: Plan | None) -> None:
        """Close the dialog if the plan was applied. Otherwise show the plan, or the failure if `plan` is None.

        Cancel becomes the chosen button again, since any earlier consent was for another plan.
        """
        self._is_applying = False
        self._is_confirm_chosen = False
        self._override_fields.display = False
        if not self.is_attached:
            return
        if plan and plan.applied:
            self.dismiss(plan)
            return
        self._plan = plan
        self._pager.top = 0
        self._name_field.value = ""
        self._override_error = ""
        self.set_focus(self._pager)
        self.fit_to_screen()
        self._redraw()

    def _show_failure(self, reason: str) -> None:
        self._failure = reason
        self._show_plan(None)

    def _redraw(self) -> None:
        for panel in self.query(Panel):
            panel.redraw()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key can be used. None can while applying, and Confirm and Switch need a usable plan."""
        if self._is_applying:
            return False
        if action in ("confirm", "switch"):
            return self._can_confirm
        return True

    def action_switch(self) -> None:
        """Go to the other field or, outside the fields, choose the other button."""
        if self.focused is self._name_field:
            self.set_focus(self._reason_field)
        elif self.focused is self._reason_field:
            self.set_focus(self._name_field)
        else:
            self._is_confirm_chosen = not self._is_confirm_chosen
            self._redraw()

    def action_press(self) -> None:
        """Press the chosen button."""
        if self._is_confirm_chosen:
            self.action_confirm()
        else:
            self.action_back()

    def on_click(self, event: Click) -> None:
        """Press the button that was clicked."""
        if event.widget is not self._buttons or self._is_applying:
            return
        is_past_cancel = event.x > width_of(_button("Cancel", is_chosen=True)) + 1
        self._is_confirm_chosen = self._can_confirm and is_past_cancel
        self.action_press()

    def action_submit(self) -> None:
        """Confirm, when Enter is pressed in one of the override's fields."""
        self.action_confirm()

    def action_confirm(self) -> None:
        """Apply the plan or, if its override is incomplete, ask for what is missing."""
        if self._plan is None or self._is_applying:
            return
        self._is_confirm_chosen = True
        if self._needs_override and self._name_field.value.strip() != self._request.job:
            self._ask_for(self._name_field, "That is not this job's name.", is_mistake=bool(self._name_field.value))
        elif self._needs_override and not self._reason_field.value.strip():
            self._ask_for(self._reason_field, "A reason is needed.", is_mistake=self.focused is self._reason_field)
        else:
            self._apply(self._plan)
        self._redraw()

    def _ask_for(self, field: TextField, error: str, *, is_mistake: bool) -> None:
        """Show the override's fields and put the focus in `field`. Show `error` too if `is_mistake`."""
        self._override_fields.display = True
        self._override_error = error if is_mistake else ""
        self.set_focus(field)
        self.fit_to_screen()

    def _apply(self, plan: Plan) -> None:
        """Perform the plan in the background, with force if it needs that, and then show the result."""
        self._is_applying = True
        reason = self._reason_field.value.strip()
        perform = partial(self._state.backend.perform, plan, force=self._needs_override, reason=reason)
        run_in_background(self.app, perform, self._show_plan, self._show_failure, writes=True)

    def action_copy(self) -> None:
        """Copy the plan as plain text."""
        title, status = self.heading()
        copy(self.app, as_text([title + styled(":") + status, *self._text_lines(UNWRAPPED)]), "the plan")
