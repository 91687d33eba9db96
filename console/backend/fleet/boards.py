"""One board from those of several hosts."""

import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from console.backend.fleet.health import FRESH_FOR, as_last_seen, host_status
from console.backend.fleet.memory import HostSeen, Sighting, load_notes, note_key, save_notes
from console.backend.fleet.watch import Heard, HostWatch
from console.model.board import Board, JobSummary
from console.model.causes import folded_jobs
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.hosts import HostStatus, remote_name
from console.model.scheduler import Problem
from console.model.states import RANK, State

NOTE_EVERY = 60.0  # seconds; after the first board, how often the time of a host's last is stored


def on_host(name: str, problem: Problem) -> Problem:
    """Return another host's problem. One that is about no job is put down to the host."""
    if problem.job:
        return problem
    return replace(problem, job=remote_name(name), message=f"{name}: {problem.message}")


def named_board(name: str, board: Board) -> Board:
    """Return a host's board with the host's name on its outages and problems."""
    outages = tuple(replace(outage, message=f"{name}: {outage.message}") for outage in board.outages)
    return replace(
        board, outages=outages, problems=tuple(on_host(name, replace(each, job=None)) for each in board.problems)
    )


def merge_boards(ours: Board, others: Iterable[Board]) -> Board:
    """Add other hosts' jobs, outages and problems to our board. Equally bad jobs keep their own host's order."""
    boards = [ours, *others]
    jobs = [summary for board in boards for summary in board.jobs]
    ranks = {summary.job.name: (not summary.attention, RANK[summary.state]) for summary in jobs}
    ranks |= {name: ranks[cause] for name, cause in folded_jobs(jobs).items()}  # which it then stays beneath
    return replace(
        ours,
        jobs=tuple(sorted(jobs, key=lambda summary: ranks[summary.job.name])),
        outages=tuple(outage for board in boards for outage in board.outages),
        problems=tuple(problem for board in boards for problem in board.problems),
    )


class FleetBoards:
    """Joins what has been heard from each host with what is remembered of it."""

    def __init__(self, config: Config, *, keeps_looking: bool) -> None:
        self.statuses: tuple[HostStatus, ...] = ()  # on the latest board
        self._config = config
        self._keeps_looking = keeps_looking
        self._notes: dict[str, HostSeen] = {}
        self._aged: dict[str, tuple[float, tuple[JobSummary, ...]]] = {}  # by host: an old board's time and jobs

    def board(self, ours: Board, watches: Sequence[HostWatch]) -> Board:
        """Return the fleet's board as it stands."""
        heard = {watch: watch.heard for watch in watches}
        ours = replace(ours, problems=(*ours.problems, *self._remember(heard)))
        statuses, boards = [], []
        for watch, news in heard.items():
            is_fresh = not self._keeps_looking or abs(time.time() - news.at) < FRESH_FOR
            statuses.append(self._status(watch, news, is_fresh=is_fresh))
            if news.board:
                board = news.board if is_fresh and not news.failure else self._as_old(watch, news.board, news.at)
                boards.append(named_board(watch.host.name, board))
        statuses.sort(key=lambda status: (not status.attention, status.state is State.OK))
        self.statuses = tuple(statuses)
        return replace(merge_boards(ours, boards), hosts=self.statuses)

    def _status(self, watch: HostWatch, heard: Heard, *, is_fresh: bool) -> HostStatus:
        seen = self._notes.get(note_key(watch.host))
        status = host_status(watch.host, heard, seen, time.time(), is_fresh=is_fresh)
        return replace(status, version=watch.backend.version or status.version, readonly=watch.backend.is_readonly)

    def _as_old(self, watch: HostWatch, board: Board, at: float) -> Board:
        """Return a board that is no longer of the present, with the same summary objects each time."""
        name = watch.host.name
        if name not in self._aged or self._aged[name][0] != at:
            self._aged[name] = at, tuple(as_last_seen(summary, at) for summary in board.jobs)
        return replace(board, jobs=self._aged[name][1])

    def _remember(self, heard: dict[HostWatch, Heard]) -> list[Problem]:
        """Bring the notes up to date. They are read again first, since another process may have acknowledged a loss."""
        try:
            self._notes = load_notes(self._config)
            notes = list(filter(None, (self._new_note(watch, news) for watch, news in heard.items())))
            self._notes |= {note.job: note for note in notes}
            save_notes(self._config, notes)
        except RunrollError as error:
            message = f"can't note which jobs each host has, so one could vanish unseen: {error}"
            return [Problem("state_dir", message, "mend state_dir")]
        return []

    def _new_note(self, watch: HostWatch, heard: Heard) -> HostSeen | None:
        """Return the note to store for a host, or None if the one that is stored will do."""
        if heard.board is None or heard.failure:
            return None
        key = note_key(watch.host)
        stored = self._notes.get(key)
        sighting = (stored.sighting if stored else Sighting()).after(heard.board, watch.backend.version)
        if stored and stored.sighting == sighting and self.statuses and abs(heard.at - stored.at) < NOTE_EVERY:
            return None
        return HostSeen(key, heard.at, sighting)
