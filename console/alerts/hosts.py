"""Other hosts and their jobs, as `notify` needs them."""

from contextlib import suppress

from msgspec.structs import replace

from console.alerts.incidents import HOST_PREFIX, problem_findings
from console.backend.protocol import Backend
from console.model.board import Board, JobProfile, JobSummary
from console.model.errors import RunrollError
from console.model.hosts import HostStatus
from console.model.states import State
from console.views.hosts import describe_trouble


def other_host_summary(host: HostStatus, board: Board) -> JobSummary:
    """Return what is wrong with another host, and its own problems, as if they were a job's findings."""
    findings = host.findings
    if not host.has_answered:
        findings = tuple(replace(finding, message=describe_trouble(host, board.at)) for finding in findings)
    for problem in problem_findings(board, host.name):  # the alert's line already begins with the host
        findings += (replace(problem, message=problem.message.removeprefix(f"{host.name}: ")),)
    state = State.UNKNOWN if findings else State.OK
    return JobSummary(JobProfile(HOST_PREFIX + host.name), state, "", attention=bool(findings), findings=findings)


def with_runs(backend: Backend, summary: JobSummary) -> JobSummary:
    """Return a job with all its runs if it has had trouble, since they tell one streak from the next."""
    if not (summary.is_brief and (summary.findings or summary.state is State.RUNNING)):
        return summary
    with suppress(RunrollError):  # its findings are still sent
        detail = backend.job(summary.job.name)
        return replace(summary, runs=detail.runs, slots=detail.slots, is_brief=False)
    return summary
