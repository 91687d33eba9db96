"""The Hosts tab."""

from console.model.hosts import remote_name
from console.model.plan import Request
from console.tui.keys import key
from console.tui.screens.hosts import GROUPINGS, Group, group_columns, group_detail, group_jobs
from console.tui.screens.table import Column
from console.tui.table_tab import TableTab
from console.views.lines import Line, styled


class HostsTab(TableTab[Group]):
    """Each host with the sum of its jobs, or the same jobs by tag or by name."""

    COPY_DESCRIPTION = "this group"
    BINDINGS = [
        key("enter", "show_jobs", "Jobs", "List the jobs of the selected host, tag or name", footer=True),
        key("o", "regroup", "Group by", "Group the jobs by host, by tag or by name", footer=True),
        key("A", "forget", "Accept", "Acknowledge that this host's vanished jobs were meant to go", footer=True),
    ]

    _grouping = "host"

    def identity(self, item: Group) -> str:
        """Return the group's name, which identifies it across refreshes."""
        return item.name

    def all_items(self) -> list[Group]:
        """Return the groups, worst first."""
        return group_jobs(self.board, self._grouping)

    def columns(self) -> list[Column[Group]]:
        """Return the groups' columns."""
        return group_columns(self._grouping)

    def detail(self, item: Group, width: int, height: int) -> list[Line]:
        """Return what is wrong with a group's hosts, and its worst jobs."""
        return group_detail(item, self.board, width, height)

    def no_items_message(self) -> Line:
        """Say that no job has come."""
        return styled("No host has sent any jobs.")

    def matches_word(self, item: Group, word: str) -> bool | None:
        """Let every group pass a word like `host=web1`, so that the filter of a group's jobs hides no group."""
        return True if word.partition("=")[0] in GROUPINGS and "=" in word else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Offer Jobs when there is a row, and Accept for a host that has answered and needs attention."""
        group = self.current
        if action == "forget":
            hosts = group.hosts if group and self._grouping == "host" else ()
            return not self.state.health.readonly and any(host.attention and host.has_answered for host in hosts)
        return action != "show_jobs" or group is not None

    def action_regroup(self) -> None:
        """Go on to the next way of grouping."""
        names = list(GROUPINGS)
        self._grouping = names[(names.index(self._grouping) + 1) % len(names)]
        self.items, self.cursor = (), 0
        self.show_board()
        self.state.redraw()

    async def action_show_jobs(self) -> None:
        """Go to the Jobs tab, filtered to the selected group."""
        if group := self.current:
            self.filter = f"{self._grouping}={group.name}"
            await self.screen.run_action("tab(0)")

    def action_forget(self) -> None:
        """Open the plan that acknowledges the selected host's vanished jobs."""
        from console.tui.plan import PlanDialog

        if group := self.current:
            dialog = PlanDialog(self.state, Request("ack", remote_name(group.name)), self.board.timezone)
            self.app.push_screen(dialog, lambda _: self.state.poller.hurry())
