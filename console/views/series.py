"""The progress of a series of reruns, in words."""

from console.model.series import SeriesProgress
from console.text.words import dated_time, short_duration


def describe_progress(progress: SeriesProgress, zone: str, now: float) -> str:
    """Say how far a series has come and what it is running now, or how it ended."""
    if progress.is_over:
        return progress.result
    text = brief_progress(progress, now)
    if progress.current:
        text += f": {progress.current.job}"
    if progress.current and progress.current.slot:
        text += f" for {dated_time(progress.current.slot, zone)}"
    return text


def brief_progress(progress: SeriesProgress, now: float) -> str:
    """Say how far a series that is going has come, like "backfill 3 of 7, about 12m left"."""
    text = f"{progress.action} {min(progress.done + 1, progress.total):,} of {progress.total:,}"
    if progress.expected_end and progress.expected_end >= now + 1:
        text += f", about {short_duration(progress.expected_end - now)} left"
    return text
