"""The doctor: gathers the facts about each job, and has the rules examine them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from console.doctor.checks import check_routes, examine, in_order
from console.doctor.environment import check_exposure
from console.doctor.facts import LastDrill, SetupFacts
from console.doctor.job_environment import surroundings
from console.doctor.secret_files import Exposures
from console.model.config import Config
from console.model.job import Job
from console.model.notes import Delivery, DrillOutcome
from console.model.scheduler import Problem, SchedulerEntry
from console.model.states import State
from console.model.verdict import HostReport, JobReport
from console.records.torn import torn_files
from console.schedulers.cron.daemon import cron_daemon
from console.schedulers.find import EntryFinder
from console.schedulers.machine import Machine
from console.state.database import StateError
from console.state.reader import StateReader
from console.text.words import as_sentence


def find_setup_problems(
    config: Config, board: HostReport, job: str | None = None, machine: Machine | None = None
) -> tuple[Problem, ...]:
    """Faults first. It reads the schedulers afresh, so it is for when someone asks, not for every refresh."""
    machine = machine or Machine()
    reports = [report for report in board.jobs if job in (None, report.job.name)]
    finder, exposures, store = EntryFinder(machine, ask=True), Exposures(config, machine), cache(StateReader)
    installed = finder.discover()[0]
    current = {entry.ref: entry for entry in installed}
    wrappers: dict[str | None, list[SchedulerEntry]] = {}
    for each in installed:
        wrappers.setdefault(each.wraps if each.enabled else None, []).append(each)

    problems, entries = [*board.problems], []
    for report in reports:
        problems += _unreadable(report)
        if report.job.problem:
            continue
        calling = tuple(wrappers.get(report.job.name, ()))
        try:
            entry = _entry_now(report.job, current, finder) or next(iter(calling), None)
        except ValueError as error:
            problems.append(Problem("not-loaded", f"its scheduler entry is gone: {error}", job=report.job.name))
            entry = None
        given = surroundings(report.job, entry, report.wrapped, machine)
        files = tuple(exposures.of_job(report.job, entry, given))
        facts = SetupFacts(
            entry, calling, given, files, _last_drill(store(report.job.state_dir), report.job), machine.is_mac
        )
        problems += examine(report, facts, board.at)
        entries += [entry] if entry else []
    problems += _check_cron(entries, machine)
    if job is None:
        problems += check_routes(config)
        problems += _undelivered(config, store(config.state_dir))
        problems += (problem for file in exposures.of_config() for problem in check_exposure(file))
    return in_order(problems)


def _unreadable(report: JobReport) -> Iterator[Problem]:
    """Report what keeps the job from being judged: its config, or a file that can't be read or understood."""
    name = report.job.name
    if not report.sources and report.state is State.UNKNOWN and report.job.problem is None:
        yield Problem("source", report.findings[0].evidence, job=name)
    if report.job.problem:
        check = "config" if report.job.has_mistake else "not-loaded"
        yield Problem(check, report.job.problem, "Correct the config, or the scheduler's entry.", job=name)
    for path in torn_files(report.job):
        yield Problem("source", f"a reset that was killed left {path} half-written", f"runroll reset {name}", job=name)
    for source in report.sources:
        if source.role != "scheduler":  # often closed to ordinary users; the board says so where it matters
            for problem in source.problems:
                cause, _, fix = problem.partition("; ")
                where = "" if source.path in cause else f"{source.path}: "
                yield Problem("source", where + cause, as_sentence(fix), job=name)


def _entry_now(job: Job, current: dict[str, SchedulerEntry], finder: EntryFinder) -> SchedulerEntry | None:
    linked = job.scheduler
    return linked and (current.get(linked.ref) or finder.resolve(linked.ref, "/"))


def _last_drill(store: StateReader, job: Job) -> LastDrill | None:
    try:
        return next((LastDrill(note.at, note.passed) for note in store.notes(job.name, DrillOutcome, 1)), None)
    except StateError:  # the board already says that the store can't be read
        return None


def _undelivered(config: Config, store: StateReader) -> Iterator[Problem]:
    with suppress(StateError):  # the board already says that the store can't be read
        for note in store.notes("", Delivery):
            if not note.delivered and getattr(config, note.route):
                message = f"the last {note.route} alert was not delivered: {note.message}"
                yield Problem("alert-delivery", message, f"Mend alerts.{note.route}, then run: runroll notify")


def _check_cron(entries: Sequence[SchedulerEntry], machine: Machine) -> Iterator[Problem]:
    if any(entry.kind == "cron" and entry.enabled for entry in entries) and cron_daemon(machine).running is False:
        service = "cron" if machine.cron == "debian" else "crond"
        fix = f"systemctl enable --now {service}" if machine.has_systemd else "Install cron if need be, and start it."
        yield Problem("not-loaded", "cron is not running, so no crontab line will fire", fix)
