"""The first screen, and its tabs."""

from importlib import import_module
from typing import Any

from textual.app import ComposeResult

from console.model.board import JobSummary
from console.text.words import short_time
from console.tui.board_screen import JOB_KEYS, MORE_KEYS, BoardScreen, tab_keys
from console.tui.canvas import Panel
from console.tui.footer import Footer
from console.tui.keys import key
from console.tui.screens.header import host_notices, tab_bar
from console.tui.screens.parts import count_recovered
from console.tui.table_tab import Selection, TableTab
from console.tui.tabs.jobs import JobsTab
from console.views.lines import BLANK, Line, styled

TABS = (
    ("Jobs", "Every job, worst first"),
    ("Timeline", "Runs and slots against time"),
    ("Heartbeats", "When each job was last heard from"),
    ("Doctor", "Faults that have not fired yet"),
    ("Audit", "Who changed what, when and why"),
    ("Recap", "What went wrong since you last looked, and what recovered"),
)


class HomeScreen(BoardScreen):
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

    def __init__(self) -> None:
        super().__init__()
        self.jobs = JobsTab()
        self.tab: TableTab[Any] = self.jobs
        self._tabs: dict[int, TableTab[Any]] = {0: self.jobs}
        self._side = Panel(self.jobs.side, id="side")
        self._number = 0

    def compose(self) -> ComposeResult:
        self.show_board()
        yield from (self.header, self.jobs, self._side, Footer())

    def on_mount(self) -> None:
        self.set_focus(self.jobs, scroll_visible=False)

    def tab_titles(self) -> list[str]:
        count = count_recovered(self.app.board)
        return [f"{title} ({count})" if title == "Recap" and count else title for title, _ in TABS]

    def header_lines(self, width: int) -> list[Line]:
        board, tab = self.app.board, self.tab
        lines = super().header_lines(width) + host_notices(board)
        if tab.filter:
            shown = f"  {len(tab.items):,} of {len(tab.unfiltered):,} match"
            lines.append(((" / ", "key"), (tab.filter, "accent"), (shown, "muted")))
        since = (
            styled(f"since {short_time(board.since, board.timezone, board.at)} ", "faint") if self.app.loaded else BLANK
        )
        return [*lines, tab_bar(self.tab_titles(), self._number, since, width)]

    def show_board(self) -> None:
        self.jobs.wide = self.wide
        self._side.display = self.wide and self.tab is self.jobs and bool(self.app.board.jobs)
        self.tab.show_board()
        super().show_board()

    def target(self) -> Selection | None:
        return self.tab.target()

    def copied(self) -> tuple[str, str]:
        return self.tab.copied(), self.tab.WHAT

    def to_acknowledge(self) -> list[JobSummary]:
        marked = [report for report in self.app.board.jobs if report.job.name in self.jobs.marked]
        return marked if marked and self.tab is self.jobs else super().to_acknowledge()

    def acknowledged(self, done: bool | None) -> None:
        if done:
            self.jobs.marked.clear()
            self.redraw()
        super().acknowledged(done)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "clear":
            return bool(self.tab.filter or self.jobs.marked)
        return super().check_action(action, parameters)

    async def action_tab(self, number: int) -> None:
        if number not in self._tabs:
            title = TABS[number][0]
            self._tabs[number] = getattr(import_module(f"console.tui.tabs.{title.lower()}"), f"{title}Tab")()
            await self.mount(self._tabs[number], before=self._side)
        before, self.tab, self._number = self.tab, self._tabs[number], number
        self.tab.filter, chosen = before.filter, before.target()
        for tab in self._tabs.values():
            tab.display = tab is self.tab
        self.app.feed.reach_back(self.app.reach)
        self.tab.opened()
        self.show_board()
        if chosen and self.tab.FOLLOWS:
            self.tab.seek(chosen.report.job.name)
            self.redraw()
        self.set_focus(self.tab, scroll_visible=False)

    def action_refresh(self) -> None:
        super().action_refresh()
        self.tab.opened()
        self.show_board()

    def action_open(self) -> None:
        if target := self.target():
            self.app.open_job(target.report.job.name, at=target.at)

    def action_verify(self) -> None:
        if target := self.target():
            self.app.open_job(target.report.job.name, verify=True)

    async def action_filter(self) -> None:
        from console.tui.dialog import Labelled
        from console.tui.filter import FilterLine

        line = FilterLine(self.tab, self.set_filter)
        await self.mount(Labelled("Filter", line))
        self.set_focus(line, scroll_visible=False)

    def set_filter(self, text: str) -> None:
        self.tab.filter = text.strip()
        self.show_board()

    def action_clear(self) -> None:
        self.jobs.marked.clear()
        self.set_filter("")
