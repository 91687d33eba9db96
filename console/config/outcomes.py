"""Converters and checks for the keys that say what a good run is: `exit_codes`, `expect` and `retries`."""

from collections import Counter
from collections.abc import Collection

from console.config import values
from console.config.tables import Converter, one_or_many, table_of
from console.model.job import ExitCodes, Expectations, Job

HIGHEST_EXIT_CODE = 255
MOST_RETRIES = 100


def _exit_code(value: object) -> int:
    if type(value) is not int or not 0 <= value <= HIGHEST_EXIT_CODE:
        raise ValueError(f"an exit code is a number from 0 to {HIGHEST_EXIT_CODE}, without quotes, like ok = [0, 24]")
    return value


EXIT_CODE_KEYS = dict.fromkeys(("ok", "skipped", "already_done", "permanent"), one_or_many(_exit_code))


def exit_codes(value: object) -> ExitCodes:
    """Convert `exit_codes`, in which no code has two meanings, and 0 is ok whether it is listed or not."""
    if not isinstance(value, dict):
        raise ValueError("must be a table, like { ok = [0, 24], skipped = [75], already_done = [3], permanent = [64] }")
    table = table_of(value, EXIT_CODE_KEYS)
    if any(0 in codes for meaning, codes in table.items() if meaning != "ok"):
        raise ValueError("0 always means ok; have the job exit with another code, and list that")
    for code, times in Counter(code for codes in table.values() for code in set(codes)).items():
        if times > 1:
            meanings = " and ".join(meaning for meaning, codes in table.items() if code in codes)
            raise ValueError(f"{code} is listed under {meanings}; keep one")
    return ExitCodes(**table)


EXPECT_KEYS: dict[str, Converter] = {
    "min_items": values.count,
    "min_duration": values.duration,
    "max_duration": values.positive_duration,
    "max_waiting": values.count,
    "max_wait": values.positive_duration,
    "max_failed": values.count,
}


def expectations(value: object) -> Expectations:
    """Convert `expect`, whose limits some run must be able to meet."""
    if not isinstance(value, dict):
        raise ValueError(
            f'must be a table, like {{ min_items = 1, max_duration = "2h" }}; it takes {", ".join(EXPECT_KEYS)}'
        )
    expect = Expectations(**table_of(value, EXPECT_KEYS))
    if expect.max_duration is not None and (expect.min_duration or 0) > expect.max_duration:
        raise ValueError("min_duration is longer than max_duration, so every run would be suspect")
    return expect


def check_expectations(job: Job, own_keys: Collection[str]) -> None:
    """Raise ValueError if the job's own table sets a limit on a queue that it does not have, or on unrecorded runs."""
    if "expect" not in own_keys:
        return
    if job.expect.limits_queue and not job.queue:
        raise ValueError('max_waiting, max_wait and max_failed in `expect` are about a queue; add queue = "PATH"')
    if job.expect.limits_runs and not (job.runnable or job.ledger or job.manifests or job.scheduler):
        raise ValueError(
            "min_items, min_duration and max_duration in `expect` are about runs, and nothing records this job's; "
            'add ledger = "PATH", or a `command` for `runroll run`'
        )


def retries(value: object) -> int:
    """Accept a number of retries."""
    if type(value) is not int or not 0 <= value <= MOST_RETRIES:
        raise ValueError(f"must be a number from 0 to {MOST_RETRIES}, without quotes, like retries = 3")
    return value


def check_retries(job: Job, own_keys: Collection[str]) -> None:
    """Raise ValueError if a retry could repeat work that is not declared safe, or if there is nothing to retry."""
    if not job.retries or not (job.runnable or "retries" in own_keys):
        return
    from console.rules.repeat import unsafe_parts

    if unsafe := unsafe_parts(job):
        whose = f"step {', '.join(unsafe)}" if job.steps else "it"
        raise ValueError(
            f"retries would run {whose} again, and nothing says that is safe; "
            'declare its safety, like safety = "idempotent", or set retries = 0'
        )
    if not job.runnable:
        raise ValueError("retries are made by `runroll run`, which needs a `command` or `steps` with commands")
