"""The rules that turn a job's facts into findings.

To add a rule, write a class that fits `Rule` in a module of this folder, and list it in `RULES`.
"""

from collections.abc import Iterable
from typing import ClassVar, Protocol
from zlib import crc32

from console.model.registry import Registry
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.text.words import as_sentence


class Rule(Protocol):
    """One kind of trouble that a job can have."""

    # Whether `run` must know its findings. It resets stuck entries, and prunes no history that an open finding may
    # need. So this is False only for a rule that finds nothing open, or that judges evidence which `run` never reads.
    needed_to_start: ClassVar[bool]

    def findings(self, facts: JobFacts) -> Iterable[Finding]:
        """Return what is wrong, by the facts alone.

        An ack names a finding by its kind and subject, so the subject must stay the same while the trouble does.
        """
        ...


# Findings that are equally bad, and began at the same time, are shown in this order.
RULES = Registry[type[Rule]](
    "rule",
    {
        "unclosed-runs": "console.rules.findings.failed_runs:UnclosedRunsRule",
        "absent-worker": "console.rules.findings.absent_worker:AbsentWorkerRule",
        "surviving-processes": "console.rules.findings.failed_runs:SurvivingProcessesRule",
        "failed-runs": "console.rules.findings.failed_runs:FailedRunsRule",
        "missed-slots": "console.rules.findings.missed_slots:MissedSlotsRule",
        "blocked-slots": "console.rules.findings.blocked_slots:BlockedSlotsRule",
        "duplicate-runs": "console.rules.findings.duplicate_work:DuplicateRunsRule",
        "late-or-skipped-slots": "console.rules.findings.missed_slots:LateOrSkippedSlotsRule",
        "duplicate-entries": "console.rules.findings.duplicate_work:DuplicateEntriesRule",
        "stuck-entries": "console.rules.findings.stuck_entries:StuckEntriesRule",
        "source-problems": "console.rules.findings.unknowns:SourceProblemsRule",
        "unknown-slots": "console.rules.findings.unknowns:UnknownSlotsRule",
        "unrecorded-starts": "console.rules.findings.unknowns:UnrecordedStartsRule",
        "unknown-latest-run": "console.rules.findings.unknowns:UnknownLatestRunRule",
        "silent-heartbeats": "console.rules.findings.silences:SilentHeartbeatsRule",
        "silent-monitor": "console.rules.findings.silences:SilentMonitorRule",
        "undelivered-pings": "console.rules.findings.silences:UndeliveredPingsRule",
        "missing-output": "console.rules.findings.missing_output:MissingOutputRule",
        "suspect-runs": "console.rules.findings.suspects:SuspectRunsRule",
        "suspect-queue": "console.rules.findings.suspects:SuspectQueueRule",
        "unusual-run": "console.rules.findings.suspects:UnusualRunRule",
        "busy-without-run": "console.rules.findings.failed_runs:BusyWithoutRunRule",
        "skip-streak": "console.rules.findings.missed_slots:SkipStreakRule",
        "impossible-schedule": "console.rules.findings.missed_slots:ImpossibleScheduleRule",
    },
)


def rules_needed_to_start() -> list[str]:
    """Return the names of the rules whose findings `run` acts on."""
    return [name for name in RULES if RULES.load(name).needed_to_start]


def unknown_finding(problem: str, *, where: str, at: float, ack_period: object = None) -> Finding:
    """Make an open `unknown` finding.

    `problem` says what is wrong and then, after a semicolon, how to mend it. An ack lasts until `ack_period` changes.
    """
    message = problem.partition("; ")[0]
    evidence = problem if problem.startswith(where) else f"{where}: {problem}"
    return Finding(State.UNKNOWN, True, at, message, as_sentence(evidence), subject=digest(where, problem, ack_period))


def digest(*parts: object) -> str:
    """Return a short subject that changes whenever one of the parts does."""
    return f"{crc32(ascii(parts).encode()):08x}"
