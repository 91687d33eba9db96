"""Finding the signs of life that did not come: heartbeats, and pings to an outside monitor."""

from collections.abc import Iterator
from itertools import takewhile

from console.model.evidence import MonitorStatus
from console.model.notes import Ping
from console.model.records import SUCCESSES
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import HeartbeatFile, JobFacts, next_beat_due
from console.rules.findings import unknown_finding
from console.rules.memory import beat_subject
from console.rules.slots import coverage
from console.text.words import as_sentence, exact_time, format_duration, short_duration, short_time


class SilentHeartbeatsRule:
    """Finds the heartbeat files that are overdue, report a failure, or can't be judged."""

    needed_to_start = False  # starting a job never reads them

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield at most one silent, failed or unknown finding for each file that can be read."""
        for file in facts.heartbeats.files:
            if file.reading.report.readable:
                yield from _check_file(file, facts)


def _check_file(file: HeartbeatFile, facts: JobFacts) -> Iterator[Finding]:
    """Yield a finding if a heartbeat is dated ahead, has no due time, is overdue, or reports a failure."""
    path = file.reading.report.path
    last = file.beats[-1].at if file.beats else None
    if file.is_ahead:
        problem = f"its heartbeat is dated {exact_time(file.reading.items[-1].at, facts.job.timezone)}"
        yield unknown_finding(problem, where=path, at=facts.earliest_sign(last))
    elif file.due is None and not facts.job.schedule:
        problem = "its heartbeat needs a max_age, or the job a schedule"
        yield unknown_finding(problem, where=path, at=facts.earliest_sign())
    elif file.due is not None and _is_overdue(file.due, facts, max_age=file.max_age):
        yield _silent_file_finding(file, facts, due=file.due, last=last)
    elif file.beats and not file.beats[-1].ok:
        beat = file.beats[-1]
        message, proof = "its heartbeat reports a failure", as_sentence(beat.detail or f"see {path}")
        yield Finding(State.FAILED, True, beat.at, message, proof, subject=beat_subject(path, last))


def _is_overdue(due: float, facts: JobFacts, *, max_age: float | None = None) -> bool:
    """Return whether a beat that was due at `due` should have come by now.

    Without `max_age`, the beat may mark the end of its run, so it also gets the job's allowance and time limit.
    """
    if max_age:
        return facts.now > due
    return facts.now > due + facts.job.allowance + facts.history.limit


def _silent_file_finding(file: HeartbeatFile, facts: JobFacts, *, due: float, last: float | None) -> Finding:
    path = file.reading.report.path
    message = f"no heartbeat for {short_duration(facts.now - last)}" if last else "no heartbeat yet"
    expected = f"at most {format_duration(file.max_age)} apart" if file.max_age else "for each slot"
    proof = f"{path} should beat {expected}; one was due {short_time(due, facts.job.timezone, facts.now)}."
    return Finding(State.SILENT, True, due, message, proof, subject=beat_subject(path, last))


class SilentMonitorRule:
    """Finds a check at the outside monitor that is down, or that would not go down though its job has stopped."""

    needed_to_start = False  # starting a job never asks the monitor

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield at most one silent or unknown finding."""
        evidence, monitor = facts.evidence, facts.evidence.monitor_status
        if monitor is None:
            return
        if monitor.status == "down":
            if not _is_down_for_a_pause(monitor, facts):
                yield _down_finding(monitor, facts.now)
        elif monitor.status in ("up", "grace"):
            yield from _check_last_ping(monitor, facts)
        elif coverage(evidence) is None and not evidence.heartbeats:  # nothing else watches the job
            yield from _check_idle_monitor(monitor, facts)


def _is_down_for_a_pause(monitor: MonitorStatus, facts: JobFacts) -> bool:
    """Return whether a pause accounts for the monitor's hearing nothing: the last run went well, and no ping is due."""
    last_ping, last_run = monitor.last_ping, facts.last_run
    if not (last_ping and last_run and last_run.outcome in SUCCESSES):
        return False
    was_paused_since = any(end > last_ping for _, end in facts.history.paused)
    due = next_beat_due(facts.evidence, facts.history, facts.now, last=last_ping) if was_paused_since else None
    return due is not None and not _is_overdue(due, facts)


def _down_finding(monitor: MonitorStatus, now: float) -> Finding:
    last = monitor.last_ping or now
    return Finding(
        kind=State.SILENT,
        open=True,
        at=last,
        message="the monitor says down",
        evidence=as_sentence(monitor.detail),
        until=last,  # each further failure that it is told of folds into this finding
        subject=f"@{monitor.last_ping}",
    )


def _check_last_ping(monitor: MonitorStatus, facts: JobFacts) -> Iterator[Finding]:
    """Yield a silent finding if a ping is overdue by the job's schedule, though the monitor does not say down."""
    last, now = monitor.last_ping, facts.now
    if not last:
        return
    due = next_beat_due(facts.evidence, facts.history, now, last=last)
    if due and _is_overdue(due, facts):
        when = short_time(due, facts.job.timezone, now)
        proof = f"{as_sentence(monitor.detail)} One was due {when}; correct the check's schedule."
        yield Finding(State.SILENT, True, due, f"no ping for {short_duration(now - last)}", proof, subject=f"@{last}")


def _check_idle_monitor(monitor: MonitorStatus, facts: JobFacts) -> Iterator[Finding]:
    """Yield a finding if the monitor's check is paused, or its first ping is overdue. Neither ever goes down."""
    if monitor.status == "paused":
        problem = "its check is paused; resume it at the monitor"
        began = facts.earliest_sign(monitor.last_ping)
        yield unknown_finding(problem, where=monitor.url, at=began, ack_period=monitor.last_ping)
    elif monitor.status == "new":
        due = next_beat_due(facts.evidence, facts.history, facts.now, last=None)
        if due and _is_overdue(due, facts):
            message = "the monitor has never heard from it"
            yield Finding(State.SILENT, True, due, message, as_sentence(monitor.detail), subject="never")


class UndeliveredPingsRule:
    """Finds a job whose last result did not reach the monitor, whose alarm then can't be relied on."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield one silent finding for all the results that were lost since one was last delivered."""
        if not facts.job.ping_url:
            return
        results = [note for note in facts.evidence.stored.notes_of(Ping) if not note.message.startswith("start")]
        lost = list(takewhile(lambda note: not note.delivered, reversed(results)))
        if not lost:
            return
        last, first = lost[0], lost[-1]
        yield Finding(
            kind=State.SILENT,
            open=True,
            at=first.at,
            message="its last ping was not delivered",
            evidence=as_sentence(last.message),
            until=last.at,
            subject=f"ping@{last.run_id}",
        )
