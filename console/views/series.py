"""The progress of a series of reruns, in words."""

from console.model.series import SeriesProgress
from console.text.words import dated_time, short_duration


def describe_progress(progress: SeriesProgress, zone: str, now: float) -> str:
    """Say how far a series has come, like "backfill 3 of 7: Mon 4 Jan 03:00, about 12m left", or how it ended."""
    if progress.is_over:
        return progress.result
    text = f"{progress.action} {min(progress.done + 1, progress.total):,} of {progress.total:,}"
    if progress.current:
        text += f": {progress.current.job}"
    if progress.current and progress.current.slot:
        text += f" for {dated_time(progress.current.slot, zone)}"
    if progress.expected_end and progress.expected_end > now:
        text += f", about {short_duration(progress.expected_end - now)} left"
    return text
