"""Finding the slots that `run` did not start, because a job that it is `after` had not succeeded."""

from collections.abc import Iterator

from console.model.job import JobType
from console.model.records import Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.history import is_extra, was_written_before
from console.text.words import as_sentence, pluralize, short_time


class BlockedSlotsRule:
    """Finds the blocked slots that are still owed. They are, like a failed slot, whatever becomes of their cause."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield one blocked finding for all such slots, with the cause that still holds any of them back."""
        blocked = [run for run in _owed_blocks(facts) if not facts.history.marks.settling(run)]
        if not blocked:
            return
        from console.rules.upstream import cause_in_users, cause_of_block

        job, first, last = facts.job, blocked[0], blocked[-1]
        cause = cause_of_block(facts, last.slot) or cause_of_block(facts, first.slot) or cause_in_users(facts)
        slots = tuple(run.slot or run.time for run in blocked)
        which = f"its slot of {short_time(slots[0], job.timezone, facts.now)}"
        if len(slots) > 1:
            which = f"{pluralize(len(slots), 'slot')}, from {short_time(slots[0], job.timezone, facts.now)},"
        if cause:
            message, evidence = (
                cause.why,
                f"{which} did not start: it runs after {', which runs after '.join(cause.jobs)}",
            )
        else:
            message, evidence = "was blocked, and can now be rerun", f"{which} did not start: {last.reason}"
        yield Finding(
            kind=State.BLOCKED,
            open=True,
            at=slots[0],
            message=message,
            evidence=as_sentence(evidence),
            count=len(slots),
            until=slots[-1],
            subject=f"@{slots[-1]:.0f}",
            run=last,
            cause=cause,
            slots=tuple(run.slot for run in blocked if run.slot),
        )


def _owed_blocks(facts: JobFacts) -> list[Run]:
    """Return the latest record of each blocked slot that no run has taken up since, oldest slot first."""
    runs, job = facts.history.runs, facts.job
    if not any(run.is_blocked for run in facts.evidence.stored.reading.items):
        return []
    blocked: dict[float | None, Run] = {}
    for run in runs:
        if run.is_blocked and (run.slot or run.time) >= (job.since or 0):
            blocked[run.slot] = run
        elif blocked and _is_attempt(run, facts):
            slots = [run.slot, None] if job.type is JobType.SEQUENCE else list(blocked)
            for slot in slots:
                if slot in blocked and _takes_up(run, blocked[slot]):
                    del blocked[slot]
    return sorted(blocked.values(), key=lambda run: run.slot or run.time)


def _is_attempt(run: Run, facts: JobFacts) -> bool:
    """Return whether a run started the job. What its scheduler logged may have been only the wrapper."""
    return not run.skip and not (run.origin == "scheduler" and facts.evidence.wrapped)


def _takes_up(run: Run, block: Run) -> bool:
    """Return whether an attempt came after a block, and was for its slot or a later one. It then speaks for itself."""
    if was_written_before(run, block):
        return False
    return block.slot is None or (not is_extra(run) and (run.slot or run.time) >= block.slot)
