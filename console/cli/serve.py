"""`serve`, which another host's runroll starts over SSH."""

from functools import partial

import click

from console.backend.serve.loop import serve as answer_calls
from console.cli.session import Session, pass_session
from console.host.startup import reset_inherited_state


@click.command(epilog='Example, in authorized_keys: command="runroll --readonly serve",restrict ssh-ed25519 AAAA...')
@pass_session
def serve(session: Session) -> None:
    """Answer another host's runroll, on stdin and stdout. It is started for you by --host and [hosts]."""
    reset_inherited_state()
    answer_calls(partial(session.config, tolerant=True))
