"""`demo`: the console, or any command, on sample jobs."""

import os
from contextlib import nullcontext
from tempfile import TemporaryDirectory

import click

from console.cli.session import Session, pass_session
from console.cli.status import open_console
from console.demo.build import build_demo
from console.model.errors import UsageError

MARK = ".runroll-demo"


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog="\b\nExamples:\n  runroll demo\n  runroll demo --keep /tmp/demo catchup",
)
@click.option("--keep", metavar="FOLDER", help="Build the jobs here and leave them, or use the ones already here.")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@pass_session
def demo(session: Session, keep: str | None, command: tuple[str, ...]) -> None:
    """Open the console on throwaway sample jobs, or run COMMAND on them."""
    with (
        nullcontext(keep) if keep else TemporaryDirectory(prefix="runroll-demo-", ignore_cleanup_errors=True) as folder
    ):
        session.path = os.path.join(folder, "config.toml")
        if not os.path.exists(os.path.join(folder, MARK)):
            if os.path.lexists(folder) and not (os.path.isdir(folder) and not os.listdir(folder)):
                raise UsageError(f"{folder} is not an empty folder")
            build_demo(folder, live=not keep)
            open(os.path.join(folder, MARK), "w").close()
        if command:
            flags = ["--readonly"] * session.readonly + ["--ascii"] * session.plain
            click.get_current_context().find_root().command.main(
                ["--config", session.path, *flags, *command], "runroll"
            )
        open_console(session, sample=True)
