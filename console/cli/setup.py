"""The commands that set runroll up and check the setup: `discover`, `init`, `doctor` and `generate`."""

import os
import sys
import time
from collections.abc import Iterable

import click
from msgspec.structs import replace

from console.cli.options import parse_time_option
from console.cli.session import Session, complete_job, job_argument, json_option, pass_session
from console.model.errors import RunrollError, UsageError
from console.model.scheduler import GENERATED_PARTS, Problem, SchedulerEntry
from console.schedulers.find import EntryFinder
from console.schedulers.machine import Machine
from console.schedulers.registry import SCHEDULERS
from console.text.sanitizing import sanitize
from console.text.words import pluralize

EXIT_REFUSED = 3


@click.command(epilog="Example: runroll discover deploy/crontab deploy/backup.timer")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, readable=False))
@json_option
@click.option("--all", "everything", is_flag=True, help="Also list the jobs that are disabled.")
@click.option("--at", metavar="TIME", help="Give each job's next slot after this time.")
@pass_session
def discover(session: Session, files: tuple[str, ...], as_json: bool, everything: bool, at: str | None) -> None:
    """List the host's scheduled jobs, or those in the named crontab, .timer and .plist files.

    Exits 1 if one has a fault, or if something could not be read.
    """
    from console.doctor.timing import entry_problems
    from console.schedulers.history_reader import schedule_of
    from console.views.as_json import dumps
    from console.views.setup import DiscoveredJob, discover_document, discover_text

    finder = EntryFinder(Machine())
    now = time.time() if at is None else parse_time_option("--at", at, finder.machine.timezone)
    if files:
        entries, problems = finder.read_files(files)
    else:
        entries, problems = finder.discover()
        problems += finder.unread_without_root()
    jobs = []
    for entry in entries:
        next_slot = schedule_of(entry).next(now) if entry.enabled else None
        jobs.append(DiscoveredJob(entry, next_slot, entry_problems(entry, now)))
    if as_json:
        click.echo(dumps(discover_document(jobs, problems)))
    else:
        session.echo(discover_text(jobs, problems, now, everything))
    sys.exit(_has_fault(problems) or any(_has_fault(job.problems) for job in jobs if job.is_meant_to_run))


def _has_fault(problems: Iterable[Problem]) -> bool:
    """Return whether any problem is a fault, and not only advice."""
    return any(problem.severity == "fault" for problem in problems)


@click.command(epilog="Example: sudo runroll --config /etc/runroll/config.toml init")
@click.option("--print", "to_stdout", is_flag=True, help="Print it, and write nothing.")
@pass_session
def init(session: Session, to_stdout: bool) -> None:
    """Write a starting config from the jobs found on this host. It never overwrites one."""
    from console.config.reader import DEFAULT_PATHS, find_config
    from console.views.starter import starter_config

    path = find_config(session.path) or os.path.expanduser(DEFAULT_PATHS[0])
    if not to_stdout:
        _exit_unless_writable(path, readonly=session.readonly)
    machine = Machine()
    entries, problems = EntryFinder(machine).discover()
    enabled = [_without_unknown_user(entry, machine) for entry in entries if entry.enabled]
    text = starter_config(enabled, problems)
    if to_stdout:
        click.echo(text, nl=False)
        return
    _write_new_config(path, text)
    for problem in problems:
        click.echo(f"runroll: {sanitize(problem.message)}", err=True)
    click.echo(f"Wrote {sanitize(path)} with {pluralize(len(enabled), 'job')}. Next: `runroll doctor`, then `runroll`.")


def _exit_unless_writable(path: str, *, readonly: bool) -> None:
    """Print why and exit with EXIT_REFUSED if --readonly is set, or if something already exists at `path`."""
    if readonly:
        reason = "--readonly is set"
    elif os.path.lexists(path):
        reason = f"{sanitize(path)} exists"
    else:
        return
    click.echo(f"runroll: {reason}, so nothing was written; `runroll init --print` shows what would be", err=True)
    sys.exit(EXIT_REFUSED)


def _without_unknown_user(entry: SchedulerEntry, machine: Machine) -> SchedulerEntry:
    """Drop an entry's user if there is no such account, since a config may not name one.

    A user that systemd makes up for each run is such a case.
    """
    if machine.account(entry.user or ""):
        return entry
    return replace(entry, user=None)


def _write_new_config(path: str, text: str) -> None:
    """Write a file that must not exist yet, and that only its owner may change."""
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
            file.write(text)
    except OSError as error:
        raise RunrollError(f"can't write {path}: {error.strerror}") from None


@click.command(epilog="Example: runroll doctor blog")
@click.argument("job", required=False, shell_complete=complete_job)
@json_option
@pass_session
def doctor(session: Session, job: str | None, as_json: bool) -> None:
    """Find faults before they fire, each with a fix to copy. Exits 1 for a fault, never for advice."""
    from console.cli.status import read_board
    from console.views.as_json import dumps
    from console.views.setup import doctor_document, doctor_text

    config = session.config(only=job, tolerant=job is None)
    if job is not None:
        config = replace(config.with_only(job), problems=())
    backend = session.backend(config)
    board = read_board(backend)  # here, so that a slow read shows its progress
    problems = backend.doctor(job)
    if as_json:
        click.echo(dumps(doctor_document(problems)))
    else:
        session.echo(doctor_text(problems, 1 if job else len(board.jobs)))
    session.exit(config, _has_fault(problems))


@click.command(epilog="Example: runroll generate blog --for systemd --part timer > runroll-blog.timer")
@job_argument
@click.option("--for", "target", required=True, type=click.Choice(list(SCHEDULERS)), help="The scheduler.")
@click.option("--system/--user", default=None, help="For the system's crontab or manager, or for the user's own.")
@click.option("--part", type=click.Choice(GENERATED_PARTS), help="Print only this piece.")
@pass_session
def generate(session: Session, job: str, target: str, system: bool | None, part: str | None) -> None:
    """Print the entry that has a scheduler start JOB through `runroll run`. Nothing is installed.

    The entry alone goes to stdout; what to do with it goes to stderr.
    """
    from console.config.environment import env_file_values
    from console.schedulers.generate import generate_entry
    from console.views.setup import generated_text, instructions_text

    parts = SCHEDULERS.load(target).traits.generated_parts
    if part and part not in parts:
        raise UsageError(f"--part {part}: the parts for {target} are {', '.join(parts)}")
    config = session.config(only=job)
    entry = generate_entry(config, config.job(job), target, system, Machine(), read_env_file=env_file_values)
    if part:
        files = [file for file in entry.files if file.part == part]
        if not files:
            raise UsageError(f"--part {part}: {job} keeps the {part} that it has, so there is none to print")
    else:
        # The boot part is printed only if it goes in the job's own file, as it does in a crontab.
        files = [file for file in entry.files if file.part != "boot" or file.path == entry.files[0].path]
    click.echo(generated_text(files), nl=False)
    click.echo(instructions_text(entry, files), err=True)
