"""The log viewer: it opens at a run's output, and does everything slow in the background."""

from functools import partial

from textual.app import ComposeResult
from textual.screen import Screen

from console.backend.protocol import JobLogs
from console.logs.display import plain_line
from console.logs.lines import LogLine, read_lines
from console.logs.locate import RunOutput, explaining_lines
from console.logs.log import LogError
from console.logs.sources import LogSource, why_empty
from console.model.board import JobSummary
from console.model.records import Outcome, Run
from console.text.words import pluralize
from console.tui.clipboard import copy
from console.tui.dialog import Labelled
from console.tui.footer import Footer
from console.tui.logs.bars import Bar, heading, meter, standing
from console.tui.logs.files import FilesScreen
from console.tui.logs.finder import FindLine, LogSearch
from console.tui.logs.keys import KEYS
from console.tui.logs.task import Task, Tasks
from console.tui.logs.view import LogView
from console.views.lines import BLANK, Line, styled

POLL = 0.25
RETRY = 2  # a job with no log yet may be about to write one
MOST_COPIED = 64 * 1024  # many terminals drop a larger OSC 52 request without a word


class LogScreen(Screen[None]):
    DEFAULT_CSS = "LogScreen > Labelled { dock: bottom; }"
    BINDINGS = [*KEYS]

    def __init__(self, report: JobSummary, run: Run | None, logs: JobLogs) -> None:
        super().__init__()
        self.report, self.run, self.logs = report, run, logs
        self.view = LogView()
        self.tasks = Tasks(self, self._failed)
        self.finder = LogSearch(self.view, self.tasks, partial(self._remark, ink="warn"))
        self.place: RunOutput | None = None
        self._output: LogSource | None = None  # the one that is shown, or was asked for
        self._shown_run = run
        self._unreadable = False
        self._said: Line = BLANK  # lasts until the next key
        self._holder: Task | None = None
        self._bars = Bar(self._heading, "bar"), Bar(self._status, "page")

    def compose(self) -> ComposeResult:
        yield self._bars[0]
        yield self.view
        yield self._bars[1]
        yield Footer()

    def on_mount(self) -> None:
        self._open(None)

    def on_unmount(self) -> None:
        self._close()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        log = self.place.log if self.place else None
        applies = {
            **dict.fromkeys(("ask", "error", "copy", "wrap", "select"), log and log.end),
            **dict.fromkeys(("files", "neighbour"), self._output or self._unreadable),
            "match": log and self.view.sought,
            "follow": log and log.live,
            "pan": not self.view.wrapping,
            "run": self.run and self._output,
        }
        return bool(applies.get(action, True))

    def _heading(self, width: int) -> Line:
        size = self.place.log.end - self.place.log.start if self.place else None
        return heading(self.report, self._shown_run, self._output, size, width)

    def _status(self, width: int) -> Line:
        task = self.tasks.current if self.place else self._holder
        if task and task.fraction is not None:
            return meter(task.label, task.fraction, width)
        return standing(self.view, self._said, width)

    def _remark(self, text: str, ink: str = "muted") -> None:
        self._said = styled(text, ink)

    def _changed(self) -> None:
        self.view.redraw()
        self.on_log_view_moved()
        self.refresh_bindings()

    def on_log_view_moved(self) -> None:
        for bar in self._bars:
            bar.redraw()

    def on_task_said(self, said: Task.Said) -> None:
        if not said.task.cancelled.is_set():
            if said.act:
                said.act()
            self._changed()

    def _open(self, output: LogSource | None) -> None:
        """That output, or with none, wherever the run is."""
        report, run = self.report, self.run
        if output:
            run = next((run for run in report.runs if run.id and run.id == output.run_id), None)

        def find() -> RunOutput | None:
            if output:
                return RunOutput(output, self.logs.open(output, task.progress, live=True), 0 if run else None)
            return self.logs.locate(run, task.progress, live=True)

        def hold() -> None:
            """One thread opens the log, follows it and closes it, so that leaving early leaves nothing open."""
            while not (place := find()):
                task.say(partial(self.view.show, None, styled(self.logs.why_none(), "muted")))
                if task.cancelled.wait(RETRY):
                    return
            with place.log as log:
                telling = explaining_lines(place, run, 1) if place.start is not None else []
                task.say(partial(self._opened, place, run, telling[0].start if telling else None))
                while not task.cancelled.wait(POLL if log.live else None):
                    if log.poll():
                        task.say()

        self._close()
        self._output, self._shown_run = output, run
        self.view.show(None, styled("Opening the log…", "muted"))
        task = self._holder = Task(self, "Reading")
        task.start(hold, self._failed)
        self._changed()

    def _opened(self, place: RunOutput, run: Run | None, telling: int | None) -> None:
        log, start = place.log, place.start
        self.place, self._output, self._shown_run = place, place.output, None if start is None else run
        over = self._shown_run is not None and self._shown_run.outcome is not Outcome.RUNNING
        end = place.end or (log.end if over else float("inf"))
        stretch = (start, end) if start is not None and start < end and (start > log.start or place.end) else None
        empty = log.problem or ("This run printed nothing." if over else why_empty(place.output))
        self.view.show(log, styled(empty, "muted"), stretch)
        self.view.land(int(min(end, log.end)), telling if over else None)
        self.view.following = log.live and not over
        if run and start is None and log.end:
            self._remark("No line could be placed in that run; these are the latest.", "warn")

    def _failed(self, error: LogError) -> None:
        self._close()
        self._unreadable = True
        self.view.show(None, (("This log can't be shown: ", "bad"), (f"{error}.", "text")))

    def _close(self) -> None:
        self.tasks.cancel()
        self.finder.forget()
        if self._holder:
            self._holder.cancelled.set()
        if self.view.reader:
            self.view.reader.close()  # its thread would too, but not if the console is quitting
        self.place = self._holder = None

    def hear(self, key: str) -> None:
        if self._said:
            self._said = BLANK
            self.on_log_view_moved()

    async def action_ask(self) -> None:
        line = FindLine(self.finder.find)
        await self.mount(Labelled("Find", line))
        self.set_focus(line, scroll_visible=False)

    def action_match(self, back: bool) -> None:
        self.finder.next_match(back)

    def action_error(self, back: bool) -> None:
        self.finder.next_error(back)

    def action_run(self) -> None:
        self._open(None)

    def action_files(self) -> None:
        def choose(found: list[LogSource]) -> None:
            screen = FilesScreen(self.report, found, self._output)
            self.app.push_screen(screen, lambda output: self._open(output) if output else None)

        self.tasks.start("Listing", lambda _: self.logs.sources(), choose)

    def action_neighbour(self, by: int) -> None:
        def step(found: list[LogSource]) -> None:
            names, name = [output.name for output in found], self._output.name if self._output else ""
            if 0 <= (at := names.index(name) + by if name in names else 0) < len(found):
                self._open(found[at])
            else:
                self._remark(f"This is the {'oldest' if by > 0 else 'newest'} log.")

        self.tasks.start("Listing", lambda _: self.logs.sources(), step)

    def action_follow(self) -> None:
        self.view.following, self.view.selecting_from = not self.view.following, None
        self._changed()

    def action_wrap(self) -> None:
        self.view.wrapping, self.view.shift = not self.view.wrapping, 0
        self._remark("Long lines wrap." if self.view.wrapping else "Long lines are cut; h and l scroll.")
        self._changed()

    def action_pan(self, direction: int) -> None:
        self.view.pan(direction)

    def action_select(self) -> None:
        view = self.view
        view.selecting_from, view.following = view.selection()[0] if view.selecting_from is None else None, False
        self._changed()

    def action_copy(self) -> None:
        assert self.place
        log, (first, last) = self.place.log, self.view.selection()

        def send(lines: list[LogLine]) -> None:
            text = "".join(plain_line(line.text) + "\n" * line.has_newline for line in lines).removesuffix("\n")
            copy(self.app, text, ("the first " if last >= first + MOST_COPIED else "") + pluralize(len(lines), "line"))

        self.tasks.start("Copying", lambda _: list(read_lines(log, first, min(last + 1, first + MOST_COPIED))), send)
        self.view.selecting_from = None
        self._changed()

    def action_back(self) -> None:
        """Leaves a search that is under way, or a selection, before it leaves the screen."""
        if self.tasks.current:
            self.tasks.cancel()
            self.finder.forget()
            self._remark("Cancelled.")
        elif self.view.selecting_from is not None:
            self.view.selecting_from = None
        else:
            self.dismiss()
        self._changed()
