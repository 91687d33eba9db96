"""The log viewer: it opens at a run's output, and does everything slow in the background."""

from functools import partial
from math import inf

from textual.app import ComposeResult
from textual.screen import Screen

from console.backend.protocol import JobLogs
from console.logs.display import plain_line
from console.logs.lines import LogLine, read_lines
from console.logs.locate import RunOutput, explaining_lines
from console.logs.log import LogError, Progress
from console.logs.sources import LogSource, why_empty
from console.model.board import JobSummary
from console.model.records import Outcome, Run
from console.text.words import pluralize
from console.tui.clipboard import copy
from console.tui.dialog import Labelled
from console.tui.footer import Footer
from console.tui.keys import BACK, HELP, key
from console.tui.logs.bars import LogBar, progress_line, status_line, title_line
from console.tui.logs.files import LogFilesScreen
from console.tui.logs.search import LogSearch, LogSearchPrompt
from console.tui.logs.tasks import LogTask, LogTaskRunner
from console.tui.logs.view import LogView, RunRange
from console.views.lines import BLANK, Line, styled

POLL_SECONDS = 0.25
RETRY_SECONDS = 2  # a job with no log yet may be about to write one
MAX_COPIED_BYTES = 64 * 1024  # many terminals drop a larger OSC 52 request without a word


class LogScreen(Screen[None]):
    """One job's logs, opened at a run's lines if a run is given."""

    DEFAULT_CSS = "LogScreen > Labelled { dock: bottom; }"
    # In the order in which a narrow footer keeps them.
    BINDINGS = [
        key("slash", "find", "Find", "Find text; case matters only if it has a capital", footer=True),
        key("n", "next_match(False)", "Next", "Go to the next match", footer=True),
        key("N", "next_match(True)", "Previous", "Go to the previous match", footer=True),
        key("e", "next_error(False)", "Error", "Go to the next error", footer=True),
        key("E", "next_error(True)", "Previous error", "Go to the previous error"),
        key("o", "choose_log", "Files", "Choose another of this job's logs", footer=True),
        key("c", "copy", "Copy", "Copy the selected lines", footer=True),
        key("f", "toggle_follow", "Follow", "Follow the end of the log, or stop", footer=True),
        key("w", "toggle_wrap", "Wrap", "Wrap long lines, or stop", footer=True),
        key("v", "toggle_select", "Select", "Begin selecting lines, or stop", footer=True),
        key("b", "return_to_run", "To the run", "Go back to the run's output", footer=True),
        key("p", "open_neighbour(1)", "Older", "Open the next older log"),
        key("P", "open_neighbour(-1)", "Newer", "Open the next newer log"),
        key("h,left", "pan(-1)", "Left", "Scroll left", palette=False),
        key("l,right", "pan(1)", "Right", "Scroll right", palette=False),
        BACK,
        HELP,
    ]

    def __init__(self, summary: JobSummary, run: Run | None, logs: JobLogs) -> None:
        super().__init__()
        self.summary = summary
        self.run = run
        self.logs = logs
        self.view = LogView()
        self.tasks = LogTaskRunner(self, self._show_error)
        self.search = LogSearch(self.view, self.tasks, partial(self._set_message, ink="warn"))
        self.output: RunOutput | None = None  # the log that is open
        self._source: LogSource | None = None  # the one that is shown, or was asked for
        self._shown_run = run
        self._has_failed = False  # then other logs may be chosen, though none is shown
        self._message: Line = BLANK  # lasts until the next key
        self._log_task: LogTask | None = None  # opens, follows and closes the log
        self._title_bar = LogBar(self._draw_title, "bar")
        self._status_bar = LogBar(self._draw_status, "page")

    def compose(self) -> ComposeResult:
        """Lay out the log between its two bars."""
        yield self._title_bar
        yield self.view
        yield self._status_bar
        yield Footer()

    def on_mount(self) -> None:
        """Begin opening the run's log."""
        self._open(None)

    def on_unmount(self) -> None:
        """Close the log, and cancel all work on it."""
        self._close_log()

    def on_log_view_moved(self) -> None:
        """Keep the bars in step with the view."""
        self._redraw_bars()

    def on_log_task_updated(self, update: LogTask.Updated) -> None:
        """Apply and show what a background task has found, unless it has been cancelled since."""
        if update.task.cancelled.is_set():
            return
        if update.callback:
            update.callback()
        self._redraw()

    def before_key(self, key: str) -> None:
        """Clear the message when any key is pressed."""
        if self._message:
            self._message = BLANK
            self._redraw_bars()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether an action applies just now."""
        log = self.output.log if self.output else None
        match action:
            case "find" | "next_error" | "copy" | "toggle_wrap" | "toggle_select":
                return log is not None and log.end > 0
            case "choose_log" | "open_neighbour":
                return self._source is not None or self._has_failed
            case "next_match":
                return log is not None and self.view.search_query is not None
            case "toggle_follow":
                return log is not None and log.live
            case "pan":
                return not self.view.is_wrapping
            case "return_to_run":
                return self.run is not None and self._source is not None
        return True

    async def action_find(self) -> None:
        """Ask for the text to find."""
        prompt = LogSearchPrompt(self.search.find)
        await self.mount(Labelled("Find", prompt))
        self.set_focus(prompt, scroll_visible=False)

    def action_next_match(self, back: bool) -> None:
        """Go to the next or the previous match."""
        self.search.next_match(back)

    def action_next_error(self, back: bool) -> None:
        """Go to the next or the previous error."""
        self.search.next_error(back)

    def action_return_to_run(self) -> None:
        """Go back to the output of the run that the viewer was opened for."""
        self._open(None)

    def action_choose_log(self) -> None:
        """List the job's logs, and open the one that is chosen."""

        def show_list(sources: list[LogSource]) -> None:
            self.app.push_screen(LogFilesScreen(self.summary, sources, self._source), open_chosen)

        def open_chosen(source: LogSource | None) -> None:
            if source:
                self._open(source)

        self.tasks.start("Listing", lambda _: self.logs.sources(), show_list)

    def action_open_neighbour(self, by: int) -> None:
        """Open the next older (1) or newer (-1) log. If the present one is no longer listed, open the first."""

        def open_neighbour(sources: list[LogSource]) -> None:
            names = [source.name for source in sources]
            index = 0
            if self._source and self._source.name in names:
                index = names.index(self._source.name) + by
            if 0 <= index < len(sources):
                self._open(sources[index])
            elif by > 0:
                self._set_message("This is the oldest log.")
            else:
                self._set_message("This is the newest log.")

        self.tasks.start("Listing", lambda _: self.logs.sources(), open_neighbour)

    def action_toggle_follow(self) -> None:
        """Follow the end of the log, or stop. Either ends a selection."""
        self.view.is_following = not self.view.is_following
        self.view.selection_anchor = None
        self._redraw()

    def action_toggle_wrap(self) -> None:
        """Wrap long lines, or cut them."""
        self.view.is_wrapping = not self.view.is_wrapping
        self.view.hidden_columns = 0
        self._set_message("Long lines wrap." if self.view.is_wrapping else "Long lines are cut; h and l scroll.")
        self._redraw()

    def action_pan(self, direction: int) -> None:
        """Scroll to the left (-1) or right (1)."""
        self.view.pan(direction)

    def action_toggle_select(self) -> None:
        """Begin selecting at the cursor, or stop. Either stops following."""
        if self.view.selection_anchor is None:
            self.view.selection_anchor, _ = self.view.selection()
        else:
            self.view.selection_anchor = None
        self.view.is_following = False
        self._redraw()

    def action_copy(self) -> None:
        """Copy the selected lines, or the cursor's line, as safe text."""
        assert self.output
        log = self.output.log
        first, last = self.view.selection()
        limit = first + MAX_COPIED_BYTES

        def send_to_clipboard(lines: list[LogLine]) -> None:
            description = pluralize(len(lines), "line")
            if last >= limit:
                description = f"the first {description}"
            copy(self.app, _join_lines(lines), description)

        self.tasks.start("Copying", lambda _: list(read_lines(log, first, min(last + 1, limit))), send_to_clipboard)
        self.view.selection_anchor = None
        self._redraw()

    def action_back(self) -> None:
        """Cancel the work that is under way, or else end the selection, or else leave the screen."""
        if self.tasks.current:
            self._cancel_work()
            self._set_message("Cancelled.")
        elif self.view.selection_anchor is not None:
            self.view.selection_anchor = None
        else:
            self.dismiss()
        self._redraw()

    def _open(self, source: LogSource | None) -> None:
        """Close the present log, and open `source` in the background. None means the log of the viewer's run."""
        run = self.run
        if source:
            run = next((run for run in self.summary.runs if run.id and run.id == source.run_id), None)
        self._close_log()
        self._source = source
        self._shown_run = run
        self.view.show(None, styled("Opening the log…", "muted"))
        task = self._log_task = LogTask(self, "Reading")
        task.start(partial(self._keep_open, task, source, run), self._show_error)
        self._redraw()

    def _keep_open(self, task: LogTask, source: LogSource | None, run: Run | None) -> None:
        """Open a log, follow it until the task is cancelled, and close it.

        The task's thread does all three, so that leaving early leaves nothing open.
        """
        while not (output := self._open_output(source, run, task.report_progress)):
            task.post_update(partial(self.view.show, None, styled(self.logs.why_none(), "muted")))
            if task.cancelled.wait(RETRY_SECONDS):
                return
        with output.log as log:
            task.post_update(partial(self._show_output, output, run, _explaining_offset(output, run)))
            while not task.cancelled.wait(POLL_SECONDS if log.live else None):
                if log.poll():
                    task.post_update()

    def _open_output(self, source: LogSource | None, run: Run | None, progress: Progress) -> RunOutput | None:
        """Open `source` and treat all of it as the run's output or, if `source` is None, find and open the run's log.

        Return None if no log is found. This may be slow.
        """
        if source is None:
            return self.logs.locate(run, progress, live=True)
        log = self.logs.open(source, progress, live=True)
        return RunOutput(source, log, start=0 if run else None)

    def _show_output(self, output: RunOutput, run: Run | None, explaining_offset: int | None) -> None:
        """Show a log that has just been opened, scrolled to the end of the run's output.

        For a finished run, the cursor goes to the line at `explaining_offset`, if that is given. Otherwise the view
        follows the log if it may still grow.
        """
        log = output.log
        is_run_found = output.start is not None
        self.output = output
        self._source = output.source
        self._shown_run = run if is_run_found else None
        if self._shown_run and self._shown_run.outcome is not Outcome.RUNNING:
            end = output.end or log.end
            self.view.show(log, styled(log.problem or "This run printed nothing.", "muted"), _run_range(output, end))
            self.view.go_to_end_of_run(min(end, log.end), explaining_offset)
        else:
            open_end = output.end or inf
            self.view.show(log, styled(log.problem or why_empty(output.source), "muted"), _run_range(output, open_end))
            self.view.go_to_end_of_run(int(min(open_end, log.end)), None)
            self.view.is_following = log.live
        if run and not is_run_found and log.end:
            self._set_message("No line could be placed in that run; these are the latest.", "warn")

    def _show_error(self, error: LogError) -> None:
        """Close the log, and show the error in its place."""
        self._close_log()
        self._has_failed = True
        self.view.show(None, (("This log can't be shown: ", "bad"), (f"{error}.", "text")))

    def _cancel_work(self) -> None:
        """Cancel the search, listing or copy that is under way, and the keys that were waiting for it."""
        self.tasks.cancel()
        self.search.drop_queued_keys()

    def _close_log(self) -> None:
        """Cancel all background work on the log, and close it."""
        self._cancel_work()
        if self._log_task:
            self._log_task.cancelled.set()
        if self.view.reader:
            self.view.reader.close()  # its thread would too, but not if the console is quitting
        self.output = self._log_task = None

    def _set_message(self, text: str, ink: str = "muted") -> None:
        """Set the message that the bottom bar shows from the next redraw until the next key."""
        self._message = styled(text, ink)

    def _redraw(self) -> None:
        self.view.redraw()
        self._redraw_bars()
        self.refresh_bindings()

    def _redraw_bars(self) -> None:
        self._title_bar.redraw()
        self._status_bar.redraw()

    def _draw_title(self, width: int) -> Line:
        size = None
        if self.output:
            size = self.output.log.end - self.output.log.start
        return title_line(self.summary, self._shown_run, self._source, size, width)

    def _draw_status(self, width: int) -> Line:
        """Return the bottom bar's line: a slow task's progress, or else any message and the cursor's position."""
        task = self.tasks.current if self.output else self._log_task
        if task and task.fraction is not None:
            return progress_line(task.label, task.fraction, width)
        return status_line(self.view, self._message, width)


def _explaining_offset(output: RunOutput, run: Run | None) -> int | None:
    """Return the offset of the line that best explains a run's outcome, or None if no output of the run was found."""
    if output.start is None:
        return None
    lines = explaining_lines(output, run, 1)
    return lines[0].start if lines else None


def _run_range(output: RunOutput, end: float) -> RunRange | None:
    """Return the offsets of the run's output, up to `end`, or None if that is none of the log or all of it."""
    if output.start is None or output.start >= end:
        return None
    is_whole_log = output.start <= output.log.start and not output.end
    if is_whole_log:
        return None
    return RunRange(output.start, end)


def _join_lines(lines: list[LogLine]) -> str:
    """Join lines as safe text with no final newline. The pieces of a long line become one again."""
    parts = []
    for line in lines:
        parts.append(plain_line(line.text))
        if line.has_newline:
            parts.append("\n")
    return "".join(parts).removesuffix("\n")
