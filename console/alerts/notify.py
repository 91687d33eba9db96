"""One round of alerts: look at the board, send what is news, and remember what was delivered."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import NamedTuple

from console.alerts.flaps import Flaps, count_flaps, is_due, once_told
from console.alerts.incidents import HOST, Incident, IncidentChange, changes, host_report
from console.alerts.message import Message, compose_message
from console.alerts.notes import AlertSent, FlapCount, Notified
from console.alerts.routes import deliver
from console.backend.local import LocalBackend
from console.config.ownership import owner_note
from console.host.locks import LockHeldError, try_lock
from console.model.board import Board, JobSummary
from console.model.config import Config, Route
from console.model.errors import ConfigError, RunrollError, UsageError
from console.model.job import Job
from console.model.notes import Ack, Delivery, Mute, Note, Owner
from console.model.states import State
from console.state.reader import StateReader
from console.status.recap import FURTHEST
from console.status.viewer_notes import save_viewer_notes

SILENCES = (State.MISSED, State.SILENT, State.STALE)
PATIENCE = 90.0  # for another `notify`, which may be waiting on two routes


class NotifyResult(NamedTuple):
    messages: dict[str, Message]  # by route: those delivered or, in a dry run, those that would be
    problems: list[str]


def notify(config: Config, *, dry_run: bool = False) -> NotifyResult:
    routes = {name: route for name, route in (("silence", config.silence), ("failure", config.failure)) if route}
    if not routes and config.mistakes:
        raise ConfigError(*config.mistakes)
    if not routes and not dry_run:
        raise UsageError('there is nowhere to send alerts; add [alerts] with, say, failure = { command = "mail ops" }')
    result = NotifyResult({}, [])
    backend = LocalBackend(config)
    with ExitStack() as stack:
        if not dry_run:
            _take_turn(config, stack)
        board = backend.board(since=_since(config))
        by_route: dict[str | None, list[IncidentChange]] = defaultdict(list)
        for change in _changes(config, board, result.problems):
            by_route[_route_for(change.kind, routes) if change.news else None].append(change)
        by_route.setdefault(None, [])
        for name, batch in by_route.items():
            notes = [_note(config, change, board.at) for change in batch]
            if name is None:
                notes.append(Notified(_host_key(config), board.at))
                notes += _claims(config, board)
            if name is not None:
                message = compose_message(board, batch)
                failure = None if dry_run else deliver(routes[name], message, config.path or "")
                outcome = Delivery("", board.at, name, failure or "delivered", failure is None)
                notes = [outcome] if failure else [*notes, outcome]
                if failure:
                    result.problems.append(f"{name} alerts were not delivered, and will be tried again: {failure}")
                else:
                    result.messages[name] = message
            if not dry_run:
                _remember(config, notes, result.problems)
    return result._replace(problems=list(dict.fromkeys(result.problems)))


def _since(config: Config) -> float:
    """Return the start of the window or, if the last call was longer ago, up to a week back."""
    now = last = time.time()
    with suppress(RunrollError):  # reading what was sent will report it
        last = next((note.at for note in StateReader(config.state_dir).notes(_host_key(config), Notified, 1)), now)
    return min(now - config.window, max(last, now - FURTHEST))


def _take_turn(config: Config, stack: ExitStack) -> None:
    """The folder of locks is itself the lock: root may be sharing it with a job's user, and must add nothing to it."""
    locks = os.path.join(config.state_dir, "locks")
    if not os.path.isdir(locks):
        with suppress(RunrollError):
            save_viewer_notes(config, [])  # makes the state folder, as the right user
    with suppress(OSError):  # with no usable state, alerts still go out, and the failure to remember them is reported
        descriptor = os.open(locks, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, descriptor)
        if not try_lock(descriptor, PATIENCE):
            raise LockHeldError(f"another notify has been running for over {PATIENCE:.0f} s")


def _route_for(kind: State, routes: dict[str, Route]) -> str:
    """With only one route, everything goes there: an alert in the wrong place is better than none."""
    name = "silence" if kind in SILENCES else "failure"
    return name if name in routes else next(iter(routes), name)


def _changes(config: Config, board: Board, problems: list[str]) -> Iterator[IncidentChange]:
    incidents: dict[str, dict[State, Incident]] = defaultdict(dict)
    flaps: dict[str, Flaps] = defaultdict(Flaps)
    try:
        store = StateReader(config.state_dir)
        flaps |= {note.job: note.flaps for note in store.notes(None, FlapCount)}
        for note in store.notes(None, AlertSent):
            if note.incident:
                incidents[note.job][State(note.kind)] = note.incident
    except RunrollError as error:
        problems.append(f"can't tell what was sent before, so it is sent again: {error}")
    yield from changes(host_report(board), incidents[_host_key(config)], 0, board.at)
    jobs = {job.name: job for job in config.jobs}
    for report in board.jobs:
        told, acked_at = incidents[_key(config, report)], cache(partial(_acked_at, jobs[report.job.name], board.at))
        yield from changes(report, told, acked_at() if told else 0, board.at)
        counted = count_flaps(flaps[report.job.name], report, acked_at, board.at)
        kind = State.FAILED if counted.failures else State.MISSED
        if is_due(counted, board.at):
            yield IncidentChange(report, kind, None, "flapped", flaps=counted)
        elif counted != flaps[report.job.name]:
            yield IncidentChange(report, kind, None, flaps=counted)


def _acked_at(job: Job, now: float) -> float:
    with suppress(RunrollError):  # the job is then unknown, which is news in itself
        store = StateReader(job.state_dir)
        notes = [*store.notes(job.name, Ack, 1), *store.notes(job.name, Mute, 1)]
        return max((note.at for note in notes if note.at <= now), default=0)
    return 0


def _host_key(config: Config) -> str:
    """Return what stands for a job's name in the notes about the host, which differ by config."""
    return f"{HOST} {config.path or ''}"


def _claims(config: Config, board: Board) -> Iterator[Note]:
    """Say whose jobs these are, so that no job of the same name in another config shares their alerts."""
    known: dict[str, list[Note]] = defaultdict(list)
    with suppress(RunrollError):  # reading what was sent will report it
        for note in StateReader(config.state_dir).notes(None, Owner):
            known[note.job].append(note)
    jobs = {job.name: job for job in config.jobs}
    for report in board.jobs:
        job = jobs[report.job.name]
        is_judged = report.was_judged and job.state_dir == config.state_dir
        if is_judged and (claim := owner_note(config, job, known[job.name], board.at)):
            yield claim


def _key(config: Config, report: JobSummary) -> str:
    """Return the name under which a job's alerts are noted. One that clashes with another config's has its own."""
    if report.job.name == HOST:
        return _host_key(config)
    return f"{report.job.name} {config.path}" if report.clashes else report.job.name


def _note(config: Config, change: IncidentChange, now: float) -> Note:
    if change.flaps:
        flaps = once_told(change.flaps, now) if change.news else change.flaps
        return FlapCount(change.report.job.name, now, flaps)
    told = change.incident
    return AlertSent(_key(config, change.report), told.told_at if told else 0, change.kind.value, told)


def _remember(config: Config, notes: Sequence[Note], problems: list[str]) -> None:
    try:
        save_viewer_notes(config, notes)
    except RunrollError as error:
        problems.append(f"can't note what was sent, so it will be sent again: {error}")
