"""Running a job's `done_when` probes, which ask a file, a URL or a command whether its work is there."""

import os
import stat
import time
from collections.abc import Mapping, Sequence
from glob import escape, glob, has_magic
from typing import TYPE_CHECKING

from console.host.files import open_regular
from console.host.system import is_forked_on_macos
from console.model.errors import RunrollError
from console.model.job import Job, Probe
from console.model.plan import ProbeResult
from console.rules.history import SKEW
from console.rules.placeholders import fill
from console.rules.repeat import argv_of
from console.text.sanitizing import truncate
from console.text.words import iso, pluralize

if TYPE_CHECKING:
    from httpx import Response

TIMEOUT = 20  # seconds, for a URL or a command
FILE_CLOCK_LAG = 0.02  # seconds; the kernel dates files by a clock that moves only at each tick
CHUNK_BYTES = 2**20
MAX_BODY_BYTES = 64 * 2**20


def run_probes(
    probes: Sequence[Probe],
    job: Job,
    values: Mapping[str, str],
    environment: Mapping[str, str],
    fresh_since: float | None = None,
) -> ProbeResult | None:
    """Run the probes and return one result for all, or None if there are none. `values` fill their placeholders.

    The result is that of the first probe that says "not there", else of the first that can't tell, else "done".
    `fresh_since` is when the work began, since when a `fresh` file must have been written; by default, now.
    """
    if not probes:
        return None
    results = []
    for probe in probes:
        result = _run_probe(probe, job, values, environment, fresh_since or time.time())
        if result.done is False:
            return result
        results.append(result)
    for result in results:
        if result.done is None:
            return result
    return ProbeResult(True, "; ".join(result.message for result in results))


def _run_probe(
    probe: Probe, job: Job, values: Mapping[str, str], environment: Mapping[str, str], fresh_since: float
) -> ProbeResult:
    """Run one probe. Whatever goes wrong gives a result that can't tell."""
    try:
        text = None if probe.contains is None else fill(probe.contains, values)
        if probe.kind == "command":
            return _probe_command(argv_of(probe.target, job), text, job.cwd, environment)
        if probe.kind == "url":
            from urllib.parse import quote

            return _probe_url(fill(str(probe.target), values, lambda value: quote(value, safe="")), text)
        return _probe_file(probe, values, text, job.cwd, fresh_since)
    except KeyError as missing:
        message = f"no run's manifest names an {missing.args[0]} yet, so the probe can't be filled in"
        return ProbeResult(None, message, True)
    except ValueError as error:
        return ProbeResult(None, str(error))
    except OSError as error:
        return ProbeResult(None, f"{error.filename or 'the probe'}: {error.strerror}")


def _probe_file(
    probe: Probe, values: Mapping[str, str], text: str | None, folder: str, fresh_since: float
) -> ProbeResult:
    """Check that a file which fits the probe's path is there, is large and new enough, and holds `text` if given."""

    def shown(path: str) -> str:
        return path.removeprefix(folder.rstrip("/") + "/")

    template = str(probe.target)
    path = fill(template, values, _as_file_name)
    found = _find_files(template, values, path)
    if not found:
        return ProbeResult(False, f"{shown(path)} is not there")
    if probe.min_size or probe.fresh:
        found.sort(key=os.path.getmtime, reverse=True)
        faults = {each: _fault_of_file(each, probe, fresh_since) for each in found}
        if all(faults.values()):
            return ProbeResult(False, f"{shown(found[0])} {faults[found[0]]}")
        found = [each for each in found if not faults[each]]
    if text is None:
        return ProbeResult(True, f"{shown(found[0])} is there")
    for candidate in found:
        if _file_contains(candidate, text.encode()):
            return ProbeResult(True, f'{shown(candidate)} has "{text}"')
    return ProbeResult(False, f'{shown(path)} lacks "{text}"')


def _fault_of_file(path: str, probe: Probe, fresh_since: float) -> str | None:
    """Say how a file is too old or too small, or return None. Raises ValueError if that can't be told."""
    info = os.stat(path)
    if probe.fresh:
        if info.st_mtime > time.time() + SKEW:  # it would pass for every run until then
            raise ValueError(f"{path} is dated in the future, so nothing shows that it is fresh")
        keeps_whole_seconds = info.st_mtime.is_integer()
        earliest = int(fresh_since - FILE_CLOCK_LAG) if keeps_whole_seconds else fresh_since - FILE_CLOCK_LAG
        if info.st_mtime < earliest:
            return f"is not fresh: it was last written {iso(info.st_mtime)}, before this run"
    if probe.min_size and stat.S_ISDIR(info.st_mode):
        raise ValueError(f"{path} is a folder; min_size needs a file, so name one inside it")
    if probe.min_size and info.st_size < probe.min_size:
        return f"has {pluralize(info.st_size, 'byte')}, under its min_size of {probe.min_size:,}"
    return None


def _as_file_name(value: str) -> str:
    """Return a placeholder's value. Raises ValueError if it would lead to another folder."""
    if "/" in value or value in (".", ".."):
        raise ValueError(f"{value} can't be part of a file's name")
    return value


def _find_files(template: str, values: Mapping[str, str], path: str) -> list[str]:
    """Return the files that fit a template, which is `path` once filled. Raises OSError if we may not see them."""
    is_glob = has_magic(template)
    if is_glob:
        found = glob(fill(template, values, escape), recursive=True)
        if found:
            return sorted(found)
    try:
        os.stat(path)  # unlike a glob, this tells a file that is missing from one that we may not see
    except (FileNotFoundError, NotADirectoryError):
        fixed_folder = os.path.dirname(path.partition("*")[0])
        if is_glob and os.path.isdir(fixed_folder):
            os.scandir(fixed_folder).close()  # raises if the glob found nothing only because it can't be listed
        return []
    return [path]


def _file_contains(path: str, needle: bytes) -> bool:
    with open_regular(path) as file:
        tail = b""
        while chunk := file.read(CHUNK_BYTES):
            if needle in tail + chunk:
                return True
            tail = chunk[-len(needle) :]
    return False


def _probe_url(url: str, text: str | None) -> ProbeResult:
    """Check that a page is there and, if `text` is given, that it holds it."""
    if not is_forked_on_macos():
        return _fetch_page(url, text)
    from console.host.delegate import call_unforked

    try:
        return call_unforked(ProbeResult, _fetch_page, url, text)
    except RunrollError as error:
        return ProbeResult(None, f"{url} can't be asked: {error}")


def _fetch_page(url: str, text: str | None) -> ProbeResult:
    """Do the work of `_probe_url` in this process."""
    import httpx

    from console.host.http import make_client

    deadline = time.monotonic() + TIMEOUT
    try:
        with make_client(url, TIMEOUT, follow_redirects=True) as client, client.stream("GET", url) as response:
            status = f"{url} answers {response.status_code}"
            if response.status_code in (404, 410):
                return ProbeResult(False, status)
            if not response.is_success:
                return ProbeResult(None, status)
            if text is not None:
                return _search_body(response, url, text, deadline)
            reached = response.url.path
            if response.history and not _is_same_page(httpx.URL(url).path, reached):
                return ProbeResult(None, f"{url} leads to another page, {reached}; give the probe a `contains`")
            return ProbeResult(True, status)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return ProbeResult(None, f"{url} can't be reached: {error or type(error).__name__}")


def _search_body(response: "Response", url: str, text: str, deadline: float) -> ProbeResult:
    """Read a response until the text is found, or it ends, or it grows too long or too slow."""
    tail = ""
    for chunk in response.iter_text():
        tail = tail[-len(text) :] + chunk
        if text in tail:
            return ProbeResult(True, f'{url} has "{text}"')
        if response.num_bytes_downloaded > MAX_BODY_BYTES or time.monotonic() > deadline:
            return ProbeResult(None, f"{url} did not finish answering")
    return ProbeResult(False, f'{url} lacks "{text}"')


def _is_same_page(asked: str, reached: str) -> bool:
    """Return whether a redirect led to the page that was asked for.

    Sites redirect to add a slash or drop .html, but also from a missing page to their front or login page.
    """
    asked = asked.removesuffix("index.html").rstrip("/")
    page_name = os.path.splitext(os.path.basename(asked))[0]
    return page_name in reached


def _probe_command(argv: list[str], text: str | None, folder: str, environment: Mapping[str, str]) -> ProbeResult:
    """Check that a command exits 0 and, if `text` is given, that it prints it. With no `text`, exit 1 means no."""
    from console.host.commands import run_command

    code, output, errors = run_command(argv, folder, environment, TIMEOUT)
    if code is None:
        return ProbeResult(None, f"the probe command took over {TIMEOUT} s")
    if code == 0 and text is not None:
        if text in output:
            return ProbeResult(True, f'the probe command printed "{text}"')
        return ProbeResult(False, f'the probe command did not print "{text}"')
    message = f"the probe command exits {code}"
    last_line = (errors.strip() or output.strip()).rpartition("\n")[2]
    if last_line:
        message += f": {truncate(last_line, 200)}"
    if code == 0:
        return ProbeResult(True, message)
    if code == 1 and text is None:
        return ProbeResult(False, message)
    return ProbeResult(None, message)
