"""Dividing a log's lines into runs.

With a `start` phrase, a run lasts until the next start. Without one, a run begins after a long pause, or after a short
one with the line that opened the run before. So a script that prints an error, works on, and then prints its usual
last line has made one run, which failed.
"""

import copy
import re
from collections.abc import Iterable
from datetime import datetime, tzinfo

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Phrases
from console.records.text_logs.lines import PAUSE, LogLine

LONG_PAUSE = 3600  # seconds of silence that end a run which is not waiting for its `ok` phrase
LONGEST_PAUSE = 20 * 3600  # and that end any run
AFTER_LONE_ERROR = 600
_WEEKDAY = r"\b(?:mon|tue|wed|thu|fri|sat|sun)\b"


class LoggedRun(Struct):
    """What the lines of one run have shown so far."""

    offset: int
    opening: str  # the shape of its first line
    has_start: bool = False
    opens_with_result: bool = False
    first: float | None = None
    last: float | None = None
    ended: float | None = None  # the time of its last result
    success: str | None = None  # the line that shows it
    failure: str | None = None  # the first line that shows one
    late_failure: str | None = None  # a line with no stamp after its result, which may be from the next run
    last_text: str = ""
    bad_time: str = ""

    def add_result(self, line: LogLine) -> None:
        """Take in a line that shows a success or a failure."""
        self.ended = self.last
        if line.result:
            self.success = line.text
        elif self.failure is None:
            self.failure = line.text


def line_shape(text: str) -> str:
    """Return a line's words without its numbers and weekdays, which stay the same from run to run."""
    return " ".join(re.findall(r"\b[^\W\d_]+\b", re.sub(_WEEKDAY, "", text.lower())))


class RunSplitter:
    """Takes a log's lines in order, and adds each to the last of `runs` or begins another."""

    def __init__(self, phrases: Phrases, zone: tzinfo) -> None:
        self.runs: list[LoggedRun] = []
        self._phrases, self._zone = phrases, zone
        self._clock: float | None = None  # the latest stamp
        self._spare: LogLine | None = None  # a stamp since the last phrase, which may date a start that has none
        self._stamps_lead: bool | None = None  # such a start follows its stamp, and does not come before it

    def copy(self) -> "RunSplitter":
        """Return a splitter that can take more lines without changing this one."""
        other = copy.copy(self)
        other.runs = [*self.runs[:-1], *map(copy.copy, self.runs[-1:])]
        return other

    def carried_on(self) -> "RunSplitter":
        """Return a splitter for the file that follows this one, which begins with the last run."""
        other = self.copy()
        other.runs = [replace(run, offset=0) for run in other.runs[-1:]]
        return other

    def learn_from(self, first_lines: Iterable[LogLine]) -> None:
        """See whether stamps come before or after a start that has none. Only a log's beginning shows that."""
        beginning = RunSplitter(self._phrases, self._zone)
        for line in first_lines:
            beginning.add(line)
        self._stamps_lead = beginning._stamps_lead

    def add(self, line: LogLine) -> None:
        """Take in the next line."""
        time = self._placed(line.time)
        if line.starts:
            self._begin_at_start(line, time)
        elif self._begins_a_run(line, time):
            self._begin_without_start(line)
        if self.runs:
            self._add_to(self.runs[-1], line, time)
        self._clock = time or self._clock
        if line.starts or line.result is not None:
            self._spare = None
        elif time or line.bad_time:
            self._spare = LogLine(line.offset, line.text, time, bad_time=line.bad_time)

    def _placed(self, time: float | None) -> float | None:
        """Move a time into the second of a repeated hour, if the first would be before the line above."""
        if time and self._clock and time < self._clock - 1:
            repeated = datetime.fromtimestamp(time, self._zone).replace(fold=1).timestamp()
            return max(time, repeated)
        return time

    def _begin_at_start(self, line: LogLine, time: float | None) -> None:
        """Begin a run at a start phrase. If that has no stamp, the nearest before or after it gives the time."""
        run = LoggedRun(line.offset, line_shape(line.text), has_start=True)
        if time is None and not line.bad_time:
            if self._stamps_lead is None:
                self._stamps_lead = self._spare is not None
            if self._stamps_lead and self._spare:
                run.first = run.last = self._spare.time
                run.bad_time = self._spare.bad_time
        self.runs.append(run)

    def _begin_without_start(self, line: LogLine) -> None:
        """Begin a run. In a log whose stamps end its runs, a failure above this line with no stamp is this run's."""
        run = LoggedRun(line.offset, line_shape(line.text), opens_with_result=line.result is not None)
        if self.runs and (run.opens_with_result or not run.opening):
            run.failure = self.runs[-1].late_failure
            if run.opens_with_result:  # a bare stamp could as well begin its run, so there both runs have it
                self.runs[-1].late_failure = None
        self.runs.append(run)

    def _begins_a_run(self, line: LogLine, time: float | None) -> bool:
        """Return whether a line with no start phrase is the first of a run."""
        if self._phrases.start:
            return self._is_result_without_start(line, time or self._clock)
        if not self.runs:
            return True
        run = self.runs[-1]
        if run.success is not None:
            has_no_times = not (time or self._clock)  # then only a success ends a run
            is_later_result = line.result is not None and _seconds_between(run.ended, time) >= PAUSE
            if has_no_times or is_later_result:
                return True
        return _seconds_between(run.last, time) >= self._pause_that_ends(run, line)

    def _pause_that_ends(self, run: LoggedRun, line: LogLine) -> float:
        """Return the seconds of silence after which this line no longer belongs to a run."""
        if run.opens_with_result and run.success is None and line.result:
            return self._longest_wait_after_error()
        if run.opens_with_result or line_shape(line.text) == run.opening:
            return PAUSE
        if run.success is not None:
            return LONG_PAUSE
        if run.failure is not None:
            return LONGEST_PAUSE if line.result else LONG_PAUSE
        return LONGEST_PAUSE if self._phrases.ok else LONG_PAUSE

    def _longest_wait_after_error(self) -> float:
        """Return for how long after a lone error a success is still that run's last line, going by the runs before."""
        period = _seconds_between(self.runs[-2].first, self.runs[-1].first) if len(self.runs) > 1 else 0
        return max(PAUSE, min(period / 4, AFTER_LONE_ERROR))

    def _is_result_without_start(self, line: LogLine, time: float | None) -> bool:
        """Return whether a line gives the result of a run whose start was rotated away, or was never printed."""
        if line.result is None:
            return False
        if not self.runs:
            return True
        run = self.runs[-1]
        pause = _seconds_between(run.ended, time)
        if not run.has_start:
            return pause >= PAUSE
        is_failure_after_success = run.success is not None and not line.result
        return pause >= (LONG_PAUSE if is_failure_after_success else LONGEST_PAUSE)

    def _add_to(self, run: LoggedRun, line: LogLine, time: float | None) -> None:
        """Add a line's time and result to a run. A time before the run's last is one that the line only speaks of."""
        if line.result is False and run.ended and not (time or run.has_start):
            run.late_failure = run.late_failure or line.text
            return
        if line.result is not None and not run.has_start and run.first is None:
            time = time or self._clock
        if time:
            run.first = run.first or time
            run.last = max(run.last or time, time)
        if line.result is not None:
            run.add_result(line)
        run.last_text = line.text
        run.bad_time = run.bad_time or line.bad_time


def _seconds_between(earlier: float | None, later: float | None) -> float:
    """Return the seconds from one time to another, or 0 if either is not known."""
    return later - earlier if earlier and later else 0
