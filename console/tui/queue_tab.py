"""The Queue tab of a job's own screen."""

from functools import partial

from console.model.board import JobDetail
from console.model.queue import QueueDetails, can_reset
from console.model.records import Entry, Phase
from console.tui.background import run_in_background
from console.tui.dialog import TextDialog
from console.tui.excerpts import ExcerptCache
from console.tui.job_tabs import OneJobTab
from console.tui.keys import key
from console.tui.screens.queue import counts_line, entry_columns, entry_lines, sort_entries
from console.tui.screens.table import Column
from console.tui.state import BoardState
from console.tui.table_tab import UNWRAPPED, ActionTarget
from console.views.lines import Line, fit, styled

DETAILED_AT_ONCE = 2000  # entries


class QueueTab(OneJobTab[Entry]):
    """The entries of a job's queue. Their fields and crashes are fetched in the background while the tab shows."""

    COPY_DESCRIPTION = "this entry"
    DETAIL_HEIGHT = 8
    BINDINGS = [
        key("space", "mark", "Mark", "Mark this entry, to act on several at once", footer=True),
        key("A", "mark_all", "Mark all", "Mark every entry in the list that has this one's status"),
        key("enter", "read", "Read", "Show this entry in full"),
    ]

    def __init__(self, state: BoardState, excerpts: ExcerptCache, job_detail: JobDetail) -> None:
        super().__init__(state, excerpts, job_detail)
        self.marked: set[tuple[str, Phase]] = set()  # so that a mark ends when its entry moves on
        self._details = QueueDetails()
        self._asked_for: tuple[JobDetail, frozenset[str]] | None = None
        self._is_fetching = False

    def list_items(self) -> list[Entry]:
        """Return the queue's entries, with those in processing first, then the failed, and the finished last."""
        if self.marked:
            self.marked &= set(map(_mark_of, self.job_detail.entries))
        return sort_entries(self.job_detail.entries)

    def identity(self, item: Entry) -> str:
        """Return the entry's id, which identifies it across refreshes."""
        return item.id

    def searchable_text(self, item: Entry) -> str:
        """Return the text that a filter looks in: the entry's id and status, and its fields if they have been read."""
        values = (value for _, value in self._details.fields.get(item.id, ()))
        return " ".join((item.id, item.status, item.phase, *values))

    def columns(self) -> list[Column[Entry]]:
        """Return the queue's columns, which mark an entry in processing as abandoned if no run is live."""
        return entry_columns(self._details, abandoned=not self.job_detail.is_live)

    def heading(self, width: int) -> list[Line]:
        """Put the counts by status above the columns' titles."""
        queue = self.job_detail.queue
        counts = [fit(counts_line(queue, self.board.at), width)] if queue else []
        return [*counts, *super().heading(width)]

    def gutter_mark(self, item: Entry) -> Line:
        """Put a star before each marked entry."""
        return styled("*" if _mark_of(item) in self.marked else " ", "key")

    def detail(self, item: Entry, width: int, height: int) -> list[Line]:
        """Return an entry's fields and times, and which file it is in."""
        return entry_lines(item, self._details, self.job_detail.job.timezone, width)

    def no_items_message(self) -> Line:
        """Say whether the queue is unreadable, empty or not configured."""
        queue = self.job_detail.queue
        if queue is None:
            return styled("This job has no queue.", "muted")
        if not queue.is_complete:
            return styled("The queue can't be read; Sources says why.", "warn")
        return styled("The queue is empty.", "muted")

    def filter_note(self) -> str:
        """Return what must be said beside a filter: that it has not seen every entry's fields, if it has not."""
        if len(self.unfiltered) <= DETAILED_AT_ONCE:
            return ""
        return f"; fields are searched in the first {DETAILED_AT_ONCE:,}"

    # Acting on entries

    @property
    def chosen(self) -> list[Entry]:
        """The marked entries or, if none is marked, the one under the cursor."""
        if self.marked:
            return [entry for entry in self.unfiltered if _mark_of(entry) in self.marked]
        return [self.current] if self.current else []

    def selection(self) -> ActionTarget:
        """Return the job, and the chosen entries."""
        return ActionTarget(self.job_detail, entries=tuple(dict.fromkeys(entry.id for entry in self.chosen)))

    def why_cannot_reset(self, new_phase: Phase) -> str | None:
        """Return why a reset to this phase would move none of the chosen entries, or None if it would move one."""
        chosen = self.chosen
        if not chosen or any(can_reset(entry, new_phase) for entry in chosen):
            return None
        if len(chosen) > 1:
            return "That would change none of the marked entries."
        return f"{chosen[0].id} is not in processing. It is {chosen[0].status or chosen[0].phase}."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Offer the keys about an entry only when there is one."""
        return action not in ("mark", "mark_all", "read") or bool(self.items)

    def action_mark(self) -> None:
        """Mark or unmark the selected entry, and move down."""
        if entry := self.current:
            self.marked ^= {_mark_of(entry)}
            self.move(1)
            self.after_move()  # on the last row the cursor stays, and the mark must still show

    def action_mark_all(self) -> None:
        """Mark every listed entry that has the selected one's status."""
        if selected := self.current:
            self.marked |= {_mark_of(entry) for entry in self.items if entry.status == selected.status}
            self.state.redraw()

    def action_read(self) -> None:
        """Show the selected entry in full, in a dialog."""
        if entry := self.current:
            self.app.push_screen(TextDialog("Entry", lambda width: self.detail(entry, width, UNWRAPPED)))

    # Fetching the details

    def show_board(self) -> None:
        """Fill the table, and fetch the details that it lacks."""
        super().show_board()
        self._fetch_if_needed()

    def after_move(self) -> None:
        """Redraw, and fetch the selected entry's details if it lacks them."""
        super().after_move()
        self._fetch_if_needed()

    def _fetch_if_needed(self) -> None:
        """Fetch the details of the first entries and of those near the cursor, unless those at hand are current."""
        if self._is_fetching or not self.unfiltered:
            return
        asked_detail, asked_ids = self._asked_for or (None, frozenset())
        if asked_detail is self.job_detail and (self.current is None or self.current.id in asked_ids):
            return
        near_cursor = self.items[max(self.cursor - 100, 0) : self.cursor + 100]
        ids = frozenset(entry.id for entry in (*self.unfiltered[:DETAILED_AT_ONCE], *near_cursor))
        self._asked_for, self._is_fetching = (self.job_detail, ids), True
        fetch = partial(self.state.backend.queue_details, self.job_detail.job.name, list(ids))
        run_in_background(
            self.app, fetch, self._show_details, lambda why: self._show_details(QueueDetails(problems=(why,)))
        )

    def _show_details(self, details: QueueDetails) -> None:
        self._details, self._is_fetching = details, False
        if self.is_attached and self.display:
            self.show_board()
            self.state.redraw()


def _mark_of(entry: Entry) -> tuple[str, Phase]:
    return entry.id, entry.phase
