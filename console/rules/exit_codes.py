"""Reading the exit codes in a job's own records, and in its scheduler's, as its `exit_codes` key says."""

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import ExitCodes
from console.model.records import Outcome, Reading, Run


def outcome_of_code(code: int, codes: ExitCodes) -> Outcome:
    """Return what an exit code means: ok, skipped, already done, or failed."""
    if code == 0 or code in codes.ok:
        return Outcome.OK
    if code in codes.skipped:
        return Outcome.SKIPPED
    if code in codes.already_done:
        return Outcome.ALREADY_DONE
    return Outcome.FAILED


def describe_code(code: int, outcome: Outcome) -> str:
    """Return words such as "exited 75, which means skipped"."""
    return f"exited {code}, which means {outcome.replace('_', ' ')}"


def with_declared_outcomes(evidence: Evidence) -> Evidence:
    """Return the evidence with each of the job's records, and its scheduler's, judged by the job's `exit_codes`."""
    job, history = evidence.job, evidence.history
    records = tuple(_reinterpreted(reading, job.exit_codes) for reading in evidence.records)
    has_wrappers_codes = job.scheduler is not None and job.scheduler.calls_runroll
    if history and not has_wrappers_codes:
        history = replace(history, reading=_reinterpreted(history.reading, job.exit_codes))
    return replace(evidence, records=records, history=history)


def _reinterpreted(reading: Reading[Run], codes: ExitCodes) -> Reading[Run]:
    return replace(reading, items=tuple(with_declared_outcome(run, codes) for run in reading.items))


def with_declared_outcome(record: Run, codes: ExitCodes) -> Run:
    """Return a record with the outcome that is declared for its exit code, if one is.

    That outranks a status of "failed", which scripts write for any code but 0. A timeout or a crash stays one.
    """
    if not record.exit_code or record.outcome not in (Outcome.FAILED, Outcome.OK):
        return record
    outcome = outcome_of_code(record.exit_code, codes)
    if outcome is Outcome.FAILED:
        return record
    return replace(record, outcome=outcome, reason=record.reason or f"it {describe_code(record.exit_code, outcome)}")
