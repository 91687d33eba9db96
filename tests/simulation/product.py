"""The only module of the simulation that imports runroll, or patches it.

The patches give it a fake clock and process table, and catch what it would send. Every decision stays its own.
They are never undone, so the simulation has an interpreter to itself.
"""

import gc
import os
import pkgutil
import select
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from math import inf
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

from msgspec.structs import replace

import console
from console.actions import series
from console.actions.protocol import ActionResult
from console.actions.rerun import detach
from console.alerts import incidents, routes
from console.alerts import notify as alerts
from console.backend import actions as desk
from console.cli import catchup as catchup_command
from console.cli import progress, session
from console.config import load
from console.host import delegate, descendants, http, lock_status, processes, startup, system
from console.host import pool as crew
from console.logs import run_logs as output
from console.model.board import Board
from console.model.errors import RunrollError
from console.model.evidence import LiveProcess, LockStatus
from console.model.plan import Request
from console.model.records import Phase  # noqa: F401  (for the moves)
from console.runner import attempt, child, pings
from console.state import schema, writer
from console.status import board as watcher
from console.status.deadline import ReadDeadline
from console.views.board import is_all_well
from console.wrapper import catchup
from console.wrapper import run as wrapper
from tests.simulation.machine import Killed

UNUSED_PACKAGES = ("console.tui", "console.demo", "console.__main__")

world = None  # the history that is being played


# What the simulation asks of runroll. Each is called from a fake process.


class Row(NamedTuple):
    """One job on the board."""

    state: str
    reason: str
    needs_attention: bool
    is_all_well: bool  # what the headline would say if this were the only job
    run_ids: set[str]


class Offer(NamedTuple):
    """A plan, as an operator sees it."""

    verdict: str
    slot: float | None
    doubts: list[str]
    is_applied: bool
    result: str
    plan: object


Refusal = RunrollError
HOST = incidents.HOST  # what `notify` names in place of a job, for the host's own problems


def use(new_world):
    global world
    _install()
    _load.cache_clear()
    world = new_world


def run(job, *, if_overdue=False):
    config = _config(job)
    try:
        return wrapper.Wrapper(config, config.job(job), {}, catching_up=if_overdue).run()
    except RunrollError as error:
        world.say(f"runroll: {error}")
        return error.exit_code


def open_board():
    """Return a function that refreshes one board, and returns its rows by job."""
    board_watcher = watcher.BoardBuilder(_config())

    def refresh():
        board = board_watcher.refresh()
        assert bool(board.problems) == world.has_typo, board.problems
        for report in board.jobs:
            assert not [each.evidence for each in report.findings if each.message == "could not be judged"]
        return {report.job.name: _row(board, report) for report in board.jobs}

    return refresh


def plan(action, job, **options):
    return _offer(desk.plan(_config(job), Request(action, job, **options)))


def perform(offer, *, force):
    return _offer(desk.perform(_config(offer.plan.request.job), offer.plan, force=force, reason="simulated"))


def notify():
    """Return each line that was sent, with the name of its job."""
    sent = alerts.notify(_config())
    assert not sent.problems, sent.problems
    return [line for message in sent.messages.values() for line in message.lines]


def catch_up():
    quiet = session.Session(str(world.config_path))
    quiet.echo = lambda *_: None
    try:
        catchup_command.catchup.callback.__wrapped__(quiet, False, 0, 120, False)
    except SystemExit as end:
        return end.code
    except RunrollError as error:
        world.say(f"runroll: {error}")
        return error.exit_code


def store_path(state_dir):
    return state_dir / "runroll.db"


def files_beside_the_store(state_dir):
    return [*state_dir.glob("logs/*/*"), *state_dir.glob("locks/*.started"), *state_dir.glob("locks/*.notes")]


def _row(board, report):
    alone = Board(board.at, board.since, board.host, board.timezone, (report,))
    return Row(report.state.value, report.reason, report.attention, is_all_well(alone), {run.id for run in report.runs})


def _offer(made):
    doubts = [guard.message for guard in made.guards if guard.result != "pass"]
    return Offer(made.status.value, made.slot, doubts, made.applied, made.result, made)


def _config(only=None):
    return _load(world.config_text, only)


@cache
def _load(text, only):
    """Load the config once for each of its texts."""
    return load.load_config(str(world.config_path), only=only)


# The clock.


def _time():
    world.machine.now += 0.001  # so that no two readings are the same
    return world.machine.wall


def _monotonic():
    world.machine.now += 0.00001
    return world.machine.now


def _sleep(seconds):
    """Poll less often the longer a wait has lasted, and at once when a process exits."""
    machine = world.machine
    process = machine.current
    process.polling_since = process.polling_since or machine.now
    machine.sleep(max(seconds, (machine.now - process.polling_since) / 4), or_an_exit=True)


def _with_fake_ctime(stat):
    """Give each file its mtime as its ctime, since only an mtime can be set."""

    def fake(*arguments, **options):
        info = stat(*arguments, **options)
        times = {"st_mtime": info.st_mtime, "st_mtime_ns": info.st_mtime_ns}
        return os.stat_result(info, times | {"st_ctime": info.st_mtime, "st_ctime_ns": info.st_mtime_ns})

    return fake


# The process table.


def _look(pid):
    process = world.machine.processes.get(pid)
    return process and LiveProcess(pid, process.session, process.ticks, round(_boot_time() + process.ticks / 100))


def _boot_time():
    return world.machine.booted_at + world.machine.clock_error


def _everyone():
    return world.machine.processes.values()


def _lineage():
    process, pids = world.machine.current, set()
    while process:
        pids.add(process.pid)
        process = process.parent
    return pids


def _variable_of(pid, name):
    process = world.machine.processes.get(pid)
    return process and process.environment.get(name)


def _inspect_flock(path, info):
    holders = [_look(process.pid) for process in world.flock_holders(path)]
    return lock_status._held_status(path, holders, info) if holders else LockStatus(False, f"nothing holds {path}")


def _kill(pid, number):
    machine = world.machine
    machine.current.polling_since = None
    if pid not in machine.processes:
        raise ProcessLookupError
    machine.signal(machine.processes[pid], number)


def _adopt_orphans():
    world.machine.current.adopts_orphans = True


def _forbidden(*arguments, **_):
    raise AssertionError(f"runroll reached for a real process: {arguments}")


# Starting processes.


@contextmanager
def _catching_signals():
    process = world.machine.current
    process.caught_signals = []
    try:
        yield child.CaughtSignals(process.caught_signals, -1)
    finally:
        process.caught_signals = None


class _Child(child.ChildProcess):
    """Starts a fake process. Waiting for it and ending it are still runroll's own."""

    def __init__(self, argv, folder, environment, stdin, output):
        machine = world.machine
        self._process = machine.spawn(list(argv), parent=machine.current, environment=dict(environment))
        self.pid = self._process.pid

    def release(self):
        _before_a_write()
        world.start_script(self._process)
        return ""

    def cancel(self):
        world.machine.kill(self._process)

    def wait(self, signals, deadline, *others):
        world.machine.current.awaits = self._process, deadline or inf
        return super().wait(signals, deadline, *others)

    def _collect(self):
        code = world.keys.code_given_by(self._process)
        if code is None:
            return None
        return -code if code < 0 else code << 8


def _select(*_):
    machine = world.machine
    machine.current.polling_since = None
    awaited, deadline = machine.current.awaits
    if awaited.is_alive:
        machine.sleep(deadline - machine.now, or_an_exit=True)
    return [], [], []


def _open(path, *arguments, **options):
    """Note which descriptor is a job's lock, for a rerun to inherit."""
    descriptor = os.open(path, *arguments, **options)
    if "/locks/" in str(path) and path.endswith(".lock"):
        world.machine.current.job_lock = descriptor
    return descriptor


def _detach(work, record, context, forced_steps):
    machine = world.machine
    lock = open(os.dup(machine.current.job_lock))  # noqa: SIM115 - the new process closes it
    context.release_action_lock()

    def rerun():
        with lock:
            return attempt.Attempt(
                work, replace(record, wrapper=processes.identify_process(runner.pid)), forced_steps=forced_steps
            ).execute()

    runner = world.start_rerun(rerun)
    return ""


class _Driver(series.SeriesDriver):
    """Tells the truth which of its reruns a person has forced."""

    def _rerun_request(self, item):
        request, process = super()._rerun_request(item), world.machine.current
        process.is_forced, process.request = request.force, {"action": "rerun", "slot": item.slot}
        if request.force:
            world.truth.note_force(item.job)
        return request


def _start_series(items, request, context):
    argv = ["runroll", request.action, request.job, "(detached)"]
    driver = world.start_command(argv, lambda: _Driver(items, request, context).run(), request.job)
    if not world.is_healthy and world.dice.random() < 0.2:
        driver.writes_left = world.dice.randrange(6 * len(items) + 3)
    return ActionResult("Started.", began_series=True)


def _start_overdue(config, owed, stagger, done):
    for each in owed:
        process = world.start_wrapper(each.job.name, if_overdue=True)
        while process.is_alive:
            world.machine.sleep(inf, or_an_exit=True)
        done(each.job, process.exit_code)


def _call_directly(user, returns, function, *arguments, must_finish=False, root_commands=()):
    return function(*arguments)


def _work_in_turn(self, names, task, *_):
    return {name: task(name) for name in names}


# The store, and what is sent.


def _before_a_write():
    """Kill the current process here, if this is the write that it was doomed to die at."""
    process = world.machine.current
    if not process.is_alive:  # a `finally` clause, which a real kill would not have run
        raise Killed
    process.polling_since = None
    process.writes_left -= 1
    if process.writes_left < 0:
        world.say(f"`{' '.join(process.argv)}` is killed between two writes")
        world.machine.kill(process)


def _killable(connection):
    def connect(store):
        _before_a_write()
        return connection(store)

    return connect


def _copying_the_first(create):
    """Make only the first store by its migrations, which take as long as a whole history."""
    made = []

    def copy(path):
        if made:
            Path(path).write_bytes(made[0])
        else:
            create(path)
            made.append(Path(path).read_bytes())

    return copy


def _request(method, url, *_, **__):
    is_success = url.partition("?")[0].endswith("/0")
    world.calm.check_ping(world.machine.current, is_success, world.is_monitor_reachable)
    if not world.is_monitor_reachable:
        return SimpleNamespace(status=404, body=b"", is_temporary_failure=False)
    return SimpleNamespace(status=200, body=b"OK")


def _module_like(module, **changes):
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module) | changes)
    return copy


def _replacements():
    """Return each real thing with its fake."""
    fake_time = _module_like(
        time, time=_time, time_ns=lambda: int(_time() * 1e9), monotonic=_monotonic, sleep=_sleep,
        clock_gettime_ns=lambda _: 0,  # the kernel's stamp for files: no write is ever still under way
    )  # fmt: skip
    fake_os = _module_like(
        os, kill=_kill, killpg=_forbidden, fork=_forbidden, getpid=lambda: world.machine.current.pid, open=_open,
        stat=_with_fake_ctime(os.stat), lstat=_with_fake_ctime(os.lstat), fstat=_with_fake_ctime(os.fstat),
        urandom=lambda size: world.ids.randbytes(size), isatty=lambda _: False, fsync=lambda _: None, wait=lambda: None,
        path=_module_like(os.path, realpath=os.path.abspath),  # there are no links here, and looking for them is slow
    )  # fmt: skip
    return [
        (time, fake_time),
        (os, fake_os),
        (select, _module_like(select, select=_select)),
        (subprocess, _module_like(subprocess, run=_forbidden, Popen=_forbidden)),
        (system.boot_time, _boot_time),
        (system.host_timezone, lambda: "UTC"),
        (processes.pid_space, lambda: f"boot-{world.machine.boots}/1"),
        (processes.live_process, _look),
        (processes.all_pids, lambda: list(world.machine.processes)),
        (processes.group_members, lambda group: [_look(each.pid) for each in _everyone() if each.session == group]),
        (processes.parent_pids, lambda: {each.pid: each.parent.pid if each.parent else 1 for each in _everyone()}),
        (processes.command_lines, lambda: {each.pid: each.argv for each in _everyone() if not each.is_runroll}),
        (processes.self_and_ancestors, _lineage),
        (processes.can_see_all_processes, lambda: True),
        (processes.environment_variable_of, _variable_of),
        (processes.cwd_of, lambda pid: str(world.folder)),
        (descendants.has_children, lambda: any(each.parent is world.machine.current for each in _everyone())),
        (descendants.adopt_orphans, _adopt_orphans),
        (lock_status._inspect_flock_in_proc, _inspect_flock),
        (child.ChildProcess, _Child),
        (child.catching_signals, _catching_signals),
        (detach.start_detached, _detach),
        (series.start_series, _start_series),
        (catchup.catch_up, _start_overdue),
        (delegate.call_as_user, _call_directly),
        (startup.reset_inherited_state, lambda: None),
        (progress.show_progress, lambda _: nullcontext()),
        (schema.create, _copying_the_first(schema.create)),
        (output.print_notice, lambda text: None),
        (routes.deliver, lambda *_: None),
        (http.request, _request),
    ]


@cache
def _install():
    """Put each fake in the place of the real thing, in every module that has imported it."""
    for module in pkgutil.walk_packages(console.__path__, "console."):
        if not module.name.startswith(UNUSED_PACKAGES):
            import_module(module.name)
    fakes = {id(real): fake for real, fake in _replacements()}
    for module in [module for name, module in sys.modules.items() if name.startswith("console.")]:
        vars(module).update({name: fakes[id(value)] for name, value in vars(module).items() if id(value) in fakes})
    crew.TimeoutPool.run = _work_in_turn
    ReadDeadline.call = lambda self, name, read: read()
    pings.Pinger.start = lambda self: None  # it would start a thread
    writer.StateWriter._transaction = _killable(writer.StateWriter._transaction)
    gc.freeze()
    gc.set_threshold(50_000)
