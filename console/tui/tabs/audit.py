"""Who changed what, when and why."""

from collections.abc import Sequence

from console.model.plan import AuditEntry
from console.tui.screens.plans import audit_columns, audit_detail
from console.tui.screens.table import Column
from console.tui.tabs.fetched import FetchedTab
from console.views.lines import Line, styled


class AuditTab(FetchedTab[AuditEntry]):
    TITLE = "Audit"
    WHAT = "this entry"
    WAITING = "Reading the audit…"

    def fetch(self) -> Sequence[AuditEntry]:
        return self.app.backend.audit()[::-1]

    def collect(self) -> Sequence[AuditEntry]:
        return self.fetched

    def columns(self) -> list[Column[AuditEntry]]:
        return audit_columns(self.board)

    def searched(self, item: AuditEntry) -> str:
        return f"{super().searched(item)} {' '.join(change.subject for change in item.changes)}"

    def detail(self, item: AuditEntry, width: int, height: int) -> list[Line]:
        return audit_detail(item, self.board.timezone, width)

    def nothing(self) -> Line:
        return styled("Nobody has reset, rerun, stopped or acknowledged anything yet.")
