"""Drafting a job's table: choosing its sources and schedule, and judging it as the board would, with nothing saved."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from console.adding.config_file import FIRST_CONFIG, read_text, table_text, with_table
from console.adding.databases import choose_tables, names_a_database
from console.adding.entries import EntryChooser
from console.adding.interview import Interview
from console.adding.paths import Candidate, absolute, find_candidates
from console.adding.rhythm import find_rhythm
from console.adding.roles import RoleFinder
from console.adding.sources import SourceChooser, Sources
from console.config import values
from console.config.jobs import SOURCE_ROLES
from console.config.reader import read_config
from console.config.secrets import hide_secrets
from console.model.config import Config
from console.model.drafts import RUNS_SHOWN, AddRequest, Question
from console.model.errors import ConfigError, UsageError
from console.model.fields import UnplacedField
from console.model.job import Job, Source
from console.model.records import SourceReport, TimeWindow
from console.model.scheduler import SchedulerEntry
from console.model.verdict import JobReport
from console.records.hints import merged_setting, written_settings
from console.records.reader import SourceReader
from console.status.assessment import assess_afresh

RUNS_FOR_RHYTHM = 60
MOST_ROUNDS = 30  # of settling one field, which may bring another to light


class Draft(Struct, frozen=True):
    """A config with a job's table in it, and the verdict on that job."""

    config_text: str
    table: str
    report: JobReport
    questions: tuple[Question, ...]
    schedule_origin: str
    passed_over: tuple[str, ...]
    makes_config: bool
    amends: bool


class Drafter:
    """Drafts one request against the config's file as it is now. Raises UsageError if it can't be met."""

    def __init__(self, path: str, request: AddRequest) -> None:
        self._path, self._request, self._name = path, request, request.name
        self._databases = list(filter(names_a_database, request.paths))
        self._paths = [typed for typed in request.paths if typed not in self._databases]
        self._interview = Interview(request.replies)
        existing = read_text(path)
        self._makes_config = existing is None
        self._text = FIRST_CONFIG if existing is None else existing
        self._config = self._load(self._text)
        self._keys: dict[str, Any] = {}  # of the job's table, other than its sources
        self._sources: Sources = {}
        self._unchanged: Sources = {}  # those that the config has already
        self._schedule_origin = ""
        self._passed_over: list[str] = []
        self._unanswered: set[str] = set()  # ids of questions about fields

    def draft(self) -> Draft:
        """Work out the table, asking about whatever can't be placed."""
        _require(values.job_name, self._name, f"{self._name} can't be a job's name")
        amends = self._name in self._config.names
        if amends:
            self._start_from_config()
        else:
            self._start_from_files()
        for _ in range(MOST_ROUNDS):
            if not self._settle_a_field():
                break
        if not amends:
            self._choose_schedule()
        table = self._table()
        text = with_table(self._text, self._name, table)
        config = self._load(text)
        report = _report_on(config, config.job(self._name))
        shown = table_text(self._name, table) if table else ""
        questions, passed_over = tuple(self._interview.open), tuple(self._passed_over)
        return Draft(text, shown, report, questions, self._schedule_origin, passed_over, self._makes_config, amends)

    def _load(self, text: str, only: str | None = None) -> Config:
        """Read text as the config. Raises ConfigError for any mistake, so that none is ever written."""
        config = read_config(self._path, only=only, text=text)
        if config.mistakes:
            raise ConfigError(*config.mistakes)
        hide_secrets(config)
        return config

    def _job(self) -> Job:
        """Return the job as its table so far would make it."""
        return self._load(with_table(self._text, self._name, self._table()), only=self._name).job(self._name)

    def _table(self) -> dict[str, Any]:
        """Return the keys to write. A source with nothing but its path is that path, and one alone needs no list."""
        table = {key: value for key, value in self._keys.items() if key != "logs"}
        for role, sources in self._sources.items():
            if sources != self._unchanged.get(role):
                table[role] = _one_or_list([each["path"] if list(each) == ["path"] else each for each in sources])
        if self._keys.get("logs"):
            table["logs"] = _one_or_list(self._keys["logs"])
        return table

    def _source_chooser(self, timezone: str) -> SourceChooser:
        roles = RoleFinder(self._name, self._config.names, timezone)
        return SourceChooser(self._name, roles, timezone, self._interview)

    def _start_from_files(self) -> None:
        """Find a new job's scheduler entry, and give each of its files a role."""
        entry, files = self._find_entry(find_candidates(self._paths))
        chooser = self._source_chooser(self._job().timezone)
        chooser.choose(files)
        self._sources, self._passed_over = chooser.sources, chooser.passed_over
        for typed in self._databases:
            for role, sources in choose_tables(typed, self._name, self._interview).items():
                self._sources.setdefault(role, []).extend(sources)
        entry_logs = list(entry.logs) if entry else []
        logs = list(dict.fromkeys([*entry_logs, *chooser.logs]))
        if "scheduler" not in self._keys or logs != entry_logs:
            self._keys["logs"] = logs
        if not (entry or self._sources or self._interview.open):
            raise UsageError(_nothing_found(self._request))

    def _find_entry(self, candidates: list[Candidate]) -> tuple[SchedulerEntry | None, list[Candidate]]:
        """Link the job to its scheduler entry. Return that, and the job's own files with any log that it writes."""
        taken = {job.scheduler.ref for job in self._config.jobs if job.scheduler and not job.discovered}
        entries = EntryChooser(self._name, taken, self._interview)
        scheduler_files = list(filter(entries.is_scheduler_file, candidates))
        files = [candidate for candidate in candidates if candidate not in scheduler_files]
        paths = [*(file.path for file in files), *map(absolute, self._paths)]
        entry = entries.from_files(scheduler_files, paths) if scheduler_files else entries.from_host(paths)
        if entry is None:
            return None, files
        self._keys, self._schedule_origin = entries.keys_for(entry), entry.origin
        return entry, [*files, *_logs_of(entry, files)]

    def _start_from_config(self) -> None:
        """Take the sources of a job that the config has. That is allowed only if one of them is not understood."""
        job = self._config.job(self._name)
        readings = list(_read_sources(job, self._config.names))
        paths = {*map(absolute, self._paths), *self._databases}
        is_understood = not any(report.problems for _, report in readings)
        if is_understood or self._request.schedule or not paths <= {source.path for source, _ in readings}:
            raise UsageError(
                f"{self._path} already has a job called {self._name}; edit its table, or choose another name"
            )
        for source, report in readings:
            self._unchanged.setdefault(source.role, []).append(written_settings(source.written[source.position]))
            settings = dict(self._unchanged[source.role][-1])
            if report.problems and self._is_plain_log(source, job):
                settings |= self._source_chooser(job.timezone).log_as_ledger(source.path) | {"path": settings["path"]}
            self._sources.setdefault(source.role, []).append(settings)

    def _is_plain_log(self, source: Source, job: Job) -> bool:
        """Return whether a ledger is a text log for which the config gives no way of reading."""
        if (
            source.role != "ledger"
            or not source.is_on_disk
            or source.format
            or source.pattern
            or source.phrases is not None
        ):
            return False
        roles = RoleFinder(self._name, self._config.names, job.timezone)
        try:
            return any(use.role == "log" for each in find_candidates([source.path]) for use in roles.uses_of(each))
        except (UsageError, OSError):  # its problem says so
            return False

    def _settle_a_field(self) -> bool:
        """Ask about the fields that can't be placed, until one gets a reply. Return whether one did."""
        for source, report in _read_sources(self._job(), self._config.names):
            if source.role not in self._sources:  # it is from [defaults]
                continue
            for field in report.fields.unplaced:
                question = _question_about(field, source)
                chosen = None if question.id in self._unanswered else self._interview.choice(question)
                self._unanswered.add(question.id)
                if chosen is not None:
                    choice = field.choices[chosen]
                    self._sources[source.role][source.position][choice.key] = merged_setting(
                        source, choice.key, choice.value
                    )
                    return True
        return False

    def _choose_schedule(self) -> None:
        """Take the schedule that was given, else the scheduler's, else the rhythm of the runs. Else ask for one."""
        if self._request.schedule:
            self._set_schedule(self._request.schedule)
            return
        job = self._job()
        if job.schedule or not (job.ledger or job.manifests or job.heartbeat):
            return
        times = _run_times(job, self._config.names)
        if rhythm := find_rhythm(times, job.timezone):
            self._keys |= {"schedule": rhythm.schedule} | ({"grace": rhythm.grace} if rhythm.grace else {})
            self._schedule_origin = f"the rhythm of its last {len(times)} runs"
            return
        text = f"When is {self._name} due? Its records show no rhythm yet, and a schedule lets a miss be seen."
        hint = "Type a schedule like 0 3 * * * or every 15m, if it has one"
        if reply := self._interview.reply(Question("schedule", text, hint=hint)):
            self._set_schedule(reply)

    def _set_schedule(self, typed: str) -> None:
        self._keys["schedule"] = _require(values.schedule, typed.strip("\"'"), f"{typed} is not a schedule")
        self._schedule_origin = ""


def _require(convert: Any, typed: str, complaint: str) -> Any:
    """Convert what was typed as the config would, or raise UsageError."""
    try:
        return convert(typed)
    except ValueError as error:
        raise UsageError(f"{complaint}: {error}") from None


def _one_or_list(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def _logs_of(entry: SchedulerEntry, files: Sequence[Candidate]) -> list[Candidate]:
    """Return the logs that an entry's command writes, if they have any text and are not among these files."""
    known = {file.path for file in files}
    logs = [path for path in entry.logs if path not in known and os.path.isfile(path) and os.access(path, os.R_OK)]
    return find_candidates([path for path in logs if os.path.getsize(path)])


def _nothing_found(request: AddRequest) -> str:
    if request.paths:
        return f"no ledger, manifest, queue, heartbeat, log or schedule was found in {', '.join(request.paths)}"
    return f"no job on this host is called {request.name}; name its log, its other files or their folder"


def _read_sources(job: Job, names: Sequence[str]) -> Iterator[tuple[Source, SourceReport]]:
    """Read each of a job's sources, and yield it with the report on it."""
    reader, window = SourceReader([job.name, *names]), TimeWindow(time.time() - 86400)
    for source in (source for role in SOURCE_ROLES for source in getattr(job, role)):
        if source.role == "queue":
            yield source, reader.entries(source, job.name).report
        elif source.role == "heartbeat":
            yield source, reader.beats(source, job.name, window).report
        else:
            yield source, reader.runs(source, job.name, window).report


def _run_times(job: Job, names: Sequence[str]) -> list[float]:
    """Return when the job's latest runs were due or began, by whichever of its sources has most."""
    reader, window = SourceReader([job.name, *names]), TimeWindow(time.time(), keep=RUNS_FOR_RHYTHM)
    readings = (reader.runs(source, job.name, window).items for source in (*job.ledger, *job.manifests))
    times = [[run.slot or run.time for run in runs] for runs in readings]
    times += [[beat.at for beat in reader.beats(source, job.name, window).items] for source in job.heartbeat]
    return max(times, key=len, default=[])[-RUNS_FOR_RHYTHM:]


def _report_on(config: Config, job: Job) -> JobReport:
    """Judge a job as the board would, but give its last few runs even if they are older than the board's window."""
    report = assess_afresh(config, job).judgement.report
    times = _run_times(job, config.names)[-RUNS_SHOWN:]
    if len(report.runs) >= len(times):
        return report
    return replace(report, runs=assess_afresh(config, job, since=times[0] - 1).judgement.report.runs)


def _question_about(field: UnplacedField, source: Source) -> Question:
    """Return the question that settles a field. With no reply it stays unplaced, and the job `unknown`."""
    examples = ", ".join(f'"{example}"' for example in field.examples)
    place = os.path.basename(source.path) if source.is_on_disk else source.path
    text = f"In {place}, what is meant by {field.name}: {examples}?"
    if field.looks_like == "records":
        text = f"Which part of {place} is this job's {source.role}?"
    elif not field.examples:
        text = f"In {place}, which field is the {field.name}?"
    return Question(
        f"field:{source.role}:{source.path}:{field.name}:{examples}",
        text,
        tuple(choice.meaning for choice in field.choices),
        "Type its number; with none, the job stays unknown",
    )
