"""What a job's latest series of reruns is doing now."""

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.notes import SeriesNote
from console.model.records import Process
from console.model.series import SeriesProgress


def unfinished_drivers(evidence: Evidence) -> list[Process]:
    """Return the process of the job's series, if that has not recorded its end."""
    return [note.progress.driver for note in evidence.stored.notes_of(SeriesNote) if not note.progress.is_over]


def series_of(evidence: Evidence) -> SeriesProgress | None:
    """Return the progress of the job's latest series, or None if it has had none. One that was killed is over."""
    notes = evidence.stored.notes_of(SeriesNote)
    if not notes:
        return None
    progress, host = notes[-1].progress, evidence.process_evidence
    driver = host.processes.get(progress.driver.pid)
    is_alive = driver is not None and Process(driver.pid, driver.ticks, host.boot_id) == progress.driver
    if progress.is_over or is_alive:
        return progress
    result = f"The {progress.action} was killed after {progress.done:,} of {progress.total:,}. Call it again to go on."
    return replace(progress, exit_code=1, result=result, expected_end=None)
