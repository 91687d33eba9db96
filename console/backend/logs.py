"""The logs of a job on this host."""

from console.logs.locate import RunOutput, locate_run, read_excerpt
from console.logs.log import Log, Progress
from console.logs.sources import JOURNAL_LINES, LogSource, list_sources, open_source, why_no_logs, wrapper_log
from console.model.records import Run
from console.model.verdict import JobReport


class LocalJobLogs:
    """Implements `JobLogs` with files and the journal. It keeps the `Job`, so that no screen has to."""

    def __init__(self, report: JobReport) -> None:
        self._report = report
        self._job = report.job

    def sources(self, runs: int | None = None) -> list[LogSource]:
        """List the job's logs, the best to read first."""
        return list_sources(self._job, runs)

    def source_of_run(self, run_id: str) -> LogSource | None:
        """Return the log file that `runroll run` wrote for a run, or None if there is no such file."""
        return wrapper_log(self._job, run_id)

    def why_none(self) -> str:
        """Explain why the job has no logs."""
        return why_no_logs(self._job)

    def open(
        self,
        source: LogSource,
        progress: Progress | None = None,
        *,
        measured: bool = True,
        live: bool = False,
        lines: int | None = None,
    ) -> Log:
        """Open one of the job's logs."""
        if lines is None:
            lines = JOURNAL_LINES
        return open_source(self._job, source, progress, measured=measured, live=live, lines=lines)

    def locate(self, run: Run | None, progress: Progress | None = None, *, live: bool = False) -> RunOutput | None:
        """Open the log that holds a run's lines, or else the job's best log. Return None if the job has no logs."""
        return locate_run(self._report, run, progress, live=live)

    def excerpt(self, run: Run | None, limit: int) -> tuple[str, ...]:
        """Return the lines that best explain how a run ended."""
        return read_excerpt(self._report, run, limit)
