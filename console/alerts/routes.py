"""Handing a message to a webhook or a command."""

import os

from console.alerts.message import Message, webhook_body
from console.config.secrets import read_secret
from console.model.config import Route
from console.model.errors import RunrollError
from console.model.job import Secret
from console.model.scheduler import Command
from console.text.sanitizing import sanitize

WEBHOOK_PATIENCE = 10.0
COMMAND_PATIENCE = 30.0


def deliver(route: Route, message: Message, config_path: str) -> str | None:
    """Why it could not be delivered, if it could not. One attempt: the next `notify` is the retry."""
    try:
        if route.url:
            return _post(route.url, message)
        return _pipe(route.command or (), message, config_path)
    except RunrollError as error:
        return sanitize(str(error))
    except OSError as error:
        return sanitize(f"{error.filename or 'its command'}: {error.strerror}")


def _post(url: Secret, message: Message) -> str | None:
    from console.host.http import request

    headers = {"Content-Type": "application/json"}
    answer = request("POST", read_secret(url), WEBHOOK_PATIENCE, headers=headers, body=webhook_body(message))
    return None if 200 <= answer.status < 300 else f"the webhook {answer}"


def _pipe(command: Command, message: Message, config_path: str) -> str | None:
    from console.host.commands import run_command

    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    folder, owner = os.path.dirname(config_path), os.stat(config_path).st_uid
    if (
        os.geteuid() == 0 and owner != 0
    ):  # whoever can edit the config must gain neither root's powers nor its variables
        from console.host.delegate import call_as_user
        from console.host.users import find_user
        from console.schedulers.cron.dialect import cron_environment

        user = find_user(owner)
        if user is None:
            return f"its command would run as the config's owner, but uid {owner} is no user here; chown the config"
        arguments = (argv, folder, cron_environment(user.name), COMMAND_PATIENCE, message.text)
        code, output, errors = call_as_user(user.name, tuple[int | None, str, str], run_command, *arguments)
    else:
        code, output, errors = run_command(argv, folder, os.environ, COMMAND_PATIENCE, message.text)
    if code is None:
        return f"its command took over {COMMAND_PATIENCE:.0f} s"
    said = sanitize((errors.strip() or output.strip()).rpartition("\n")[2])[:200]
    return f"its command exits {code}" + (f": {said}" if said else "") if code else None
