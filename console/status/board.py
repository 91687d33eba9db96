"""Judging every job of a host, as cheaply as what has changed allows, and without waiting long for any."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from console.host.pool import Delay, TimeoutPool
from console.host.system import boot_time, host_timezone, hostname
from console.model.config import Config
from console.model.errors import ConfigError, RunrollError, describe_bug
from console.model.job import Job
from console.model.scheduler import Problem
from console.model.states import RANK, State
from console.model.verdict import Finding, HostReport, JobReport, Outage
from console.rules.outages import find_outages
from console.state.disk_space import space_problems
from console.status.assessment import EvidenceCollector
from console.status.viewer_notes import unsaved_notes_problem
from console.text.words import as_sentence

if TYPE_CHECKING:
    from console.status.monitor import HealthchecksClient

# What to do about the outside monitor. A command that looks once waits a little for its answer, or ignores it.
# The console, which looks again and again, asks in the background and shows the answer when it comes.
MonitorMode = Literal["wait", "background", "ignore"]

FIRST_PATIENCE = 6.0  # seconds of waiting on sources that do not answer
LATER_PATIENCE = 1.5  # when there will be another look, or there is an earlier report to show meanwhile
SAVE_PATIENCE = 10.0  # root saves to another user's store through a process of its own
TRUSTED_FOR = 30.0  # how long that earlier report stands before the job is unknown

NO_ANSWER = {  # the message and the evidence for a job that was not judged in time
    Delay.BLOCKED: ("its files are not answering", "A read has not returned; look for a dead mount."),
    Delay.SLOW: ("its files are taking too long to read", "Look for a vast source, a slow `pattern` or a slow mount."),
    Delay.STARVED: ("this host is too busy to read its files", "runroll got almost no CPU; look at the host's load."),
}


class _Refresh(Struct, frozen=True):
    """One refresh. A job that answers late still belongs to the refresh that asked."""

    since: float
    now: float
    until: float | None  # set for a board as of a stated time
    doubted: list[str]  # the jobs that seem newly dead, and must be read again before that is believed


class _DatedReport(Struct, frozen=True):
    """A job's latest report, and the time of the refresh that made it."""

    at: float
    report: JobReport


class BoardBuilder:
    """Makes the `HostReport` that a board is summarised from. An unchanged job keeps the same report object."""

    def __init__(self, config: Config, monitor: MonitorMode = "wait") -> None:
        self.config = config
        self._collector = EvidenceCollector(config)
        self._jobs = {job.name: job for job in config.jobs}
        self._created_at = time.time()
        self._looks_once = monitor != "background"
        self._waits_for_monitor = monitor == "wait"
        self._monitor = None if monitor == "ignore" else _connect_monitor(config)

        self._pool = TimeoutPool[JobReport | None](eager=not self._looks_once)
        self._latest: dict[str, _DatedReport] = {}
        self._outages: tuple[Outage, ...] = ()
        self._outages_found_in: list[JobReport] = []

        self._state_pool = TimeoutPool[list[Problem]]()
        self._state_dirs = sorted({config.state_dir, *(job.state_dir for job in config.jobs)})
        self._state_problems: list[Problem] = []
        self._state_checked_at = time.monotonic()

    def refresh(
        self, at: float | None = None, since: float | None = None, progress: Callable[[int, int], None] | None = None
    ) -> HostReport:
        """Judge every job, back to `since`. With `at`, later records are ignored, but processes are judged now."""
        now = time.time() if at is None else at
        if since is None:
            since = now - self.config.window
        self._ask_monitor(at)
        reports = self._judge_all(_Refresh(since, now, until=at, doubted=[]), progress)
        reports.sort(key=_worst_first)
        if self.config.chained_jobs:
            from console.model.causes import under_their_causes, with_blocked_jobs

            reports = under_their_causes(with_blocked_jobs(reports))
        if reports != self._outages_found_in:
            self._outages = tuple(find_outages(reports, boot_time(), host_timezone(), since, now))
            self._outages_found_in = reports
        problems = (*self.config.problems, *self._check_state_in_time())
        return HostReport(now, since, hostname(), host_timezone(), tuple(reports), self._outages, problems)

    def _ask_monitor(self, at: float | None) -> None:
        """Give the collector the outside monitor's answers, unless the board is of another time than now."""
        if self._monitor is None or at is not None:
            self._collector.monitor_status = lambda job: None
            return
        self._collector.monitor_status = self._monitor.status_of
        self._monitor.begin()
        if self._waits_for_monitor:
            self._monitor.wait()

    def _judge_all(self, refresh: _Refresh, progress: Callable[[int, int], None] | None) -> list[JobReport]:
        """Return a report for every job. A job that is not judged in time gets its last report, or an unknown one."""
        is_only_chance = self._looks_once and not self._latest
        patience = FIRST_PATIENCE if is_only_chance else LATER_PATIENCE
        judge = partial(self._judge, refresh)
        self._collector.begin()
        reports = self._pool.run(list(self._jobs), judge, patience, progress)
        doubted = list(refresh.doubted)
        if doubted:  # all at once, since each `begin` has every shared source looked at again
            self._collector.begin()
            reports |= self._pool.run(doubted, judge, patience)
        return [reports.get(name) or self._stand_in(job, refresh.now) for name, job in self._jobs.items()]

    def _judge(self, refresh: _Refresh, name: str) -> JobReport | None:
        """Return the named job's report. An error in judging gives an unknown report.

        If a run seems newly dead, the first call in a refresh adds the name to `refresh.doubted` and returns None, so
        that the job is read again.
        """
        job = self._jobs[name]
        if job.problem:
            return _unjudged_report(job, job.problem, self._created_at)
        try:
            assessment = self._collector.assess(job, refresh.since, refresh.now, refresh.until)
            if assessment.in_doubt and name not in refresh.doubted:
                refresh.doubted.append(name)
                return None
            report = assessment.judgement.report
        except RunrollError as error:
            report = _unjudged_report(job, str(error), self._created_at)
            report = replace(report, clashes=isinstance(error, ConfigError))
        except Exception as error:  # whatever one job's files hold, the other jobs are still shown
            report = _unknown_report(job, "could not be judged", describe_bug(error), refresh.now)
        self._latest[name] = _DatedReport(refresh.now, report)
        return report

    def _stand_in(self, job: Job, now: float) -> JobReport:
        """Return the report to show for a job that was not judged in time: its last report, marked as old.

        Return an unknown report if there is no last report, or if that needed no attention and is `TRUSTED_FOR` seconds
        old.
        """
        latest = self._latest.get(job.name)
        if latest and (latest.report.attention or now - latest.at < TRUSTED_FOR):
            return replace(latest.report, as_of=latest.report.as_of or latest.at)
        message, evidence = NO_ANSWER[self._pool.delay_of(job.name)]
        return _unknown_report(job, message, evidence, latest.at if latest else now)

    def _check_state_in_time(self) -> list[Problem]:
        """Run `_check_state` without a long wait. If it is slow, its last answer stands for a while."""
        patience = SAVE_PATIENCE if self._looks_once else LATER_PATIENCE
        answers = self._state_pool.run(["state"], lambda _: self._check_state(), patience)
        if answers:
            self._state_problems = answers["state"]
            self._state_checked_at = time.monotonic()
        elif self._looks_once or time.monotonic() - self._state_checked_at > TRUSTED_FOR:
            return [unsaved_notes_problem("state_dir is locked, or not answering")]
        return self._state_problems

    def _check_state(self) -> list[Problem]:
        """Save what this look should remember, and return what is wrong with the state folders."""
        notes = self._collector.viewer_notes
        if not notes.is_saved:
            notes.save()
        problems = [notes.problem] if notes.problem else []
        return [*problems, *space_problems(self._state_dirs)]


def _connect_monitor(config: Config) -> "HealthchecksClient | None":
    """Return a client for the outside monitor, if any job is checked by it."""
    if not any(job.monitor_check for job in config.jobs):
        return None
    from console.status.monitor import HealthchecksClient

    return HealthchecksClient(config)


def _worst_first(report: JobReport) -> tuple[bool, int, int, str]:
    """Order jobs by whether they need attention, then by state, priority and name."""
    return not report.attention, RANK[report.state], -report.job.priority, report.job.name


def _unjudged_report(job: Job, problem: str, at: float) -> JobReport:
    """Return the report of a job whose config, scheduler entry or identity is in doubt."""
    first_line = problem.partition("\n")[0]
    return _unknown_report(job, first_line, as_sentence(problem), at)


def _unknown_report(job: Job, message: str, evidence: str, at: float) -> JobReport:
    """Return a report whose one open finding says that the job's state is unknown."""
    finding = Finding(State.UNKNOWN, open=True, at=at, message=message, evidence=evidence)
    return JobReport(job, State.UNKNOWN, message, attention=True, findings=(finding,))
