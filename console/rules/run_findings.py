"""Findings about runs and slots: crashed, hung, stale, failed, missed, duplicate, late and skipped."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.records import FAILURES, SUCCESSES, Liveness, Outcome, Run
from console.model.states import State
from console.model.verdict import Finding, Slot
from console.rules.history import RunHistory, by_time, was_written_before
from console.rules.liveness import failed_but_alive, survivor_proof
from console.rules.repeat import is_idempotent
from console.rules.slots import Gap
from console.text.sanitizing import truncate
from console.text.words import as_sentence, format_duration, ordinal, pluralize, short_duration, short_time

SKIPS_TO_OPEN = 3


def run_stamp(run: Run) -> str:
    return f"{run.id or ''}@{run.time:.0f}"


def describe_failure(run: Run) -> str:
    stage = f" in stage {run.stage}" if run.stage else ""
    if run.outcome is Outcome.CRASHED:
        return f"died{stage}" if stage else "died part-way"
    if run.outcome is Outcome.TIMED_OUT:
        return f"timed out{stage}" + (f" after {format_duration(run.duration)}" if run.duration else "")
    if run.exit_code:
        return f"exit {run.exit_code}{stage}"
    return f"failed{stage}" if stage or not run.reason else truncate(run.reason.strip().partition("\n")[0], 200)


def _outlasts(success: Run, run: Run) -> bool:
    """A second start that found the first at work and left at once does not make up for how the first ended."""
    has_own_end = run.ended and run.outcome is not Outcome.CRASHED  # a crash's end is only when somebody noticed
    return not has_own_end or (success.ended or success.time) >= (run.ended or 0)


def _written_after(success: Run, run: Run, job: Job, past: RunHistory) -> bool:
    """For two records with the same time, return whether one source has them in this order."""
    sources = {"ledger": job.ledger, "manifests": job.manifests}.get(run.origin)
    if not (sources and success.origin == run.origin and success.location and run.location):
        return False
    is_one_source = len(sources) == 1 or success.location.path == run.location.path
    first, last = bisect_left(past.runs, run.time, key=by_time), bisect_right(past.runs, run.time, key=by_time)
    return is_one_source and next(each for each in past.runs[first:last] if each is run or each is success) is run


def _only_recalls(success: Run, run: Run, successes: list[Run]) -> bool:
    """Return whether a start merely found that another slot had succeeded before this run."""
    if success.outcome is not Outcome.ALREADY_DONE or success.slot in (None, run.slot):
        return False
    had_come = (success.slot or 0) <= run.time
    return had_come and any(each.slot == success.slot and each.time < run.time for each in successes)


def _overtaken(run: Run, job: Job, successes: list[Run], past: RunHistory) -> bool:
    """Whether a later success has made up for it. A rerun of an older slot does not."""
    for success in reversed(successes):
        if success.time < run.time:
            break
        if was_written_before(success, run) or _only_recalls(success, run, successes):
            continue
        if run.origin in past.dates_only and success.origin != run.origin and success.slot == run.slot:
            continue  # that very run may have written the row
        if not _outlasts(success, run) or (success.time == run.time and not _written_after(success, run, job, past)):
            continue
        if run.slot is None or success.slot is None or success.slot == run.slot:
            return True
        if success.slot > run.slot and job.type is not JobType.SEQUENCE:
            return True
    return False


def unclosed_findings(job: Job, past: RunHistory, since: float, now: float) -> Iterator[Finding]:
    """An open manifest counts at any age; an open ledger row, until a later run succeeds."""
    if not past.unclosed:
        return
    successes = [run for run in past.runs if run.outcome in SUCCESSES]
    last_of = {run.slot: run for run in successes}

    def overtaken(run: Run) -> bool:
        if job.type is JobType.SEQUENCE and run.slot is not None:  # no need to search years of other slots
            return any(_overtaken(run, job, [last_of[slot]], past) for slot in (run.slot, None) if slot in last_of)
        return _overtaken(run, job, successes, past)

    older = [run for run in successes if run.time < since]

    def closed_in_window(run: Run) -> bool:
        if job.type is JobType.SEQUENCE and run.slot in last_of:
            return last_of[run.slot].time >= since
        return not _overtaken(run, job, older, past)

    manifests = [run for run in past.unclosed if run.origin == "manifests"]
    told = {(run.life, run.location) for run in manifests}
    for run in [*manifests, *(run for run in past.runs if run.proof and (run.life, run.location) not in told)]:
        age, stage = now - run.time, f" in stage {run.stage}" if run.stage else ""
        if run.life is Liveness.DEAD:
            kind, message = State.CRASHED, describe_failure(run)
        elif age <= (past.limit if run.life is Liveness.ALIVE else past.stale_after):
            continue
        elif run.life is Liveness.ALIVE:
            kind, message = State.HUNG, f"running {short_duration(age)}{stage}, limit {format_duration(past.limit)}"
        else:
            kind, message = State.STALE, f"open for {short_duration(age)}{stage}, no sign of life"
        is_open = (run.life, run.location) in told or run.life is Liveness.ALIVE or not overtaken(run)
        if is_open or run.time >= since or closed_in_window(run):
            yield Finding(kind, is_open, run.time, message, as_sentence(run.proof), subject=run_stamp(run), run=run)


def survivor_findings(evidence: Evidence, past: RunHistory, now: float) -> Iterator[Finding]:
    """Report a failed run whose processes live on past the job's limit, since they keep the job from starting."""
    for run in failed_but_alive(evidence):
        if now - run.time > past.limit:
            message = f"a failed run's process is still going after {short_duration(now - run.time)}"
            yield Finding(
                State.HUNG, True, run.time, message, _survivor_advice(evidence), subject=run_stamp(run), run=run
            )


def _survivor_advice(evidence: Evidence) -> str:
    proof = survivor_proof(evidence)
    return as_sentence(f"{proof}; no run starts until it ends, or `stop` ends it") if proof else ""


def failed_findings(evidence: Evidence, past: RunHistory, since: float) -> Iterator[Finding]:
    """Failures in a row fold into one finding."""
    job = evidence.job
    if not any(run.outcome in FAILURES for run in past.runs):
        return
    attempts = [run for run in past.runs if run.outcome in SUCCESSES or (run.outcome in FAILURES and not run.life)]
    successes = [run for run in attempts if run.outcome in SUCCESSES]
    repaired = {run.slot: run for run in successes} if job.type is JobType.SEQUENCE else {}

    def standing(run: Run) -> bool | None:
        if run.outcome in SUCCESSES:
            return None
        if job.type is JobType.SEQUENCE and run.slot is not None and run.origin not in past.dates_only:
            return not (run.slot in repaired and _overtaken(run, job, [repaired[run.slot]], past))
        return not _overtaken(run, job, successes, past)

    for is_open, group in groupby(attempts, standing):
        first, *rest = group
        last = rest[-1] if rest else first
        if is_open or (is_open is not None and (last.ended or last.time) >= since):
            message = describe_failure(last) + (", now reset" if last.outcome is Outcome.CRASHED else "")
            message += f", {ordinal(len(rest) + 1)} in a row" if rest else ""
            said = last.reason or (f'its record says "{last.word}"' if last.word else describe_failure(last))
            yield Finding(
                State.FAILED,
                is_open,
                first.time,
                message,
                f"{as_sentence(said)} {_survivor_advice(evidence)}".strip(),
                len(rest) + 1,
                last.time,
                run_stamp(last),
                run=last,
                scheduled_from=min(filter(None, (run.slot for run in (first, *rest))), default=None),
            )


def missed_findings(evidence: Evidence, past: RunHistory, gaps: list[Gap], now: float) -> Iterator[Finding]:
    job = evidence.job
    for gap in gaps:
        first, last = short_time(gap.first, job.timezone, now), short_time(gap.last, job.timezone, now)
        message = f"due {first}, never started" if gap.count_ == 1 else f"{gap.count_:,} runs missed, {first} to {last}"
        looked = [reading.report.path for reading in evidence.readings[1:]]
        looked += ["runroll's own ledger"] if evidence.wrapped or not looked else []
        proof = f"no run is recorded in {' or '.join(looked)}"
        if any(run.time < gap.first and (run.ended or 0) > gap.last for run in past.runs[-100:]):
            proof += "; the run before was still going"
        is_open = gap.still_owed or not gap.followed
        yield Finding(
            State.MISSED, is_open, gap.first, message, as_sentence(proof), gap.count_, gap.last, f"{gap.last:.0f}",
            scheduled=gap.first,
        )  # fmt: skip


def duplicate_findings(job: Job, past: RunHistory, since: float, now: float) -> Iterator[Finding]:
    """Report work that succeeded twice, unless the job says that this is harmless."""
    if is_idempotent(job):
        return
    by_name: dict[object, list[Run]] = defaultdict(list)
    for run in past.named:
        if run.trigger not in ("rerun", "repair"):
            by_name[run.key or run.slot].append(run)
    for runs in by_name.values():
        last = runs[-1]
        if len(runs) > 1 and last.time >= since:
            what = last.key or f"slot {short_time(last.slot or 0, job.timezone, now)}"
            times = " and ".join(short_time(run.time, job.timezone, now) for run in runs[-3:])
            message = f"{what} succeeded {'twice' if len(runs) == 2 else f'{len(runs)} times'}"
            yield Finding(
                State.DUPLICATE, True, last.time, message, f"At {times}.", len(runs), None, run_stamp(last), run=last
            )


def _decision(slot: Slot) -> tuple[State, str] | None:
    if slot.outcome is Outcome.SKIPPED and slot.run:
        return State.SKIPPED, slot.run.skip or slot.reason
    return (State.LATE, slot.run.trigger or "") if slot.late and slot.run else None


def timing_findings(job: Job, slots: list[Slot], now: float) -> Iterator[Finding]:
    """Late and skipped slots, each stretch with the same decision folded into one."""
    for key, group in groupby(slots, _decision):
        if key is None:
            continue
        first, *rest = group
        last = rest[-1] if rest else first
        run = last.run
        assert run is not None
        began = min(first.scheduled, (first.run and first.run.slot) or first.scheduled)
        subject, count = f"{last.scheduled:.0f}", len(rest) + 1
        if key[0] is State.SKIPPED:
            decision, why = "skipped", run.reason or "no reason was recorded"
            what = pluralize(count, "slot") if rest else short_time(last.scheduled, job.timezone, now)
            message = f"{what} skipped: {why}"
        else:
            decision = {"catch_up": "caught up", "replay": "replayed", "rerun": "rerun", "repair": "rerun"}.get(
                key[1], "ran"
            )
            why = f"started {format_duration(run.time - last.scheduled)} after its slot"
            delay = short_duration(run.time - last.scheduled)
            message = f"{decision} {short_time(run.time, job.timezone, now)}, {delay} late"
            message += f" ({count:,} slots)" if rest else ""
            decision = "ran late" if decision == "ran" else decision
        yield Finding(
            key[0], False, began, message, as_sentence(why), count, last.scheduled, subject,
            scheduled=began, actual=run.started, decision=decision, run=run,
        )  # fmt: skip


def skip_streak(past: RunHistory) -> Finding | None:
    """A job that is started and skips every time is doing no work, however good each reason."""
    worked = max((run.ended or run.time for run in past.runs[-200:] if run.outcome is not Outcome.SKIPPED), default=0)
    skips: list[Run] = []
    for run in reversed(past.runs):
        if run.outcome is not Outcome.SKIPPED or run.time < worked:
            break
        if run.skip != "superseded" and not (
            skips and run.slot and run.slot == skips[-1].slot and run.skip == "overlap"
        ):
            skips.append(run)
    if len(skips) < SKIPS_TO_OPEN:
        return None
    last, why = skips[0], skips[0].reason or "no reason was recorded"
    return Finding(
        State.SKIPPED, True, skips[-1].time, f"skipped {len(skips)} times in a row: {why}", as_sentence(why),
        len(skips),
        last.time, f"streak {run_stamp(last)}", scheduled=skips[-1].slot, actual=last.started, decision="skipped", run=last,  # noqa: E501
    )  # fmt: skip
