"""`demo`: the console, or any command, on sample jobs."""

import os
from contextlib import AbstractContextManager, nullcontext
from tempfile import TemporaryDirectory

import click

from console.cli.session import Session, pass_session
from console.cli.status import open_console
from console.demo.build import build_demo
from console.model.errors import UsageError

MARKER_FILE = ".runroll-demo"  # says that a folder holds a finished demo


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog="\b\nExamples:\n  runroll demo\n  runroll demo --fleet\n  runroll demo --keep /tmp/demo catchup",
)
@click.option("--keep", metavar="FOLDER", help="Build the jobs here and leave them, or use the ones already here.")
@click.option("--fleet", is_flag=True, help="Show several hosts, one of them down. No sshd is needed.")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@pass_session
def demo(session: Session, keep: str | None, fleet: bool, command: tuple[str, ...]) -> None:
    """Open the console on throwaway sample jobs, or run COMMAND on them."""
    with _demo_folder(keep) as folder:
        session.path = os.path.join(folder, "config.toml")
        _build_unless_built(folder, live=not keep, fleet=fleet)
        if command:
            _run_command(session, session.path, command)
        open_console(session, sample=True)


def _demo_folder(keep: str | None) -> AbstractContextManager[str]:
    """Return a context manager that gives the demo's folder: `keep` if it is set, or else a temporary folder."""
    if keep:
        return nullcontext(keep)
    return TemporaryDirectory(prefix="runroll-demo-", ignore_cleanup_errors=True)


def _build_unless_built(folder: str, *, live: bool, fleet: bool) -> None:
    """Build the demo in a folder, unless a finished demo is there. Raise UsageError if anything else is there."""
    marker = os.path.join(folder, MARKER_FILE)
    if os.path.exists(marker):
        return
    is_empty_folder = os.path.isdir(folder) and not os.listdir(folder)
    if os.path.lexists(folder) and not is_empty_folder:
        raise UsageError(f"{folder} is not an empty folder")
    if fleet:
        from console.demo.fleet import build_fleet_demo

        build_fleet_demo(folder, live=live)
    else:
        build_demo(folder, live=live)
    open(marker, "w").close()


def _run_command(session: Session, config_path: str, command: tuple[str, ...]) -> None:
    """Run another of our commands on the demo's config, with the same global options, and exit as it does."""
    options = ["--config", config_path]
    if session.readonly:
        options.append("--readonly")
    if session.plain:
        options.append("--ascii")
    root = click.get_current_context().find_root().command
    root.main([*options, *command], "runroll")
