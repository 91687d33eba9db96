"""Reading a credential from a variable or a file, and the variables in an env file."""

import os
from collections.abc import Mapping

from console.host.files import read_small
from console.model.errors import RunrollError
from console.model.job import Secret
from console.text.sanitizing import register_secrets

SHORTEST_TOKEN = 16  # characters; a shorter part of a URL is taken for an ordinary word


def read_secret(secret: Secret, environment: Mapping[str, str] = os.environ) -> str:
    """Return a credential, which is masked from then on. Raise RunrollError if it is missing or empty."""
    if secret.file:
        value = _read_secret_file(secret.file)
    else:
        value = environment.get(secret.env or "", "").strip()
        if not value:
            raise RunrollError(f"${secret.env} is not set")
    register_secrets([value, value.rstrip("/"), *_tokens_in_url(value)])
    return value


def _read_secret_file(path: str) -> str:
    try:
        value = read_small(path).strip()
    except OSError as error:
        raise RunrollError(f"can't read {path}: {error.strerror}") from None
    if not value:
        raise RunrollError(f"{path} is empty")
    return value


def _tokens_in_url(value: str) -> list[str]:
    """Return the parts of a URL that may turn up alone in an answer or a job's output.

    Those are a database's passwords, as written and as sent, and the long parts of any other URL's path and query.
    """
    if "://" not in value:
        return []
    from urllib.parse import unquote

    from console.model.database import dialect_of, passwords_in

    if dialect_of(value):
        return [spelling for password in passwords_in(value) for spelling in (password, unquote(password))]
    parts_after_host = value.replace("?", "/").split("/")[3:]
    return [part for part in parts_after_host if len(part) >= SHORTEST_TOKEN]


def read_env_file(path: str, base: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that a file sets, with `${NAME}` filled from it and from `base`. Raises RunrollError."""
    from io import StringIO

    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    try:
        text = read_small(path)
    except OSError as error:
        raise RunrollError(f"can't read env_file {path}: {error.strerror}") from None
    variables: dict[str, str] = {}
    for line in parse_stream(StringIO(text)):
        if line.error or "\0" in line.original.string:
            raise RunrollError(f"line {line.original.line} of env_file {path} is not NAME=value")
        if line.key and line.value is not None:
            known = {**base, **variables}
            variables[line.key] = "".join(part.resolve(known) for part in parse_variables(line.value))
    return variables
