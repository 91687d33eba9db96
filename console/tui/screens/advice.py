"""Which actions apply to a job just now, and the next thing to do about it."""

from console.model.board import JobProfile, JobSummary
from console.model.records import Outcome, Run
from console.model.states import State
from console.tui.screens.parts import open_findings
from console.views.lines import Line, join_parts, styled, width_of

LEFT_OPEN = (State.CRASHED, State.STALE, State.STUCK)


def telling_run(report: JobSummary) -> Run | None:
    """The run whose output explains the job's state."""
    findings = open_findings(report)
    return (findings[0].run if findings else None) or report.last_run


def is_live(report: JobSummary) -> bool:
    if (
        report.busy
        or report.state in (State.RUNNING, State.HUNG)
        or any(each.kind is State.HUNG for each in report.findings)
    ):
        return True
    return any(run.outcome is Outcome.RUNNING for run in report.runs[-5:])


def can_reset(report: JobSummary) -> bool:
    left = any(finding.kind in LEFT_OPEN and (finding.open or finding.acked) for finding in report.findings)
    return left or any(run.outcome is not Outcome.RUNNING for run in report.manifests)


def can_rerun(report: JobSummary) -> bool:
    job = report.job
    return job.runnable or (job.scheduler is not None and job.scheduler.has_manager)


def probe_kinds(job: JobProfile) -> set[str]:
    return {*job.probe_kinds, *(kind for step in job.steps for kind in step.probe_kinds)}


def only_file_probes(job: JobProfile) -> bool:
    """Those are safe to ask unbidden, and every refresh does."""
    return probe_kinds(job) == {"file"}


def _options(report: JobSummary) -> list[tuple[str, str]]:
    """Keys and what each would do, best first."""
    run = telling_run(report)
    entries = report.claimed
    what = entries[0] if len(entries) == 1 else f"{len(entries)} entries"
    reset = ("x", f"puts {what} back in the queue" if entries else "closes the dead run")
    logs, ack = ("l", "shows the log"), ("a", "acknowledges it")
    again = "reruns what did not land" if run and any(step.runnable for step in report.job.steps) else "runs it again"
    options = {
        State.CRASHED: [reset, ("r", f"resets and {again}")],
        State.HUNG: [logs, ("s", "stops it")],
        State.STALE: [logs, ("x", "resets it, if you know it is dead")],
        State.FAILED: [logs, ("r", again), ack],
        State.MISSED: [("r", "runs it now"), ack],
        State.STUCK: [reset, ("X", "marks the work done")],
        State.MISMATCH: [("v", "checks again"), ("r", "runs it again")],
        State.SILENT: [logs, ("r", "runs it now"), ack],
        State.DUPLICATE: [("enter", "shows the evidence"), ack],
        State.UNKNOWN: [("enter", "shows what could not be read")],
    }
    rerun = can_rerun(report) and not is_live(report)
    return [option for option in options.get(report.state, []) if option[0] != "r" or rerun]


def next_steps(report: JobSummary, width: int, *, readonly: bool, opened: bool = False) -> list[Line]:
    """On one line if they fit, else one each. `opened` is for the job's own screen, where Enter shows no more."""
    usable = {"l", "v"} | (set() if readonly else {"x", "X", "r", "s", "a"}) | (set() if opened else {"enter"})
    options = [styled(key, "key") + styled(f" {does}") for key, does in _options(report) if key in usable]
    lead = styled("Next: ", "strong")
    if width_of(together := lead + join_parts(options)) <= width:
        return [together] if options else []
    return [(styled(" " * width_of(lead)) if number else lead) + option for number, option in enumerate(options)]
