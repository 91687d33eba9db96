"""The `runroll` command. Each subcommand's module is imported only when it is asked for."""

import io
import os
import sys
from importlib import import_module

import click

from console import __version__
from console.cli.session import Session
from console.model.errors import RunrollError, UsageError, describe_bug
from console.model.hosts import RemoteJobError
from console.text.sanitizing import sanitize

# The module of each command. Besides these, each action in the registry is a command.
COMMANDS = {
    "status": "status",
    "show": "status",
    "report": "report",
    "logs": "logs",
    "audit": "act",
    "run": "run",
    "catchup": "catchup",
    "simulate": "catchup",
    "notify": "notify",
    "add": "add",
    "discover": "setup",
    "init": "setup",
    "doctor": "setup",
    "generate": "setup",
    "drill": "drill",
    "serve": "serve",
    "demo": "demo",
}

TYPED_COMMAND = "runroll.typed_command"  # where the context keeps the command's name and arguments

EXAMPLES = """\b
Examples:
  runroll                        open the console
  runroll demo                   try it on throwaway sample jobs
  runroll add backup backup.log  put a job on the board, from its own files
  runroll status --since 7d      print the board; exit 1 if anything needs attention
  runroll reset blog --dry-run   see what a reset would change
  runroll rerun blog --wait      run the latest slot again, skipping what landed
  runroll doctor                 find faults before they fire
"""


def command_names() -> list[str]:
    """Return every command's name in the order of `--help`, where the actions come just before `audit`."""
    from console.actions.registry import ACTIONS

    names = list(COMMANDS)
    position = names.index("audit")
    return [*names[:position], *ACTIONS, *names[position:]]


def _is_command(name: str) -> bool:
    """Return whether runroll has a command of this name. The action registry is loaded only if it is needed."""
    return name in COMMANDS or name in command_names()


class LazyGroup(click.Group):
    """A group that imports only the command that is run, and explains likely mistakes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return every command's name."""
        return command_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return a command, or return None if there is none of that name."""
        if not _is_command(cmd_name):
            return None
        if cmd_name not in COMMANDS:
            from console.cli.act import command_for_action

            return command_for_action(cmd_name)
        module = import_module(f"console.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each command with its first sentence whole. Click would cut it off at the margin."""
        commands = filter(None, (self.get_command(ctx, name) for name in command_names()))
        with formatter.section("Commands"):
            formatter.write_dl([(command.name or "", command.get_short_help_str(200)) for command in commands])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Find the command that was typed, or suggest the nearest."""
        if not _is_command(args[0]) and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = get_close_matches(args[0], command_names(), 1)
            hint = f"did you mean {near[0]}?" if near else "`runroll --help` lists them"
            raise UsageError(f"there is no command called {args[0]}; {hint}")
        ctx.meta[TYPED_COMMAND] = list(args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        """Run the command, and say so if a global option was put after its name, or the job is on another host."""
        try:
            return super().invoke(ctx)
        except RemoteJobError as error:
            from console.cli.remote import advice_to_run_there

            raise advice_to_run_there(error, ctx.meta[TYPED_COMMAND]) from None
        except click.NoSuchOption as error:
            if any(error.option_name in option.opts for option in self.params):
                raise UsageError(f"{error.option_name} goes before the command's name") from None
            raise


@click.group(
    cls=LazyGroup,
    invoke_without_command=True,
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--config", "path", metavar="FILE", envvar="RUNROLL_CONFIG", help="The config file to use.")
@click.option("--host", "hosts", metavar="NAME", multiple=True, help="Watch this host over SSH. May be repeated.")
@click.option("--readonly", is_flag=True, help="Refuse every action that would change something.")
@click.option("--ascii", "plain", is_flag=True, envvar="RUNROLL_ASCII", help="Draw with ASCII only, for poor fonts.")
@click.version_option(__version__, "--version", prog_name="runroll")
@click.pass_context
def runroll(context: click.Context, path: str | None, hosts: tuple[str, ...], readonly: bool, plain: bool) -> None:
    """The roll call for cron, systemd and launchd jobs: who ran, who didn't, and what is safe to do about it.

    With no command it opens the console, or prints the board if there is no terminal.
    """
    context.obj = Session(path, readonly, plain, hosts)
    if context.invoked_subcommand is None:
        from console.cli.status import open_console

        open_console(context.obj)


def main() -> None:
    """Run `runroll`, and turn any error into a short message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # cron's locale may have no room for a job's name
    try:
        runroll(prog_name="runroll")
    except RunrollError as error:
        for line in str(error).splitlines():
            print(f"runroll: {sanitize(line)}", file=sys.stderr)
        sys.exit(error.exit_code)
    except Exception as error:
        print(f"runroll: {sanitize(describe_bug(error), multiline=True)}", file=sys.stderr)
        sys.stdout.flush()
        os._exit(1)  # without waiting for any thread
