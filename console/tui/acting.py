"""From an action's key to its result: a form if the action has one, and then a plan for each job to confirm."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from textual.app import App

from console.backend.action_keys import KeyedAction
from console.backend.protocol import Backend
from console.model.board import JobSummary
from console.model.errors import RunrollError
from console.model.plan import GuardResult, Plan, PlanStatus, Request
from console.text.words import local_datetime
from console.tui.background import run_in_background
from console.tui.form import FormDialog
from console.tui.plan import PlanDialog
from console.tui.state import BoardState
from console.tui.table_tab import ActionTarget

MOST_FAILURES_SHOWN = 3


class ActionFlow(Struct):
    """One press of an action's key."""

    app: App[object]
    state: BoardState
    action: KeyedAction
    summaries: list[JobSummary]
    on_applied: Callable[[Plan], None]  # is given each plan that the operator confirms, once it is applied
    on_complete: Callable[[], None]  # is called if the action was applied to every job

    def begin(self, selection: ActionTarget) -> None:
        """Open the first dialog, for what is selected."""
        since = self.state.board.since  # of the board that the operator saw, not of a later one
        requests = [
            self.action.request(each.job.name, selection.entries, selection.slot, since) for each in self.summaries
        ]
        if self.action.form:
            form = FormDialog(self.action, self.summaries, requests, self._prefilled(selection))
            self.app.push_screen(form, self._after_form)
        else:
            self._after_form(requests)

    def _prefilled(self, selection: ActionTarget) -> dict[str, str]:
        """Return the selected gap's first and last slot as a form shows them, if the action takes a range."""
        if not (self.action.key.takes_range and selection.gap):
            return {}
        first, last = (local_datetime(slot, selection.summary.job.timezone).isoformat(" ") for slot in selection.gap)
        return {"since": first, "until": last}

    def _after_form(self, requests: list[Request] | None) -> None:
        if requests is None:
            return
        pending = list(zip(self.summaries, requests, strict=True))
        if self.action.asks_first:
            self._confirm_in_turn(pending)
            return
        work = partial(_apply_to_each, self.state.backend, pending)
        run_in_background(self.app, work, self._finish, lambda why: self._finish(_Result(False, why)), writes=True)

    def _confirm_in_turn(self, pending: list[tuple[JobSummary, Request]]) -> None:
        """Open the first job's plan and, once that is applied, the next job's. Cancelling one leaves the rest alone."""
        if not pending:
            self.on_complete()
            return
        (summary, request), *rest = pending

        def after_plan(applied: Plan | None) -> None:
            if applied:
                self.on_applied(applied)
                self._confirm_in_turn(rest)

        self.app.push_screen(PlanDialog(self.state, request, summary.job.timezone), after_plan)

    def _finish(self, result: "_Result") -> None:
        self.state.poller.hurry()
        if result.is_complete:
            self.app.notify(result.message, timeout=5)
            self.on_complete()
        else:
            self.app.notify(result.message, severity="warning", timeout=15)


class _Result(Struct, frozen=True):
    """Whether everything asked for was applied, and what to tell the operator."""

    is_complete: bool
    message: str


def _apply_to_each(backend: Backend, pending: list[tuple[JobSummary, Request]]) -> _Result:
    """Apply each request without showing its plan. For several, the message has a count and the first few failures."""
    results = {request.job: _apply_as_shown(backend, summary, request) for summary, request in pending}
    if len(results) == 1:
        [(name, result)] = results.items()
        return _Result(result.is_complete, f"{name}: {result.message}")
    failures = [f"{name}: {result.message}" for name, result in results.items() if not result.is_complete]
    count = f"Done for {len(results) - len(failures):,} of {len(results):,} jobs."
    return _Result(not failures, " ".join([count, *failures[:MOST_FAILURES_SHOWN]]))


def _apply_as_shown(backend: Backend, summary: JobSummary, request: Request) -> _Result:
    """Apply one job's request, or change nothing if that would close a finding that the operator was not shown."""
    try:
        plan = backend.plan(request)
        closing = {change.subject for change in plan.changes if change.kind == "finding"}
        if not closing <= {finding.identity for finding in summary.findings}:
            return _Result(False, "Something new has gone wrong, so nothing was changed.")
        if plan.status is PlanStatus.READY:
            plan = backend.perform(plan, reason=request.reason)
    except RunrollError as error:
        return _Result(False, str(error))
    objections = (guard.message for guard in plan.guards if guard.result is not GuardResult.PASS)
    return _Result(plan.applied, plan.result or next(objections, plan.summary))
