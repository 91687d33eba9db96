"""Resetting records with a source's `reset_command`, which is run once for each."""

from console.host.commands import run_command
from console.model.errors import RunrollError
from console.model.scheduler import command_argv
from console.records.edits.backup import back_up_as_json
from console.records.edits.update import EditTarget, OutcomeUnknownError, UpdateRequest, WriteResult, explaining_failure
from console.text.sanitizing import truncate

TIMEOUT = 60  # seconds for one record
VARIABLES = {"id": "RUNROLL_ENTRY", "status": "RUNROLL_STATUS", "job": "RUNROLL_JOB"}


def run_reset_command(request: UpdateRequest) -> list[WriteResult]:
    """Run the command for each target that is still as planned, and check each time that it worked."""
    open_now = _open_identities(request)
    for target in request.targets:
        if target.identity not in open_now:
            continue
        failure = _run_for(request, target)
        try:
            open_now = _open_identities(request)
        except RunrollError as error:
            request.on_changed([target.identity])  # so that no old proof is used again
            raise OutcomeUnknownError(f"`reset_command` was run for {target.id}, but {error}") from None
        if target.identity in open_now and failure:
            raise RunrollError(f"`reset_command` {failure}, and {target.id} is as it was")
        request.on_changed([target.identity])
        if target.identity in open_now:
            raise OutcomeUnknownError(f"`reset_command` exited 0, but {target.id} is as it was so far")
        if failure:
            raise RunrollError(f"`reset_command` {failure}")
    return [WriteResult(lambda: True)]


def _open_identities(request: UpdateRequest) -> set[object]:
    """Read the source afresh, and return the identities of its open records. Raises RunrollError if unreadable."""
    report, targets = request.edit.read_open(request.workspace.job.name)
    if not report.readable:
        raise RunrollError(f"{report.path} can't be read: {report.problems[0]}")
    return {target.identity for target in targets}


def _run_for(request: UpdateRequest, target: EditTarget) -> str | None:
    """Note what a record was, and run the command for it. Return how that failed, or None if it exited 0."""
    workspace, command = request.workspace, request.source.reset_command
    assert command is not None
    variables = {VARIABLES[name]: str(value) for name, value in request.own_way_values(target.identity).items()}
    with explaining_failure(request.source.path):
        back_up_as_json(workspace.backups, "/reset_command", [{"in": target.location.path, "was": target.identity}])
        result = run_command(command_argv(command), workspace.job.cwd, workspace.environment() | variables, TIMEOUT)
    if result.exit_code is None:
        return f"took more than {TIMEOUT} s"
    if result.exit_code == 0:
        return None
    last_line = (result.errors.strip() or result.output.strip()).rpartition("\n")[2]
    return f"exited {result.exit_code}" + (f" ({truncate(last_line, 200)})" if last_line else "")
