"""The first screen, and its tabs."""

from collections.abc import Callable
from typing import Any

from textual.app import ComposeResult

from console.model.board import JobDetail, JobSummary
from console.model.registry import Registry
from console.text.words import short_time
from console.tui.board_screen import JOB_KEYS, MORE_KEYS, BoardScreen, Clipping, TabLabel, tab_keys
from console.tui.canvas import Panel
from console.tui.excerpts import ExcerptCache
from console.tui.footer import Footer
from console.tui.keys import key
from console.tui.screens.header import host_notices, tab_at, tab_bar
from console.tui.screens.parts import count_recovered
from console.tui.state import BoardState
from console.tui.table_tab import ActionTarget, TableTab
from console.tui.tabs.jobs import JobsTab
from console.views.lines import BLANK, Line, styled

TABS = (
    TabLabel("Jobs", "Every job, worst first"),
    TabLabel("Timeline", "Runs and slots against time"),
    TabLabel("Heartbeats", "When each job was last heard from"),
    TabLabel("Doctor", "Faults that have not fired yet"),
    TabLabel("Audit", "Who changed what, when and why"),
    TabLabel("Recap", "What went wrong since you last looked, and what recovered"),
    TabLabel("Report", "Each job's slots, failures and times over a week"),
    TabLabel("Hosts", "Other hosts, and their jobs by host, tag or name"),
)
SHORT_TITLES = {"Heartbeats": "Beats"}
LATER_TABS = Registry[Callable[[BoardState, ExcerptCache], TableTab[Any]]](
    "tab",
    {
        "Timeline": "console.tui.tabs.timeline:TimelineTab",
        "Heartbeats": "console.tui.tabs.heartbeats:HeartbeatsTab",
        "Doctor": "console.tui.tabs.doctor:DoctorTab",
        "Audit": "console.tui.tabs.audit:AuditTab",
        "Recap": "console.tui.tabs.recap:RecapTab",
        "Report": "console.tui.tabs.report:ReportTab",
        "Hosts": "console.tui.tabs.hosts:HostsTab",
    },
)


class HomeScreen(BoardScreen):
    """Shows one tab at a time. Each but the first is imported and mounted when it is first chosen."""

    DEFAULT_CSS = """
    HomeScreen > #side { width: 40%; max-width: 100; height: 1fr; }
    HomeScreen > Labelled { dock: bottom; }
    """
    BINDINGS = [
        key("enter", "open", "Open", "Open the selected job, run or slot", footer=True),
        *JOB_KEYS,
        key("slash", "filter", "Filter", "Show only the rows that hold some words", footer=True),
        key("escape", "clear", "Clear", "Clear the filter and the marks", footer=True),
        *MORE_KEYS,
        *tab_keys(*TABS),
        key("q", "app.quit", "Quit", "Leave the console", footer=True),
    ]

    def __init__(self, state: BoardState, excerpts: ExcerptCache) -> None:
        super().__init__(state, excerpts)
        self._jobs_tab = JobsTab(state, excerpts)
        self._side_panel = Panel(self._jobs_tab.side_lines, id="side")
        self._tabs: dict[int, TableTab[Any]] = {0: self._jobs_tab}
        self._tab_number = 0

    @property
    def _tab(self) -> TableTab[Any]:
        return self._tabs[self._tab_number]

    @property
    def _offered_tabs(self) -> tuple[TabLabel, ...]:
        """The tabs, without the last, Hosts, unless there are other hosts."""
        return TABS if self.state.poller.config.hosts else TABS[:-1]

    def compose(self) -> ComposeResult:
        """Start on the Jobs tab, already filled, so that the first paint is the only one."""
        self.show_board()
        yield from (self.header, self._jobs_tab, self._side_panel, Footer())

    def on_mount(self) -> None:
        """Give the keys to the list of jobs."""
        self.set_focus(self._jobs_tab, scroll_visible=False)

    def tab_titles(self) -> list[str]:
        """Return the titles, with the number of recovered findings after Recap's, shortened if they would not fit."""
        count = count_recovered(self.state.board)
        titles = [f"{title} ({count})" if title == "Recap" and count else title for title, _ in self._offered_tabs]
        if tab_at(titles, self.app.size.width) is None:
            return titles
        return [SHORT_TITLES.get(title, title) for title in titles]

    def header_lines(self, width: int) -> list[Line]:
        """Return the shared header lines, followed by the host's notices, any filter and the tab bar."""
        board, tab = self.state.board, self._tab
        lines = super().header_lines(width) + host_notices(board)
        if tab.filter:
            matches = f"  {len(tab.items):,} of {len(tab.unfiltered):,} match"
            lines.append(((" / ", "key"), (tab.filter, "accent"), (matches, "muted")))
        since = BLANK
        if self.state.is_loaded:
            since = styled(f"since {short_time(board.since, board.timezone, board.at)} ", "faint")
        return [*lines, tab_bar(self.tab_titles(), self._tab_number, since, width)]

    def show_board(self) -> None:
        """Fill the chosen tab, and show the side panel if there is room and a job for it."""
        self._jobs_tab.is_wide = self.is_wide
        self._side_panel.display = self.is_wide and self._tab is self._jobs_tab and bool(self.state.board.jobs)
        self._tab.show_board()
        super().show_board()

    def selection(self) -> ActionTarget | None:
        """Return the job, run or slot under the chosen tab's cursor, or None if the cursor is not on a job."""
        return self._tab.selection()

    def clipping(self) -> Clipping:
        """Return the text of the chosen tab's selected row, for the clipboard."""
        return Clipping(self._tab.text_to_copy(), self._tab.COPY_DESCRIPTION)

    def open_job(
        self, name: str, *, rerun_id: str | None = None, at: float | None = None, verify: bool = False
    ) -> None:
        """Open a job's own screen, unless the job is not on the board.

        `rerun_id` names a run to follow, `at` is the time of a run or slot to select, and `verify` runs the job's
        probes.
        """
        from console.tui.job import JobScreen

        def show(detail: JobDetail) -> None:
            screen = JobScreen(self.state, self.excerpts, detail, at=at, rerun_id=rerun_id, verify=verify)
            self.app.push_screen(screen)

        self.state.when_detailed(self.app, name, show)

    def marked_jobs(self) -> list[JobSummary]:
        """Return the marked jobs, if the Jobs tab is showing."""
        if self._tab is not self._jobs_tab:
            return []
        return [summary for summary in self.state.board.jobs if summary.job.name in self._jobs_tab.marked]

    def unmark_jobs(self) -> None:
        """Remove every mark."""
        self._jobs_tab.marked.clear()
        self.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key applies now. Clear applies only when there is a filter or a marked job."""
        if action == "tab":
            return parameters[0] in range(len(self._offered_tabs))
        if action == "clear":
            return bool(self._tab.filter or self._jobs_tab.marked)
        return super().check_action(action, parameters)

    async def action_tab(self, number: int) -> None:
        """Switch to a tab, counting from 0, and keep the filter. Jobs and Timeline also keep the selected job."""
        if number not in self._tabs:
            self._tabs[number] = LATER_TABS.load(TABS[number].title)(self.state, self.excerpts)
            await self.mount(self._tabs[number], before=self._side_panel)
        previous = self._tab
        selection = previous.selection()
        self._tab_number = number
        self._tab.filter = previous.filter
        for tab in self._tabs.values():
            tab.display = tab is self._tab
        self.state.poller.look_back(self.state.lookback)  # the timeline may have asked for more
        self._tab.activate()
        self.show_board()
        if selection and self._tab.KEEPS_SELECTED_JOB:
            self._tab.seek(selection.summary.job.name)
            self.redraw()
        self.set_focus(self._tab, scroll_visible=False)

    def action_refresh(self) -> None:
        """Refresh the board, and any data that the chosen tab fetches for itself, such as the audit."""
        super().action_refresh()
        self._tab.activate()
        self.show_board()

    def action_open(self) -> None:
        """Open the selected job, at the selected run or slot."""
        if selection := self.selection():
            self.open_job(selection.summary.job.name, at=selection.at)

    def action_verify(self) -> None:
        """Open the selected job, and ask its probes."""
        if selection := self.selection():
            self.open_job(selection.summary.job.name, verify=True)

    async def action_filter(self) -> None:
        """Show the field for typing a filter, over the footer, and give it the focus."""
        from console.tui.dialog import Labelled
        from console.tui.filter import FilterLine

        line = FilterLine(self._tab, self._set_filter)
        await self.mount(Labelled("Filter", line))
        self.set_focus(line, scroll_visible=False)

    def _set_filter(self, text: str) -> None:
        self._tab.filter = text.strip()
        self.show_board()

    def action_clear(self) -> None:
        """Clear the filter and the marks."""
        self._jobs_tab.marked.clear()
        self._set_filter("")
