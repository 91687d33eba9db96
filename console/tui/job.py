"""One job in full. On a wide screen its summary stays in view beside the other tabs."""

from functools import partial

from textual.app import ComposeResult

from console.model.board import JobDetail
from console.model.plan import Verification
from console.model.records import Outcome, Run
from console.tui.board_screen import JOB_KEYS, MORE_KEYS, BoardScreen, tab_keys
from console.tui.footer import Footer
from console.tui.job_tabs import QueueTab, RunsTab
from console.tui.keys import BACK, key
from console.tui.rows import Pager, Scrolling
from console.tui.screens import job_detail
from console.tui.screens.advice import only_file_probes, telling_run
from console.tui.screens.header import tab_bar
from console.tui.screens.preview import job_title
from console.tui.table_tab import UNWRAPPED, Selection, TableTab
from console.views.lines import BLANK, Line, as_text, styled

TABS = (
    ("Summary", "Findings, steps and facts"),
    ("Runs", "Slots and runs; r and l act on the selected one"),
    ("Queue", "Queue entries; x acts on the selected one"),
    ("Sources", "The files that were read, and what was inferred from them"),
)


class JobScreen(BoardScreen):
    DEFAULT_CSS = """
    JobScreen > Pager { width: 1fr; height: 1fr; }
    JobScreen > .beside { border-left: solid $panel; }
    """
    BINDINGS = [
        *JOB_KEYS,
        *MORE_KEYS,
        *tab_keys(*TABS),
        key("tab,right", "step(1)", "Next tab", "Go to the next tab", palette=False),
        key("shift+tab,left", "step(-1)", "Previous tab", "Go to the previous tab", palette=False),
        BACK,
    ]

    def __init__(self, report: JobDetail, *, at: float | None, rerun: str | None, verify: bool) -> None:
        super().__init__()
        self.report = report
        self._at, self._rerun, self._verify_all = at, rerun, verify
        self._verified: Verification | None = None
        self._verified_after: object = None
        self._verifying = self._gone = False
        self._summary = Pager(self._summary_lines)
        self._runs, self._queue = RunsTab(report), QueueTab(report)
        self._tabs: list[Scrolling] = [self._summary, self._runs, self._queue, Pager(self._source_lines)]
        self._number = 0 if at is None else 1

    def compose(self) -> ComposeResult:
        yield from (self.header, *self._tabs, Footer())

    def on_mount(self) -> None:
        self.action_tab(self._number)
        if self._at is not None:
            self._runs.go_to(self._at)
        if self._verify_all:
            self.action_verify()

    @property
    def _tab(self) -> Scrolling:
        return self._tabs[self._number]

    @property
    def _run(self) -> Run | None:
        """The run that the summary is about."""
        return job_detail.find_run(self.report, self._rerun) if self._rerun else telling_run(self.report)

    def _summary_lines(self, width: int) -> list[Line]:
        report, app = self.report, self.app
        run = self._run
        output = app.excerpts.get(report, run, 10 if self.wide else 4) if run or not self._rerun else ()
        readonly = app.health.readonly
        return job_detail.summary_lines(
            report, app.board, output, self._verified, self._rerun, width, readonly=readonly
        )

    def _source_lines(self, width: int) -> list[Line]:
        return job_detail.source_lines(self.report, width)

    def tab_titles(self) -> list[str]:
        counts = {"Queue": len(self.report.entries), "Sources": len(self.report.sources)}
        return [f"{name} ({counts[name]:,})" if counts.get(name) else name for name, _ in TABS]

    def header_lines(self, width: int) -> list[Line]:
        gone = [styled(" ! This job is no longer in the config; this is how it last looked", "warn")] * self._gone
        name = styled(" ") + job_title(self.report, self.app.board.at)
        name += styled(f" {self.report.reason}", "muted") if self._rerun and not self.report.attention else BLANK
        busy = styled("asking the probes… ", "busy") if self._verifying and self._verify_all else BLANK
        return [*super().header_lines(width), *gone, name, tab_bar(self.tab_titles(), self._number, busy, width)]

    def show_board(self) -> None:
        fresh = self.app.report(self.report.job.name)
        self.report, self._gone = fresh or self.report, fresh is None
        shown = {0, self._number or 1} if self.wide else {self._number}
        for number, tab in enumerate(self._tabs):
            tab.display = number in shown
            tab.set_class(self.wide and number > 0, "beside")
        for listing in (self._runs, self._queue):
            listing.report, listing.lit = self.report, listing is self._tab
            if listing.display:
                listing.show_board()
        self._keep_up()
        super().show_board()

    def _keep_up(self) -> None:
        """What the probes found is dropped once the job has run again. Only files are looked at again unasked."""
        run = self.report.last_run
        state = (run.time, run.outcome, run.steps) if run else ()
        if state != self._verified_after and not self._verifying:
            self._verified_after = state
            if only_file_probes(self.report.job):
                self._verify()
            else:
                self._verified = None
        if self._rerun and (run := self._run) and run.outcome is Outcome.RUNNING:
            self.app.feed.hurry(3)

    def _verify(self) -> None:
        def take(verified: Verification | None) -> None:
            if verified and self._verify_all:
                self.app.notify(job_detail.probe_summary(verified))
            self._verified, self._verifying, self._verify_all = verified, False, False
            if self.is_attached:
                self.app.feed.hurry()
                self.show_board()

        def failed(why: str) -> None:
            self.app.notify(f"The probes could not be asked: {why}", severity="error")
            take(None)

        if not self._verifying:
            self._verifying = True
            self.app.background(partial(self.app.backend.verify, self.report.job.name), take, failed)

    def target(self) -> Selection:
        if isinstance(self._tab, RunsTab | QueueTab):
            return self._tab.target()
        return Selection(self.report, self._run)

    def why_not(self, action: str) -> str | None:
        entry = self._queue.current
        if action.startswith("reset") and self._tab is self._queue and entry and not self._queue.on_claimed_entry:
            return f"{entry.id} is not in processing."
        return super().why_not(action)

    def copied(self) -> tuple[str, str]:
        tab = self._tab
        if isinstance(tab, TableTab):
            return tab.copied(), tab.WHAT
        assert isinstance(tab, Pager)
        return as_text([job_title(self.report, self.app.board.at), *tab.source(UNWRAPPED // 2)]), "this page"

    def on_descendant_focus(self) -> None:
        if self.focused in self._tabs and self.focused is not self._tab:  # by a click, on a wide screen
            self.action_tab(self._tabs.index(self.focused))

    def action_tab(self, number: int) -> None:
        self._number = number
        self.show_board()
        self.set_focus(self._tab, scroll_visible=False)

    def action_step(self, by: int) -> None:
        self.action_tab((self._number + by) % len(TABS))

    def action_verify(self) -> None:
        self._verify_all = True
        self._verify()
        self.action_tab(self._number if self.wide else 0)

    def action_back(self) -> None:
        self.app.pop_screen()
