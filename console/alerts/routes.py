"""Handing a message to a webhook or a command."""

import os

from console.alerts.message import AlertMessage
from console.alerts.webhooks import FORMATS, format_for
from console.host.secrets import read_secret
from console.model.errors import RunrollError
from console.model.job import Route
from console.model.scheduler import Command
from console.text.sanitizing import sanitize

WEBHOOK_TIMEOUT = 10.0
COMMAND_TIMEOUT = 30.0
LONGEST_ERROR = 200


def deliver(route: Route, message: AlertMessage, config_path: str) -> str | None:
    """Send a message by a route. Return why it was not delivered, or None if it was.

    There is one attempt: the next `notify` is the retry.
    """
    try:
        if route.url:
            return _post_to_webhook(read_secret(route.url), route.format, message)
        return _pipe_to_command(route.command or (), message, config_path)
    except RunrollError as error:
        return sanitize(str(error))
    except OSError as error:
        return sanitize(f"{error.filename or 'its command'}: {error.strerror}")


def _post_to_webhook(url: str, format: str | None, message: AlertMessage) -> str | None:
    """Post a message in the named format, or else in that of the URL's host. Return why that failed, if it did."""
    from console.host.http import request

    post = FORMATS[format or format_for(url)](message)
    answer = request("POST", url, WEBHOOK_TIMEOUT, headers=post.headers, body=post.body)
    if 200 <= answer.status < 300:
        return None
    return f"the webhook {answer}"


def _pipe_to_command(command: Command, message: AlertMessage, config_path: str) -> str | None:
    """Run a command in the config's folder, with the message as its input. Return why that failed, if it did."""
    from console.host.commands import run_command

    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    folder = os.path.dirname(config_path)
    owner = os.stat(config_path).st_uid
    if os.geteuid() == 0 and owner != 0:
        return _pipe_as_owner(owner, argv, folder, message)
    code, output, errors = run_command(argv, folder, os.environ, COMMAND_TIMEOUT, message.text)
    return _why_command_failed(code, output, errors)


def _pipe_as_owner(uid: int, argv: list[str], folder: str, message: AlertMessage) -> str | None:
    """Run the command as the config's owner, with the message as input. Return why it failed, or None.

    The owner must gain neither root's powers nor root's variables by editing the config.
    """
    from console.host.commands import run_command
    from console.host.delegate import call_as_user
    from console.host.users import find_user
    from console.schedulers.cron.environment import cron_environment

    user = find_user(uid)
    if user is None:
        return f"its command would run as the config's owner, but uid {uid} is no user here; chown the config"
    arguments = (argv, folder, cron_environment(user.name), COMMAND_TIMEOUT, message.text)
    code, output, errors = call_as_user(user.name, tuple[int | None, str, str], run_command, *arguments)
    return _why_command_failed(code, output, errors)


def _why_command_failed(code: int | None, output: str, errors: str) -> str | None:
    """Explain a timeout, or an exit code with the last line that was printed. Return None for a success."""
    if code == 0:
        return None
    if code is None:
        return f"its command took over {COMMAND_TIMEOUT:.0f} s"
    printed = errors.strip() or output.strip()
    last_line = sanitize(printed.rpartition("\n")[2])[:LONGEST_ERROR]
    if last_line:
        return f"its command exits {code}: {last_line}"
    return f"its command exits {code}"
