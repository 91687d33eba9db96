"""Reading what the board leaves out of a queue's entries: their fields, and how often a run has crashed on each."""

from collections.abc import Sequence

from console.model.config import Config
from console.model.notes import EntryReset
from console.model.queue import QueueDetails
from console.model.records import Phase
from console.model.states import State
from console.model.verdict import JobReport
from console.records.entry_fields import Fields
from console.records.reader import SourceReader
from console.rules.entry_crashes import count_crashes
from console.state.database import StateError
from console.state.reader import StateReader


def read_queue_details(config: Config, report: JobReport, entry_ids: Sequence[str]) -> QueueDetails:
    """Read the details of these entries of a job that has been judged."""
    job, wanted = report.job, set(entry_ids)
    reader = SourceReader(config.names)
    fields: dict[str, Fields] = {}
    problems: list[str] = []
    for source in job.queue:
        reading = reader.entry_fields(source, job.name, wanted)
        fields.update(reading.items)
        if not reading.report.readable:
            problems += reading.report.problems
    try:
        crashes = _crashes(report, wanted)
    except StateError as error:
        return QueueDetails(fields, problems=(*problems, str(error)))
    return QueueDetails(fields, crashes, tuple(problems))


def _crashes(report: JobReport, entry_ids: set[str]) -> dict[str, int]:
    """Count the crashes on each of these entries. One that is still in processing counts if it is stuck."""
    entries = [entry for entry in report.entries if entry.id in entry_ids]
    is_stuck = any(each.kind is State.STUCK for each in report.findings) and not report.busy
    abandoned = [entry.id for entry in entries if is_stuck and entry.phase is Phase.RUNNING]
    resets = StateReader(report.job.state_dir).notes(report.job.name, EntryReset)
    return count_crashes(entries, report.runs, resets, abandoned)
