"""Putting a job's table in a config's text, and that text in its file, leaving all the rest as it is."""

import fcntl
import os
import stat
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import tomlkit

from console.model.errors import ConfigError, RunrollError
from console.records.file_store import why_unwritable
from console.records.hints import toml_key, toml_value

FIRST_CONFIG = """\
# runroll's config. `runroll add` puts a job here, and `runroll doctor` checks it.

# Also show scheduled jobs that have no table here. To hide some: ignore = ["apt-*"]
discover = true
"""


def read_text(path: str) -> str | None:
    """Return a config's text exactly, or None if there is no such file."""
    try:
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path}: {getattr(error, 'strerror', 'not UTF-8 text; save it as UTF-8')}") from None


def table_text(name: str, table: Mapping[str, Any]) -> str:
    """Spell a job's table, with a line for each key."""
    return f"[jobs.{toml_key(name)}]\n" + "".join(f"{key} = {toml_value(value)}\n" for key, value in table.items())


def with_table(text: str, name: str, table: Mapping[str, Any]) -> str:
    """Return a config's text with these keys in a job's table, which is added at the end if the job has none.

    Raises ConfigError unless the new text is TOML that differs from the old in just that way.
    """
    try:
        expected = _parse(text)
        jobs = expected.setdefault("jobs", {})
        edited = _amended(text, name, table) if name in jobs else _appended(text, name, table)
        jobs[name] = jobs.get(name, {}) | _parse(table_text(name, table))["jobs"][name]
        if _parse(edited) == expected:
            return edited
    except ValueError:
        pass
    raise ConfigError(
        "the config is laid out in a way that `add` can't extend; put this in by hand:", table_text(name, table)
    )


def _parse(text: str) -> dict[str, Any]:
    return tomllib.loads(text.removeprefix("\ufeff"))


def _appended(text: str, name: str, table: Mapping[str, Any]) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    gap = "" if not text or text.endswith(newline * 2) else newline * (1 if text.endswith("\n") else 2)
    return text + gap + table_text(name, table).replace("\n", newline)


def _amended(text: str, name: str, table: Mapping[str, Any]) -> str:
    """Return the text with new values in a table that it has."""
    body = text.removeprefix("\ufeff")
    document: Any = tomlkit.parse(body)
    job = document["jobs"][name]
    for key, value in table.items():
        if isinstance(job.get(key), dict) and isinstance(value, dict):  # its own lines may have comments
            job[key].update(
                {inner: tomlkit.value(toml_value(each)) for inner, each in value.items() if job[key].get(inner) != each}
            )
        else:
            job[key] = tomlkit.value(toml_value(value))
    return text[: len(text) - len(body)] + tomlkit.dumps(document)


def why_config_unwritable(path: str) -> str | None:
    """Say why this user could not replace or make the config, or return None if they could."""
    real = os.path.realpath(path)
    folder = os.path.dirname(real)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return (why_unwritable(real) if os.path.exists(real) else None) or why_unwritable(folder)


@contextmanager
def locked_for_writing(path: str) -> Iterator[None]:
    """Keep any other `add` out of the config's folder. An OSError inside becomes a RunrollError."""
    folder = os.path.dirname(os.path.realpath(path))
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        raise RunrollError(f"{path} was not changed: {error.strerror}") from None


def write_text(path: str, text: str) -> None:
    """Replace a config whole, so that a job that starts meanwhile reads either. It keeps its owner and its mode."""
    real = os.path.realpath(path)
    descriptor, temporary = tempfile.mkstemp(prefix=".runroll-", dir=os.path.dirname(real))
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            _copy_permissions(real, descriptor)
            os.fsync(descriptor)
        os.replace(temporary, real)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def _copy_permissions(path: str, descriptor: int) -> None:
    """Give a new file the owner and mode of the config, since its owner is the user of the jobs that name none."""
    try:
        info = os.stat(path)
    except FileNotFoundError:
        os.fchmod(descriptor, 0o644)
        return
    os.fchown(descriptor, info.st_uid, info.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(info.st_mode))
