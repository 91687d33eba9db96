"""Asking the world whether a piece of work is there."""

import os
from collections.abc import Mapping, Sequence
from glob import escape, glob, has_magic

from console.host.files import open_regular
from console.model.job import Job, Probe
from console.model.plan import ProbeResult
from console.rules.placeholders import fill
from console.rules.repeat import argv_of
from console.text.sanitizing import truncate

PATIENCE = 20  # seconds, for a URL or a command
CHUNK = 2**20
MOST_READ = 64 * 2**20  # of a URL's body


def run_probes(
    probes: Sequence[Probe], job: Job, values: Mapping[str, str], environment: Mapping[str, str]
) -> ProbeResult | None:
    """All must hold. One that says "not there" settles it; else one that can't tell does. None if there are none."""
    answers = []
    for probe in probes:
        answers.append(_ask(probe, job, values, environment))
        if answers[-1].done is False:
            return answers[-1]
    unknown = next((answer for answer in answers if answer.done is None), None)
    return unknown or (ProbeResult(True, "; ".join(answer.message for answer in answers)) if answers else None)


def _ask(probe: Probe, job: Job, values: Mapping[str, str], environment: Mapping[str, str]) -> ProbeResult:
    try:
        text = None if probe.contains is None else fill(probe.contains, values)
        if probe.kind == "command":
            return _command(argv_of(probe.target, job), text, job.cwd, environment)
        if probe.kind == "url":
            from urllib.parse import quote

            return _url(fill(str(probe.target), values, lambda value: quote(value, safe="")), text)
        return _file(str(probe.target), values, text, job.cwd)
    except KeyError as missing:
        return ProbeResult(
            None, f"no run's manifest names an {missing.args[0]} yet, so the probe can't be filled in", True
        )
    except ValueError as error:
        return ProbeResult(None, str(error))
    except OSError as error:
        return ProbeResult(None, f"{error.filename or 'the probe'}: {error.strerror}")


def _one_name(value: str) -> str:
    if "/" in value or value in (".", ".."):
        raise ValueError(f"{value} can't be part of a file's name")
    return value


def _file(template: str, values: Mapping[str, str], text: str | None, folder: str) -> ProbeResult:
    def near(path: str) -> str:
        return path.removeprefix(folder.rstrip("/") + "/")

    path = fill(template, values, _one_name)
    paths = sorted(glob(fill(template, values, escape), recursive=True)) if has_magic(template) else []
    try:
        if not paths:
            os.stat(path)  # unlike a glob, this tells a file that is missing from one that we may not see
            paths = [path]
    except (FileNotFoundError, NotADirectoryError):
        fixed = os.path.dirname(path.partition("*")[0])
        if has_magic(template) and os.path.isdir(fixed):
            os.scandir(fixed).close()
        return ProbeResult(False, f"{near(path)} is not there")
    if text is None:
        return ProbeResult(True, f"{near(paths[0])} is there")
    holding = next((each for each in paths if _holds(each, text.encode())), None)
    return (
        ProbeResult(True, f'{near(holding)} has "{text}"')
        if holding
        else ProbeResult(False, f'{near(path)} lacks "{text}"')
    )


def _holds(path: str, needle: bytes) -> bool:
    with open_regular(path) as file:
        tail = b""
        while chunk := file.read(CHUNK):
            if needle in tail + chunk:
                return True
            tail = chunk[-len(needle) :]
    return False


def _same_page(asked: str, given: str) -> bool:
    """Sites redirect to add a slash or drop .html, but also from a missing page to their front or login page."""
    asked = asked.removesuffix("index.html").rstrip("/")
    return os.path.splitext(os.path.basename(asked))[0] in given


def _url(url: str, text: str | None) -> ProbeResult:
    import time

    import httpx

    from console.host.http import make_client

    deadline = time.monotonic() + PATIENCE
    try:
        with make_client(url, PATIENCE, follow_redirects=True) as session, session.stream("GET", url) as response:
            if not response.is_success:
                gone = response.status_code in (404, 410)
                return ProbeResult(False if gone else None, f"{url} answers {response.status_code}")
            if text is None and response.history and not _same_page(httpx.URL(url).path, response.url.path):
                return ProbeResult(
                    None, f"{url} leads to another page, {response.url.path}; give the probe a `contains`"
                )
            if text is None:
                return ProbeResult(True, f"{url} answers {response.status_code}")
            tail = ""
            for chunk in response.iter_text():
                if text in (tail := tail[-len(text) :] + chunk):
                    return ProbeResult(True, f'{url} has "{text}"')
                if response.num_bytes_downloaded > MOST_READ or time.monotonic() > deadline:
                    return ProbeResult(None, f"{url} did not finish answering")
            return ProbeResult(False, f'{url} lacks "{text}"')
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return ProbeResult(None, f"{url} can't be reached: {error or type(error).__name__}")


def _command(argv: list[str], text: str | None, folder: str, environment: Mapping[str, str]) -> ProbeResult:
    from console.host.commands import run_command

    code, output, errors = run_command(argv, folder, environment, PATIENCE)
    if code is None:
        return ProbeResult(None, f"the probe command took over {PATIENCE} s")
    if code == 0 and text is not None:
        return ProbeResult(
            text in output, f'the probe command {"printed" if text in output else "did not print"} "{text}"'
        )
    said = truncate((errors.strip() or output.strip()).rpartition("\n")[2], 200)
    done = True if code == 0 else False if code == 1 and text is None else None
    return ProbeResult(done, f"the probe command exits {code}" + (f": {said}" if said else ""))
