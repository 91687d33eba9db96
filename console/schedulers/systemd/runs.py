"""What a manager logged of one service, and what it says of it now, made into runs."""

import re
from datetime import UTC, datetime

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.schedulers.journal import JournalRecord
from console.schedulers.systemd.control import Properties

# The MESSAGE_ID of each thing that a manager logs
STARTING = "7d4958e842da4a758f6c1cdc7b36dcc5"
START_DONE = "39f53479d3a045ac8e11786248231fbf"
START_FAILED = "be02cf6855d2428ba40df7e9d022f03d"
PROCESS_EXIT = "98e322203f7a4ed290d09fe03c09fe15"
UNIT_FAILED = "d9b373ed55a64feb8242e02dbe79a49c"
UNIT_SUCCEEDED = "7ad2d189f7e94e70a38c781354912448"
UNIT_SKIPPED = "0e4284a0caca4bfc81c0bb6786972673"
STOPPING = "de5b426a63be47a7b6ac3eaac82e2f6f"
STOP_DONE = "9d1aaa27d60140bd96365438aad20286"

SERVICE_PROPERTIES = (
    "LoadState",
    "ActiveState",
    "SubState",
    "MainPID",
    "InvocationID",
    "Result",
    "ExecMainCode",
    "ExecMainStatus",
    "InactiveExitTimestamp",
    "ExecMainExitTimestamp",
    "ConditionResult",
    "ConditionTimestamp",
    "LogLevelMax",
    "LastTriggerUSec",  # of its timer
)
_INFO_LEVEL = 6  # at which a manager logs starts and successes
_SIGNALLED = ("killed", "dumped", "2", "3")  # as the journal spells it, and as systemctl does
_SKIP_MESSAGE = re.compile("(?!Started |Finished ).* skipped")
_CONDITION_NOT_MET = "a condition of its unit was not met"
_STOPPED_EARLY = "stopped before it finished"


class ServiceRuns:
    """The runs of one service, built up from its manager's records in the order in which they were logged."""

    def __init__(self, *, oneshot: bool) -> None:
        self.oneshot = oneshot
        self.runs: list[Run] = []
        self._is_starting = False  # the last run's start job is not done: for a oneshot, its work is not

    def add_record(self, record: JournalRecord) -> None:
        """Begin a new run with this record, or update the last one."""
        event = record["MESSAGE_ID"]
        invocation = record["INVOCATION_ID"] or record["USER_INVOCATION_ID"] or None
        current = self._run_of(invocation)
        if (event == START_FAILED or _is_skip(record)) and _is_new_attempt(record, current):
            self.runs.append(_unstarted_run(record))
        elif current:
            self.runs[-1] = self._updated(current, record)
        elif event == STARTING or (event == START_DONE and not _says_finished(record)):
            self.runs.append(Run(Outcome.RUNNING, record.time, id=invocation, origin="scheduler"))
        elif event in (START_DONE, PROCESS_EXIT, UNIT_FAILED, UNIT_SUCCEEDED):  # its start is no longer in the journal
            run = Run(Outcome.RUNNING, record.time, has_one_time=True, id=invocation, origin="scheduler")
            self.runs.append(self._updated(run, record))
        if event in (STARTING, START_DONE, START_FAILED):
            self._is_starting = event == STARTING

    def _run_of(self, invocation: str | None) -> Run | None:
        """Return the last run if a record with this invocation id belongs to it, or else None.

        A record with no id belongs to a last run that has no id and has not ended.
        """
        if not self.runs:
            return None
        last = self.runs[-1]
        if last.id == invocation and (invocation is not None or last.ended is None):
            return last
        return None

    def _updated(self, run: Run, record: JournalRecord) -> Run:
        """Return a run with what one more of its records says."""
        event = record["MESSAGE_ID"]
        if event == PROCESS_EXIT:
            return replace(run, exit_code=run.exit_code or _exit_code(record["EXIT_CODE"], record["EXIT_STATUS"]))
        if event in (UNIT_FAILED, UNIT_SKIPPED):
            return _with_result(run, record["UNIT_RESULT"], record.time)
        if event == STOP_DONE and self._is_starting and run.outcome in (Outcome.RUNNING, Outcome.OK):
            # It was stopped part-way, and exited 0 at that, so systemd has just logged a success.
            return replace(run, outcome=Outcome.FAILED, ended=record.time, exit_code=None, reason=_STOPPED_EARLY)
        if run.outcome is not Outcome.RUNNING:
            return run
        return self._with_end(run, record)

    def _with_end(self, run: Run, record: JournalRecord) -> Run:
        """Return a run that was still going, ended if this record says that it is over."""
        event = record["MESSAGE_ID"]
        if _is_skip(record):
            return _with_result(run, "exec-condition", record.time)
        if event == START_FAILED:
            return _with_result(run, record["JOB_RESULT"], record.time)
        if event == STOPPING:  # systemd counts death by its own TERM as a success
            return replace(run, outcome=Outcome.FAILED, ended=record.time, reason=_STOPPED_EARLY)
        has_finished_starting = event == START_DONE and (self.oneshot or _says_finished(record))
        if event == UNIT_SUCCEEDED or has_finished_starting:
            return replace(run, outcome=Outcome.OK, ended=record.time, exit_code=0)
        return run


def is_active(state: Properties) -> bool:
    """Return whether the service is running now."""
    return state.get("ActiveState", "inactive") not in ("inactive", "failed") and state.get("SubState") != "exited"


def last_trigger(timer_state: Properties) -> float | None:
    """Return when a timer last fired, or None if its manager does not remember that."""
    return _parse_time(timer_state.get("LastTriggerUSec", ""))


def hides_starts(state: Properties) -> bool:
    """Return whether the service's LogLevelMax= keeps its starts and successes out of the journal."""
    level = state.get("LogLevelMax", "")
    return level.isdecimal() and int(level) < _INFO_LEVEL


def latest_run(state: Properties) -> Run | None:
    """Return the service's latest run from its `systemctl show` properties, or None if they give no time for a run.

    The result alone proves no run, since systemd also says `success` of a service that never ran.
    """
    checked = _parse_time(state.get("ConditionTimestamp", ""))
    if state.get("ConditionResult") == "no" and checked and not is_active(state):
        return Run(Outcome.SKIPPED, checked, checked, reason=_CONDITION_NOT_MET, origin="scheduler")
    started = _parse_time(state.get("InactiveExitTimestamp", ""))
    if started is None:
        return None
    run = Run(Outcome.RUNNING, started, id=state.get("InvocationID") or None, origin="scheduler")
    if is_active(state):
        return run
    return _with_remembered_end(run, started, state)


def _with_remembered_end(run: Run, started: float, state: Properties) -> Run:
    """Return a run that is over, with the end and outcome that the manager remembers."""
    ended = _parse_time(state.get("ExecMainExitTimestamp", ""))
    if ended and ended >= started:
        run = replace(run, exit_code=_exit_code(state.get("ExecMainCode", ""), state.get("ExecMainStatus", "")))
    else:  # any exit that it remembers is an earlier run's
        ended = None
    if state.get("Result", "success") != "success":
        return _with_result(run, state["Result"], ended)
    if state.get("ExecMainCode") in _SIGNALLED:
        return replace(run, outcome=Outcome.FAILED, ended=ended, reason=_STOPPED_EARLY)
    if ended is None:  # success with no exit proves only that it started
        return replace(run, outcome=Outcome.RAN)
    return replace(run, outcome=Outcome.OK, ended=ended)


def _is_skip(record: JournalRecord) -> bool:
    """Return whether the record says that a condition kept the service from starting. Only its wording shows that."""
    return record["MESSAGE_ID"] == START_DONE and bool(_SKIP_MESSAGE.match(record["MESSAGE"]))


def _says_finished(record: JournalRecord) -> bool:
    return record["MESSAGE"].startswith("Finished ")


def _is_new_attempt(record: JournalRecord, current: Run | None) -> bool:
    """Return whether a record of a failed or skipped start is a new run, rather than part of the run `current`.

    It is new if there is no current run, or if that run ended more than a second earlier.
    """
    if current is None:
        return True
    return current.ended is not None and record.time - current.ended > 1


def _unstarted_run(record: JournalRecord) -> Run:
    """Return the run for a start that was skipped, or that failed before it had a process."""
    if _is_skip(record):
        return Run(Outcome.SKIPPED, record.time, record.time, reason=_CONDITION_NOT_MET, origin="scheduler")
    reason = f"not started: {record['JOB_RESULT']}"
    return Run(Outcome.FAILED, record.time, record.time, reason=reason, origin="scheduler")


def _with_result(run: Run, result: str, ended: float | None) -> Run:
    """End a run with one of systemd's results other than success, such as `exit-code` or `timeout`."""
    if result == "exec-condition":
        return replace(run, outcome=Outcome.SKIPPED, ended=ended, exit_code=None, reason=_CONDITION_NOT_MET)
    failed = replace(run, outcome=Outcome.FAILED, ended=ended, exit_code=run.exit_code or None, reason="")
    if result == "exit-code":  # the code says it all
        return failed
    if result == "timeout":
        failed = replace(failed, outcome=Outcome.TIMED_OUT)
    return replace(failed, reason=f"systemd reports {result}")


def _exit_code(how_it_ended: str, status: str) -> int | None:
    """Return an exit status as a shell gives it, with 128 added for a signal, or None if `status` is no number."""
    if not status.isdecimal():
        return None
    if how_it_ended in _SIGNALLED:
        return 128 + int(status)
    return int(status)


def _parse_time(text: str) -> float | None:
    """Read a time like `Mon 2027-01-04 08:00:00 UTC`, or return None if it is not one."""
    try:
        return datetime.strptime(text[4:], "%Y-%m-%d %H:%M:%S UTC").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None
