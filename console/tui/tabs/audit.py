"""The Audit tab."""

from collections.abc import Sequence

from console.model.plan import AuditEntry
from console.tui.screens.plans import audit_columns, audit_detail
from console.tui.screens.table import Column
from console.tui.tabs.fetched import FetchedTab
from console.views.lines import Line, styled


class AuditTab(FetchedTab[AuditEntry]):
    """Who changed what, when and why."""

    TITLE = "Audit"
    COPY_DESCRIPTION = "this entry"
    WAITING_MESSAGE = "Reading the audit…"

    def fetch(self) -> Sequence[AuditEntry]:
        """Read the audit."""
        return self.state.backend.audit()

    def all_items(self) -> Sequence[AuditEntry]:
        """Return the entries that were last read, newest first."""
        return self.fetched[::-1]

    def columns(self) -> list[Column[AuditEntry]]:
        """Return the audit's columns."""
        return audit_columns(self.board)

    def searchable_text(self, item: AuditEntry) -> str:
        """Return the text that a filter looks in: the row's cells, and what was changed, such as an entry's id."""
        subjects = " ".join(change.subject for change in item.changes)
        return f"{super().searchable_text(item)} {subjects}"

    def detail(self, item: AuditEntry, width: int, height: int) -> list[Line]:
        """Return an entry's reason, result, changes and backup."""
        return audit_detail(item, self.board.timezone, width)

    def no_items_message(self) -> Line:
        """Say that nothing has been changed."""
        return styled("Nobody has reset, rerun, stopped or acknowledged anything yet.")
