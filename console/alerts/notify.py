"""One round of alerts: read the board, send what is news, and remember what was delivered."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import NamedTuple

from console.alerts.causes import without_folded_alarms
from console.alerts.context import job_contexts
from console.alerts.flaps import Flaps, count_flaps
from console.alerts.hosts import other_host_summary, with_runs
from console.alerts.incidents import HOST, Incident, IncidentChange, host_summary, incident_changes, is_about_host
from console.alerts.message import AlertMessage, compose_message
from console.alerts.notes import AlertSent, FlapCount, Notified
from console.alerts.routes import deliver
from console.alerts.tolerance import without_short_streaks
from console.backend.connect import connect
from console.backend.protocol import Backend
from console.config.ownership import owner_note
from console.host.locks import LockHeldError, try_lock
from console.model.board import Board, JobSummary
from console.model.config import Config
from console.model.errors import ConfigError, RunrollError, UsageError
from console.model.hosts import split_name
from console.model.job import Route
from console.model.notes import Delivery, Note, Owner
from console.model.states import State
from console.state.reader import StateReader
from console.status.recap import FURTHEST
from console.status.viewer_notes import save_viewer_notes

SILENCE_KINDS = (State.MISSED, State.SILENT, State.STALE, State.PAUSED)  # all others go to the failure route
LOCK_TIMEOUT = 90.0  # for another `notify`, which may be waiting on its routes


class NotifyResult(NamedTuple):
    """What one round sent, and what went wrong in it."""

    messages: dict[str, AlertMessage]  # by route: those delivered or, in a dry run, those that would be
    problems: list[str]


def notify(config: Config, *, dry_run: bool = False) -> NotifyResult:
    """Send whatever has changed since the last call. A dry run sends and remembers nothing."""
    routes = config.all_routes
    if not routes and config.mistakes:
        raise ConfigError(*config.mistakes)
    if not routes and not dry_run:
        raise UsageError('there is nowhere to send alerts; add [alerts] with, say, failure = { command = "mail ops" }')
    backend = connect(config)
    with ExitStack() as stack:
        if not dry_run:
            _lock_out_other_calls(config, stack)
        board = backend.board(since=_window_start(config))
        return _AlertRound(config, backend, routes, board, dry_run=dry_run).run()


class _AlertRound:
    """Compares one board with what was sent before, and delivers the difference."""

    def __init__(
        self, config: Config, backend: Backend, routes: dict[str, Route], board: Board, *, dry_run: bool
    ) -> None:
        self._config = config
        self._backend = backend
        self._routes = routes
        self._board = board
        self._dry_run = dry_run
        self._jobs = {job.name: job for job in config.jobs}
        self._incidents: dict[str, dict[State, Incident]] = defaultdict(dict)  # by `_note_key`
        self._flaps: dict[str, Flaps] = defaultdict(Flaps)  # by the job's name
        self._messages: dict[str, AlertMessage] = {}
        self._problems: list[str] = []

    def run(self) -> NotifyResult:
        """Send one message by each route that has news, and remember the changes that need none."""
        self._load_earlier_alerts()
        for route_name, changes in self._changes_by_route().items():
            if route_name is None:
                self._save_quiet_changes(changes)
            else:
                self._send(route_name, changes)
        return NotifyResult(self._messages, list(dict.fromkeys(self._problems)))

    def _load_earlier_alerts(self) -> None:
        """Read the incidents and flaps that earlier calls stored. If that fails, report it as a problem."""
        try:
            state = StateReader(self._config.state_dir)
            self._flaps |= {note.job: note.flaps for note in state.notes(None, FlapCount)}
            for note in state.notes(None, AlertSent):
                if note.incident:
                    self._incidents[note.job][State(note.kind)] = note.incident
        except RunrollError as error:
            self._problems.append(f"can't tell what was sent before, so it is sent again: {error}")

    def _changes_by_route(self) -> dict[str | None, list[IncidentChange]]:
        """Group the changes by the name of their route. Those that are no news are under None."""
        host_incidents = self._incidents[_host_key(self._config)]
        changes = list(incident_changes(host_summary(self._board), host_incidents, acked_at=0, now=self._board.at))
        for host in self._board.hosts:
            summary = other_host_summary(host, self._board)
            changes += incident_changes(summary, self._incidents[_note_key(self._config, summary)], 0, self._board.at)
        summaries = [with_runs(self._backend, each) for each in self._board.jobs]
        summaries = [without_short_streaks(each, each.job.alert_after) for each in summaries]
        for summary in without_folded_alarms(summaries, lambda name: frozenset(self._own_routes(name).items())):
            changes += self._job_changes(summary)
        by_route: dict[str | None, list[IncidentChange]] = defaultdict(list)
        for change in changes:
            route_name = self._route_for(change) if change.news else None
            by_route[route_name].append(change)
        by_route.setdefault(None, [])  # the round itself is noted, even if nothing has changed
        return by_route

    def _job_changes(self, summary: JobSummary) -> Iterator[IncidentChange]:
        """Yield the changes to one job's incidents, and then any to its flaps."""
        now = self._board.at
        acked_at = cache(partial(_last_acked_at, self._backend, summary.job.name))  # a read that most jobs don't need
        incidents = self._incidents[_note_key(self._config, summary)]
        yield from incident_changes(summary, incidents, acked_at() if incidents else 0, now)
        earlier_flaps = self._flaps[summary.job.name]
        flaps = count_flaps(earlier_flaps, summary, acked_at, now)
        kind = State.FAILED if flaps.failures else State.MISSED
        if flaps.is_due(now):
            yield IncidentChange(summary, kind, news="flapped", flaps=flaps)
        elif flaps != earlier_flaps:
            yield IncidentChange(summary, kind, flaps=flaps)

    def _own_routes(self, name: str) -> dict[str, Route]:
        """Return a job's own routes by kind. A host has none, nor has another host's job, as its routes stay there."""
        return dict(self._jobs[name].alerts) if name in self._jobs else {}

    def _route_for(self, change: IncidentChange) -> str:
        """Return the name of a change's route: the job's own for that kind, else the config's, else the other kind's.

        If there is no route at all, return the kind. Jobs that give the same route share its name, and so one message.
        """
        kinds = ("silence", "failure") if change.kind in SILENCE_KINDS else ("failure", "silence")
        own = self._own_routes(change.summary.job.name)
        for kind in kinds:
            if kind in own:
                return next(name for name, route in self._routes.items() if route == own[kind])
            if kind in self._routes:
                return kind
        return kinds[0]

    def _send(self, route_name: str, changes: Sequence[IncidentChange]) -> None:
        """Deliver one message. Its changes are remembered only if it arrives, so that otherwise it is tried again."""
        message = compose_message(self._board, changes, job_contexts(self._backend, self._config, changes))
        if self._dry_run:
            self._messages[route_name] = message
            return
        if route_name not in self._routes:
            names = ", ".join(dict.fromkeys(line.job for line in message.lines))
            self._problems.append(f"there is nowhere to send alerts about {names}; add a route to [alerts]")
            return
        failure = deliver(self._routes[route_name], message, self._config.path or "")
        delivery = Delivery("", self._board.at, route_name, failure or "delivered", delivered=failure is None)
        if failure:
            self._problems.append(f"{route_name} alerts were not delivered, and will be tried again: {failure}")
            self._save([delivery])
            return
        self._messages[route_name] = message
        self._save([*map(self._note_for, changes), delivery])

    def _save_quiet_changes(self, changes: Sequence[IncidentChange]) -> None:
        """Remember the changes that are no news, the time of this round, and whose jobs these are."""
        if self._dry_run:
            return
        notified = Notified(_host_key(self._config), self._board.at)
        self._save([*map(self._note_for, changes), notified, *self._owner_notes()])

    def _note_for(self, change: IncidentChange) -> Note:
        """Return the note that remembers a change."""
        now = self._board.at
        if change.flaps:
            flaps = change.flaps.after_sending(now) if change.news else change.flaps
            return FlapCount(change.summary.job.name, now, flaps)
        sent_at = change.incident.sent_at if change.incident else 0
        return AlertSent(_note_key(self._config, change.summary), sent_at, change.kind.value, change.incident)

    def _owner_notes(self) -> Iterator[Note]:
        """Yield the notes that record this config as the owner of its jobs' names.

        They keep a job of the same name in another config from sharing these jobs' alerts.
        """
        earlier: dict[str, list[Note]] = defaultdict(list)
        with suppress(RunrollError):  # loading the earlier alerts has reported it
            for note in StateReader(self._config.state_dir).notes(None, Owner):
                earlier[note.job].append(note)
        for summary in self._board.jobs:
            job = self._jobs.get(summary.job.name)  # none for another host's
            if job is None or not summary.was_judged or job.state_dir != self._config.state_dir:
                continue
            claim = owner_note(self._config, job, earlier[job.name], self._board.at)
            if claim:
                yield claim

    def _save(self, notes: Sequence[Note]) -> None:
        """Store notes in the state database. If that fails, report it as a problem and do not raise."""
        try:
            save_viewer_notes(self._config, notes)
        except RunrollError as error:
            self._problems.append(f"can't note what was sent, so it will be sent again: {error}")


def _lock_out_other_calls(config: Config, stack: ExitStack) -> None:
    """Wait for any other `notify` to finish, and keep others waiting until the stack is closed.

    The folder of locks is itself the lock: root may be sharing it with a job's user, and must add nothing to it.
    """
    locks_folder = os.path.join(config.state_dir, "locks")
    if not os.path.isdir(locks_folder):
        with suppress(RunrollError):
            save_viewer_notes(config, [])  # makes the state folder, as the right user
    with suppress(OSError):  # with no usable state, alerts still go out, and the failure to remember them is reported
        descriptor = os.open(locks_folder, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, descriptor)
        if not try_lock(descriptor, LOCK_TIMEOUT):
            raise LockHeldError(f"another notify has been running for over {LOCK_TIMEOUT:.0f} s")


def _window_start(config: Config) -> float:
    """Return how far back to look: the start of the config's window, or the last `notify` if that is earlier.

    The last `notify` counts for at most a week back.
    """
    now = time.time()
    last_call = now
    with suppress(RunrollError):  # loading the earlier alerts will report it
        notes = StateReader(config.state_dir).notes(_host_key(config), Notified, 1)
        last_call = next((note.at for note in notes), now)
    return min(now - config.window, max(last_call, now - FURTHEST))


def _last_acked_at(backend: Backend, name: str) -> float:
    """Return when a job was last acknowledged or muted, or 0 if it never was."""
    try:
        return backend.last_acked(name)
    except RunrollError:  # the job or its host is then unknown, which is news in itself
        return 0


def _host_key(config: Config) -> str:
    """Return the name under which notes about the host are stored, in place of a job's. It differs by config."""
    return f"{HOST} {config.path or ''}"


def _note_key(config: Config, summary: JobSummary) -> str:
    """Return the name under which a job's alerts are stored.

    That is the job's name, followed by the config's path if a job of another config has the same name, as
    any other host, and any of its jobs, may.
    """
    if summary.job.name == HOST:
        return _host_key(config)
    if summary.clashes or is_about_host(summary) or split_name(summary.job.name)[0]:
        return f"{summary.job.name} {config.path}"
    return summary.job.name
