"""The doctor: reads the facts about each job from the host, and runs the checks on them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from console.doctor.checks import check_job
from console.doctor.facts import LastDrill, SetupFacts
from console.doctor.hidden_failures import check_hidden_failures
from console.doctor.job_environment import predict_environment
from console.doctor.secret_files import SecretFileFinder, check_secret_file
from console.model.chains import needs_its_store, why_closed_to
from console.model.config import Config
from console.model.job import Job
from console.model.notes import Delivery, DrillOutcome
from console.model.scheduler import Problem, SchedulerEntry
from console.model.states import State
from console.model.verdict import HostReport, JobReport
from console.records.formats import named_format
from console.records.stores import store_for
from console.records.torn import torn_files
from console.schedulers.find import EntryFinder
from console.schedulers.machine import Machine
from console.state.database import StateError
from console.state.reader import StateReader
from console.text.words import as_sentence


def find_setup_problems(
    config: Config, board: HostReport, job: str | None = None, machine: Machine | None = None
) -> tuple[Problem, ...]:
    """Return the faults and then the advice for one job, or for every job and the config as a whole.

    It reads the schedulers afresh, so it is for when someone asks, not for every refresh.
    """
    inspector = _SetupInspector(config, machine or Machine())
    problems = list(board.problems)
    for report in board.jobs:
        if job in (None, report.job.name):
            problems += inspector.job_problems(report, board.at)
    problems += inspector.daemon_problems()
    if job is None:
        problems += inspector.config_problems()
    return _faults_first(problems)


class _SetupInspector:
    """One run of the doctor. It reads each scheduler and state database once for all the jobs."""

    def __init__(self, config: Config, machine: Machine) -> None:
        self._config = config
        self._machine = machine
        self._finder = EntryFinder(machine, ask_manager=True)
        self._secret_files = SecretFileFinder(config, machine)
        self._state_reader = cache(StateReader)
        self._entries_in_use: dict[str, list[SchedulerEntry]] = {}  # by the jobs checked so far, for each scheduler
        installed = self._finder.discover().entries
        self._installed_by_ref = {entry.ref: entry for entry in installed}
        self._wrappers: dict[str, list[SchedulerEntry]] = {}  # by the job that they run
        for entry in installed:
            if entry.enabled and entry.wraps:
                self._wrappers.setdefault(entry.wraps, []).append(entry)

    def job_problems(self, report: JobReport, now: float) -> Iterator[Problem]:
        """Yield the problems of one job."""
        job = report.job
        yield from _check_readable(report)
        if job.problem:
            return
        yield from _check_stores(job)
        yield from _check_upstream_users(report, self._config)
        try:
            entry = self._current_entry(job)
        except ValueError as error:
            yield Problem("not-loaded", f"its scheduler entry is gone: {error}", job=job.name)
            entry = None
        if entry:
            self._entries_in_use.setdefault(entry.kind, []).append(entry)
        yield from check_job(report, self._collect_facts(report, entry), now)

    def daemon_problems(self) -> Iterator[Problem]:
        """Yield the problems of the schedulers themselves, for those that the jobs checked so far depend on."""
        for name, entries in self._entries_in_use.items():
            yield from self._finder.scheduler(name).check_daemon(entries)

    def config_problems(self) -> Iterator[Problem]:
        """Yield the problems of the config's alerts and secrets, which belong to no job."""
        yield from _check_routes(self._config)
        yield from _check_deliveries(self._config, self._state_reader(self._config.state_dir))
        for file in self._secret_files.of_config():
            yield from check_secret_file(file)

    def _current_entry(self, job: Job) -> SchedulerEntry | None:
        """Return the job's entry as it is now. Raises ValueError if that entry is gone.

        If the job names no entry, return the first enabled entry that calls `runroll run` for it, or else None.
        """
        if job.scheduler:
            ref = job.scheduler.ref
            return self._installed_by_ref.get(ref) or self._finder.resolve(ref, "/")
        wrappers = self._wrappers.get(job.name)
        return wrappers[0] if wrappers else None

    def _collect_facts(self, report: JobReport, entry: SchedulerEntry | None) -> SetupFacts:
        job = report.job
        environment = predict_environment(job, entry, self._machine, is_wrapped=report.wrapped)
        scheduler_problems = self._finder.scheduler(entry.kind).check_job(job, entry) if entry else ()
        return SetupFacts(
            entry=entry,
            wrappers=tuple(self._wrappers.get(job.name, ())),
            environment=environment,
            secret_files=tuple(self._secret_files.of_job(job, entry, environment)),
            drill=_last_drill(self._state_reader(job.state_dir), job),
            scheduler_problems=tuple(scheduler_problems),
            command_problems=tuple(check_hidden_failures(job, entry, self._machine)),
        )


def _check_readable(report: JobReport) -> Iterator[Problem]:
    """Report what keeps the job from being judged: its config, or a file that can't be read or understood."""
    job = report.job
    if not report.sources and report.state is State.UNKNOWN and job.problem is None:
        yield Problem("source", report.findings[0].evidence, job=job.name)
    if job.problem:
        check = "config" if job.has_mistake else "not-loaded"
        yield Problem(check, job.problem, "Correct the config, or the scheduler's entry.", job=job.name)
    for path in torn_files(job):
        message = f"a reset that was killed left {path} half-written"
        yield Problem("source", message, f"runroll reset {job.name}", job=job.name)
    for source in report.sources:
        if source.role == "scheduler":  # often closed to ordinary users; the board says so where it matters
            continue
        for problem in source.problems:
            cause, _, fix = problem.partition("; ")
            if source.path not in cause:
                cause = f"{source.path}: {cause}"
            yield Problem("source", cause, as_sentence(fix), job=job.name)


def _check_stores(job: Job) -> Iterator[Problem]:
    """Report what the stores of a job's sources find amiss in their setup, such as a table with no index."""
    for source in job.sources:
        if not source.is_on_disk and (format := named_format(source)):
            yield from (replace(problem, job=job.name) for problem in store_for(format).check_setup(source))


def _check_upstream_users(report: JobReport, config: Config) -> Iterator[Problem]:
    """Report each job that this one is after, and whose runs its user can't read. An unwrapped job reads none."""
    job = report.job
    if not (report.wrapped or needs_its_store(job)):
        return
    for earlier in config.chained_jobs:
        if earlier.name in job.after and (why := why_closed_to(job, earlier)):
            fix = f"Give {job.name} and {earlier.name} the same `user`, or take {earlier.name} out of `after`."
            yield Problem("after", f"it will always be blocked: {why}", fix, job=job.name)


def _last_drill(reader: StateReader, job: Job) -> LastDrill | None:
    """Return the outcome of the job's latest drill, or None if it had no drill or the database can't be read."""
    try:
        return next((LastDrill(note.at, note.passed) for note in reader.notes(job.name, DrillOutcome, 1)), None)
    except StateError:  # the board already says that the database can't be read
        return None


def _check_routes(config: Config) -> Iterator[Problem]:
    """Advise if the alerts for silence and for failure share a route, or if only one kind has a route."""
    fix = "Give [alerts] a silence route and a failure route that differ."
    if config.silence and config.silence == config.failure:
        message = "silence and failure go to one route, where a job that never ran is buried under those that failed"
        yield Problem("alert-routes", message, fix, "advice")
    elif bool(config.silence) != bool(config.failure):
        missing = "failure" if config.silence else "silence"
        yield Problem("alert-routes", f"[alerts] has no {missing} route of its own", fix, "advice")


def _check_deliveries(config: Config, reader: StateReader) -> Iterator[Problem]:
    """Report each configured route whose last alert was not delivered."""
    with suppress(StateError):  # the board already says that the database can't be read
        for note in reader.notes("", Delivery):
            if not note.delivered and note.route in config.all_routes:
                message = f"the last {note.route} alert was not delivered: {note.message}"
                job, _, kind = note.route.rpartition(".")
                place = f"jobs.{job}.alerts.{kind}" if job else f"alerts.{kind}"
                yield Problem("alert-delivery", message, f"Mend {place}, then run: runroll notify")


def _faults_first(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Drop repeats, and put faults before advice. Within each, the host's come first and then each job's."""
    return tuple(sorted(dict.fromkeys(problems), key=lambda problem: (problem.severity != "fault", problem.job or "")))
