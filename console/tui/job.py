"""One job in full. On a wide screen its summary stays in view beside the other tabs."""

from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult

from console.backend.action_keys import KeyedAction
from console.model.board import JobDetail
from console.model.plan import Verification
from console.model.records import Outcome, Phase, Run
from console.tui.background import run_in_background
from console.tui.board_screen import JOB_KEYS, MORE_KEYS, BoardScreen, Clipping, TabLabel, tab_keys
from console.tui.dialog import Labelled
from console.tui.excerpts import ExcerptCache
from console.tui.filter import FilterLine
from console.tui.footer import Footer
from console.tui.job_tabs import RunsTab
from console.tui.keys import BACK, key
from console.tui.queue_tab import QueueTab
from console.tui.rows import Pager, Scrolling
from console.tui.screens import job_detail
from console.tui.screens.header import own_host_notice, tab_bar
from console.tui.screens.preview import job_title
from console.tui.state import BoardState
from console.tui.table_tab import UNWRAPPED, ActionTarget, TableTab
from console.views.lines import BLANK, Line, as_text, styled

TABS = (
    TabLabel("Summary", "Findings, steps and facts"),
    TabLabel("Runs", "Slots and runs; r and l act on the selected one"),
    TabLabel("Queue", "Queue entries; x, X and F act on the marked ones, or the selected one"),
    TabLabel("Sources", "The files that were read, and what was inferred from them"),
)
SUMMARY_TAB, RUNS_TAB = 0, 1


class JobScreen(BoardScreen):
    """A job's summary, runs, queue and sources."""

    DEFAULT_CSS = """
    JobScreen > Pager { width: 1fr; height: 1fr; }
    JobScreen > Labelled { dock: bottom; }
    JobScreen > .beside { border-left: solid $panel; }
    """
    BINDINGS = [
        *JOB_KEYS,
        key("slash", "filter", "Filter", "Show only the queue's entries that hold some words", footer=True),
        key("escape", "clear", "Clear", "Clear the queue's filter and marks", footer=True),
        *MORE_KEYS,
        *tab_keys(*TABS),
        key("tab,right", "step(1)", "Next tab", "Go to the next tab", palette=False),
        key("shift+tab,left", "step(-1)", "Previous tab", "Go to the previous tab", palette=False),
        BACK,
    ]

    def __init__(
        self,
        state: BoardState,
        excerpts: ExcerptCache,
        detail: JobDetail,
        *,
        at: float | None = None,
        rerun_id: str | None = None,
        verify: bool = False,
    ) -> None:
        """Set up the screen for the job in `detail`.

        `at` selects the run or slot nearest to that time, `rerun_id` names a run to follow, and `verify` runs the job's
        probes as soon as the screen opens.
        """
        super().__init__(state, excerpts)
        self._detail = detail
        state.logs(detail.job.name)  # they can then be read even if the job leaves the config
        self._has_left_config = False
        self._start_at = at
        self._rerun_id = rerun_id

        self._verification: Verification | None = None
        self._verified_run: object = None  # the last run, as it was when the probes were last considered
        self._is_verifying = False
        self._operator_asked_to_verify = verify

        self._runs_tab = RunsTab(state, excerpts, detail)
        self._queue_tab = QueueTab(state, excerpts, detail)
        summary_tab, sources_tab = Pager(self._summary_lines), Pager(self._source_lines)
        self._tabs: list[Scrolling] = [summary_tab, self._runs_tab, self._queue_tab, sources_tab]
        self._tab_number = SUMMARY_TAB if at is None else RUNS_TAB

    def compose(self) -> ComposeResult:
        """Mount every tab. Those that are not chosen are hidden."""
        yield from (self.header, *self._tabs, Footer())

    def on_mount(self) -> None:
        """Show the first tab, and select a run or start the probes if the screen was opened to do so."""
        self.action_tab(self._tab_number)
        if self._start_at is not None:
            self._runs_tab.select_nearest(self._start_at)
        if self._operator_asked_to_verify:
            self.action_verify()

    @property
    def _tab(self) -> Scrolling:
        return self._tabs[self._tab_number]

    @property
    def _run(self) -> Run | None:
        """The run that the Summary tab shows: the followed rerun, or else the run that explains the job's state.

        It is None if that run is not on record.
        """
        if self._rerun_id:
            return job_detail.find_run(self._detail, self._rerun_id)
        return self._detail.explaining_run

    def _output_lines(self) -> Sequence[Line]:
        """Return a few lines of output from the Summary tab's run, or none while a rerun has yet to be recorded."""
        run = self._run
        if self._rerun_id and run is None:
            return ()
        return self.excerpts.get(self._detail, run, 10 if self.is_wide else 4)

    def _summary_lines(self, width: int) -> list[Line]:
        return job_detail.summary_lines(
            self._detail,
            self.state.board,
            self._output_lines(),
            self._verification,
            self._rerun_id,
            width,
            readonly=self.state.health.readonly,
        )

    def _source_lines(self, width: int) -> list[Line]:
        return job_detail.source_lines(self._detail, width)

    def tab_titles(self) -> list[str]:
        """Return the titles, with the numbers of entries and of sources."""
        counts = {"Queue": len(self._detail.entries), "Sources": len(self._detail.sources)}
        return [f"{title} ({counts[title]:,})" if counts.get(title) else title for title, _ in TABS]

    def header_lines(self, width: int) -> list[Line]:
        """Return the shared header lines, followed by the job's name and state and the tab bar."""
        lines = super().header_lines(width) + own_host_notice(self.state.board, self._detail.job.name)
        if self._has_left_config:
            lines.append(styled(" ! This job is no longer in the config; this is how it last looked", "warn"))
        title = styled(" ") + job_title(self._detail, self.state.board.at)
        if self._rerun_id and not self._detail.attention:
            title += styled(f" {self._detail.reason}", "muted")
        note = BLANK
        if self._is_verifying and self._operator_asked_to_verify:
            note = styled("asking the probes… ", "busy")
        return [*lines, title, *self._filter_lines(), tab_bar(self.tab_titles(), self._tab_number, note, width)]

    def _filter_lines(self) -> list[Line]:
        """Return a line with the queue's filter and how many entries match it, while there is one in view."""
        tab = self._queue_tab
        if not (tab.filter and tab.display):
            return []
        matches = f"  {len(tab.items):,} of {len(tab.unfiltered):,} match{tab.filter_note()}"
        return [((" / ", "key"), (tab.filter, "accent"), (matches, "muted"))]

    def show_board(self) -> None:
        """Show the job as it is now or, if it has left the config, as it last was."""
        latest = self.state.detail(self._detail.job.name)
        self._has_left_config = self.state.summary(self._detail.job.name) is None
        self._detail = latest or self._detail
        self._show_tabs()
        self._renew_verification()
        self._hurry_while_rerunning()
        super().show_board()

    def _show_tabs(self) -> None:
        """Show and fill the chosen tab. A wide screen shows Summary beside it, or Runs beside Summary."""
        shown = {self._tab_number}
        if self.is_wide:
            shown = {SUMMARY_TAB, max(self._tab_number, RUNS_TAB)}
        for number, tab in enumerate(self._tabs):
            tab.display = number in shown
            tab.set_class(self.is_wide and number != SUMMARY_TAB, "beside")
        for table in (self._runs_tab, self._queue_tab):
            table.job_detail = self._detail
            table.shows_cursor = table is self._tab
            if table.display:
                table.show_board()

    def _renew_verification(self) -> None:
        """Update the probes' results if the job's last run has changed.

        If every probe only looks at a file, run the probes again. Otherwise forget their results until the operator
        asks.
        """
        run = self._detail.last_run
        last_run = (run.time, run.outcome, run.steps) if run else ()
        if last_run == self._verified_run or self._is_verifying:
            return
        self._verified_run = last_run
        if self._detail.job.all_probe_kinds == {"file"}:  # safe to ask unbidden, as every refresh does
            self._start_verifying()
        else:
            self._verification = None

    def _hurry_while_rerunning(self) -> None:
        """Have the board refreshed more often while the rerun that this screen follows is running."""
        if not self._rerun_id:
            return
        run = self._run
        if run and run.outcome is Outcome.RUNNING:
            self.state.poller.hurry(3)

    def _start_verifying(self) -> None:
        """Ask the job's probes in the background, unless they are being asked already."""
        if self._is_verifying:
            return
        self._is_verifying = True
        verify = partial(self.state.backend.verify, self._detail.job.name)
        run_in_background(self.app, verify, self._show_verification, self._show_verify_failure)

    def _show_verification(self, verification: Verification | None) -> None:
        """Show the probes' results, with a message if the operator asked. None means the probes could not be run."""
        if verification and self._operator_asked_to_verify:
            self.app.notify(job_detail.probe_summary(verification))
        self._verification = verification
        self._is_verifying = False
        self._operator_asked_to_verify = False
        if self.is_attached:
            self.state.poller.hurry()
            self.show_board()

    def _show_verify_failure(self, reason: str) -> None:
        """Tell the operator that the job's probes could not be run."""
        self.app.notify(f"The probes could not be asked: {reason}", severity="error")
        self._show_verification(None)

    def selection(self) -> ActionTarget:
        """Return the job with its selected run, slot or queue entry. On Summary and Sources, the run is Summary's."""
        if isinstance(self._tab, RunsTab | QueueTab):
            return self._tab.selection()
        return ActionTarget(self._detail, self._run)

    def why_cannot_act(self, action: KeyedAction) -> str | None:
        """Return why an action can't be planned, or None if it can. A reset must move one of the chosen entries."""
        if action.key.takes_entry and self._tab is self._queue_tab:
            new_phase = action.key.options.get("new_phase", Phase.WAITING)
            if why := self._queue_tab.why_cannot_reset(new_phase):
                return why
        return super().why_cannot_act(action)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key applies now. Filter and Clear are for the Queue tab."""
        queue = self._queue_tab
        if action == "filter":
            return self._tab is queue and bool(queue.unfiltered)
        if action == "clear":
            return self._tab is queue and bool(queue.filter or queue.marked)
        return super().check_action(action, parameters)

    async def action_filter(self) -> None:
        """Show the field for typing a filter, over the footer, and give it the focus."""
        line = FilterLine(self._queue_tab, self._set_filter)
        await self.mount(Labelled("Filter", line))
        self.set_focus(line, scroll_visible=False)

    def _set_filter(self, text: str) -> None:
        self._queue_tab.filter = text.strip()
        self.show_board()

    def action_clear(self) -> None:
        """Clear the queue's filter and marks."""
        self._queue_tab.marked.clear()
        self._set_filter("")

    def clipping(self) -> Clipping:
        """Return the selected row, or the whole of a tab that has no rows."""
        tab = self._tab
        if isinstance(tab, TableTab):
            return Clipping(tab.text_to_copy(), tab.COPY_DESCRIPTION)
        assert isinstance(tab, Pager)
        lines = [job_title(self._detail, self.state.board.at), *tab.source(UNWRAPPED // 2)]
        return Clipping(as_text(lines), "this page")

    def open_job(self, name: str, *, rerun_id: str | None = None) -> None:
        """Replace this screen with the named job's screen. If another screen covers this one, open the job on top."""
        self.state.when_detailed(self.app, name, partial(self._replace_with, rerun_id))

    def _replace_with(self, rerun_id: str | None, detail: JobDetail) -> None:
        screen = JobScreen(self.state, self.excerpts, detail, rerun_id=rerun_id)
        if self.app.screen is self:
            self.app.switch_screen(screen)
        else:
            self.app.push_screen(screen)

    def on_descendant_focus(self) -> None:
        """Choose the tab that was clicked, on a wide screen."""
        if self.focused in self._tabs and self.focused is not self._tab:
            self.action_tab(self._tabs.index(self.focused))

    def action_tab(self, number: int) -> None:
        """Go to a tab."""
        self._tab_number = number
        self.show_board()
        self.set_focus(self._tab, scroll_visible=False)

    def action_step(self, by: int) -> None:
        """Go to the next or the previous tab, wrapping round."""
        self.action_tab((self._tab_number + by) % len(TABS))

    def action_verify(self) -> None:
        """Run all the job's probes in the background, and bring the Summary tab into view for their results."""
        self._operator_asked_to_verify = True
        self._start_verifying()
        self.action_tab(self._tab_number if self.is_wide else SUMMARY_TAB)

    def action_back(self) -> None:
        """Close this screen."""
        self.app.pop_screen()
