"""The board: every job's report, refreshed as cheaply as what has changed allows."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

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


class BoardBuilder:
    _listener: "HealthchecksClient | None"

    def __init__(self, config: Config, monitor: MonitorMode = "wait") -> None:
        """One who looks once waits a little for the outside monitor. The console shows its answer when it comes."""
        self.config = config
        self.gatherer = EvidenceCollector(config)
        self._waits, self._looks_once = monitor == "wait", monitor != "background"
        self._listener = None
        if monitor != "ignore" and any(job.monitor_check for job in config.jobs):
            from console.status.monitor import HealthchecksClient

            self._listener = HealthchecksClient(config)
        self._began = time.time()
        self._jobs = {job.name: job for job in config.jobs}
        self._crew = TimeoutPool[JobReport | None](eager=not self._looks_once)
        self._housekeeping = TimeoutPool[list[Problem]]()
        self._state_checked: tuple[float, list[Problem]] = time.monotonic(), []
        self._state_dirs = sorted({config.state_dir, *(job.state_dir for job in config.jobs)})
        self._last: dict[str, tuple[float, JobReport]] = {}
        self._outages: tuple[list[JobReport], tuple[Outage, ...]] = ([], ())

    def refresh(
        self, at: float | None = None, since: float | None = None, progress: Callable[[int, int], None] | None = None
    ) -> HostReport:
        """With `at`, the board as of that time: later records are ignored, but processes are judged now."""
        now = time.time() if at is None else at
        start = now - self.config.window if since is None else since

        doubted: list[str] = []

        def examine(name: str) -> JobReport | None:
            job = self._jobs[name]
            if job.problem:
                return _unjudged(job, job.problem, self._began)
            try:
                examined = self.gatherer.assess(job, start, now, at)
                if examined.in_doubt and name not in doubted:
                    doubted.append(name)
                    return None
                report = examined.judged.report
            except RunrollError as error:
                report = replace(_unjudged(job, str(error), self._began), clashes=isinstance(error, ConfigError))
            except Exception as error:  # whatever one job's files hold, the other jobs are still shown
                report = _unknown(job, "could not be judged", describe_bug(error), now)
            self._last[name] = (now, report)
            return report

        self._listen(at)
        patience = FIRST_PATIENCE if self._looks_once and not self._last else LATER_PATIENCE
        self.gatherer.begin()
        fresh = self._crew.run(list(self._jobs), examine, patience, progress)
        if again := list(doubted):  # all at once, since each `begin` has every shared source looked at again
            self.gatherer.begin()
            fresh |= self._crew.run(again, examine, patience)
        reports = [fresh.get(name) or self._stand_in(job, now) for name, job in self._jobs.items()]
        reports.sort(
            key=lambda report: (not report.attention, RANK[report.state], -report.job.priority, report.job.name)
        )
        if reports != self._outages[0]:
            self._outages = (reports, tuple(find_outages(reports, boot_time(), host_timezone(), start, now)))
        problems = (*self.config.problems, *self._state_problems())
        return HostReport(now, start, hostname(), host_timezone(), tuple(reports), self._outages[1], problems)

    def _state_problems(self) -> list[Problem]:
        """Save what this look should remember, and say what is wrong with the state folders, without a long wait."""
        sightings = self.gatherer.viewer_notes

        def check(_: str) -> list[Problem]:
            if not sightings.is_saved:
                sightings.save()
            return [*filter(None, [sightings.problem]), *space_problems(self._state_dirs)]

        found = self._housekeeping.run([""], check, SAVE_PATIENCE if self._looks_once else LATER_PATIENCE)
        if found:
            self._state_checked = time.monotonic(), found[""]
        checked_at, problems = self._state_checked
        is_overdue = not found and (self._looks_once or time.monotonic() - checked_at > TRUSTED_FOR)
        return [unsaved_notes_problem("state_dir is locked, or not answering")] if is_overdue else problems

    def _listen(self, at: float | None) -> None:
        """The monitor speaks only of the present."""
        self.gatherer.monitor_status = lambda job: None
        if self._listener and at is None:
            self.gatherer.monitor_status = self._listener.status_of
            self._listener.begin()
            if self._waits:
                self._listener.wait()

    def _stand_in(self, job: Job, now: float) -> JobReport:
        then, report = self._last.get(job.name, (now, None))
        if report and (report.attention or now - then < TRUSTED_FOR):
            return replace(report, as_of=report.as_of or then)
        return _unknown(job, *NO_ANSWER[self._crew.delay_of(job.name)], then)


def _unjudged(job: Job, problem: str, at: float) -> JobReport:
    """Return the report of a job whose config, scheduler entry or identity is in doubt."""
    message = problem.partition("\n")[0]
    return _unknown(job, message, as_sentence(problem), at)


def _unknown(job: Job, message: str, evidence: str, at: float) -> JobReport:
    return JobReport(job, State.UNKNOWN, message, True, (Finding(State.UNKNOWN, True, at, message, evidence),))
