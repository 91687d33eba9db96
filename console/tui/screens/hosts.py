"""The jobs of a fleet in groups: by host, by tag, or by the name that a job has on its own host."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from console.model.board import Board, JobSummary
from console.model.hosts import HostStatus, split_name
from console.model.states import RANK, STATES, State
from console.text.words import exact_time
from console.tui.screens.parts import Fact, fact_lines, job_name_width, state_label
from console.tui.screens.table import Column
from console.views.hosts import board_age, describe_trouble
from console.views.lines import BLANK, Line, fit, heading_line, join_parts, pad, styled

STATE_WIDTH = 12
# The groups that a job is in, for each way of grouping. A filter such as `tag=prod` selects one of them.
GROUPINGS: dict[str, Callable[[JobSummary, Board], Iterable[str]]] = {
    "host": lambda summary, board: [board.host_of(summary.job.name)],
    "tag": lambda summary, _: summary.job.tags or [""],
    "job": lambda summary, _: [split_name(summary.job.name)[1]],
}


class Group(Struct, frozen=True):
    """The jobs that share a host, a tag or a name."""

    name: str
    jobs: tuple[JobSummary, ...]  # worst first
    hosts: tuple[HostStatus, ...] = ()  # the host itself, or those that may have jobs with the tag

    @property
    def doubted_hosts(self) -> list[HostStatus]:
        """Those of its hosts that are not known to be well."""
        return [host for host in self.hosts if host.state is not State.OK]

    @property
    def state(self) -> State:
        """Unknown if any of its hosts is, and otherwise the state of its worst job."""
        return self.jobs[0].state if self.jobs and not self.doubted_hosts else State.UNKNOWN

    @property
    def attention(self) -> bool:
        """Whether any of its hosts or jobs needs attention."""
        return any(host.attention for host in self.hosts) or any(job.attention for job in self.jobs[:1])


def is_in_group(summary: JobSummary, board: Board, word: str) -> bool | None:
    """Return whether a job is in the group that a word like `host=web1` names, or None if it is no such word."""
    grouping, equals, name = word.partition("=")
    if not equals or grouping not in GROUPINGS:
        return None
    return any(name == group.lower() for group in GROUPINGS[grouping](summary, board))


def group_jobs(board: Board, grouping: str) -> list[Group]:
    """Return the board's groups, worst first. A host that has sent no jobs still has its own, and those of its tags."""
    jobs: dict[str, list[JobSummary]] = defaultdict(list)
    for summary in board.jobs:
        for name in GROUPINGS[grouping](summary, board):
            jobs[name].append(summary)
    hosts: dict[str, list[HostStatus]] = defaultdict(list)
    for host in board.hosts:
        for name in {"host": [host.name], "tag": {*host.tags, *host.job_tags}}.get(grouping, ()):
            hosts[name].append(host)
    groups = [Group(name, tuple(jobs[name]), tuple(hosts[name])) for name in {*jobs, *hosts}]
    return sorted(
        groups, key=lambda group: (not group.attention, not group.doubted_hosts, RANK[group.state], group.name)
    )


def group_columns(grouping: str) -> list[Column[Group]]:
    """Return the columns of the groups. Hosts also have the age of their last board, their version and their tags."""
    columns: list[Column[Group]] = [
        Column("STATE", STATE_WIDTH, lambda group, _: state_label(group.state), shrinks=True),
        Column(grouping.upper(), 28, _name_cell, shrinks=True),
        Column("JOBS", 24, _jobs_cell, grows=True),
    ]
    if grouping != "host":
        return [*columns, Column("HOSTS", 5, _host_count_cell, right=True)]
    return [
        *columns,
        Column("SEEN", 7, _host_cell(lambda host, board: board_age(host, board.at)), right=True, shrinks=True),
        Column("VERSION", 10, _host_cell(lambda host, _: host.version or "-"), drop_order=2, shrinks=True),
        Column("TAGS", 20, _host_cell(lambda host, _: " ".join(host.tags)), drop_order=1, shrinks=True),
    ]


def _name_cell(group: Group, _: Board) -> Line:
    return styled(group.name or "(no tag)", "strong" if group.attention else "text")


def _jobs_cell(group: Group, _: Board) -> Line:
    """Draw what is wrong with a group's one host or else how many of its jobs are in each state."""
    doubted = group.doubted_hosts
    if len(doubted) == 1 and doubted[0].name == group.name:
        return styled(doubted[0].reason, "warn" if doubted[0].attention else "muted")
    counts = Counter(summary.state for summary in group.jobs)
    parts = [styled(f"{counts[state]:,} {state}", STATES[state].tone) for state in sorted(counts, key=RANK.__getitem__)]
    if doubted:
        parts.insert(0, styled(f"{', '.join(host.name for host in doubted[:3])} unknown", "warn"))
    return join_parts(parts, ", ")


def _host_count_cell(group: Group, board: Board) -> Line:
    names = {*(board.host_of(summary.job.name) for summary in group.jobs), *(host.name for host in group.hosts)}
    return styled(f"{len(names):,}", "muted")


def _host_cell(text: Callable[[HostStatus, Board], str]) -> Callable[[Group, Board], Line]:
    """Return a function that draws one fact about a group's host, and nothing for this host's own jobs."""
    return lambda group, board: styled(text(group.hosts[0], board), "muted") if group.hosts else BLANK


def group_detail(group: Group, board: Board, width: int, height: int) -> list[Line]:
    """Draw what is wrong with a group's hosts, and then as many of its jobs as fit, worst first."""
    facts: list[Fact] = []
    for host in group.doubted_hosts[:3]:
        facts.append(("Why" if host.name == group.name else host.name, describe_trouble(host, board.at)))
        if host.as_of and host.name == group.name:
            facts.append(("Seen", exact_time(host.as_of, board.timezone)))
    is_readonly = bool(group.hosts) and all(host.readonly for host in group.hosts)
    note = styled("readonly", "accent") if is_readonly else BLANK
    lines = [heading_line(_name_cell(group, board), width, note), *fact_lines(facts, width)]
    for summary in group.jobs[: max(0, height - len(lines))]:
        name = pad(styled(summary.job.name), job_name_width(board))
        line = pad(state_label(summary.state), STATE_WIDTH) + name + styled(f"  {summary.reason}", "muted")
        lines.append(fit(line, width))
    return lines
