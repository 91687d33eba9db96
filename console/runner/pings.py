"""Telling an outside monitor that a run began and how it ended, in the Healthchecks protocol."""

import os
import threading
import time
from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from console.host.files import open_regular
from console.host.http import HttpResponse, NoResponseError, request
from console.host.secrets import read_secret
from console.model.errors import RunrollError
from console.model.job import Job, Secret
from console.model.notes import Ping
from console.runner import ping_limit
from console.runner.child import as_shell_code
from console.text.sanitizing import LONGEST_SECRET, sanitize

PATIENCE = 9.0  # seconds that `finish` may take in all, unless it must wait out the monitor's limit
START_SHARE = 4.0  # of those, the most spent on a start that is still on its way
HEAD_START = 0.05  # importing httpx would compete for the interpreter with whoever is starting the job
PAUSES = (0.2, 0.6)  # before each further attempt
BODY_LIMIT = 10_000  # the server keeps only the start of a longer body
# The hosted service also answers 200, with "OK (not found)" or "OK (rate limited)", to pings that it drops.
ACCEPTED = (b"OK", b"Created")
LIMITED_PAUSES = (13.0,) * 5  # before each further attempt at a result that our own pings have crowded out


class PingKind(NamedTuple):
    """What a ping tells the monitor."""

    label: str  # in our own notes
    suffix: str  # added to the ping URL


START_PING = PingKind("start", "start")
NOTE_PING = PingKind("note", "log")
SUCCESS_PING = PingKind("success", "0")


class PingFailure(NamedTuple):
    """Why a ping was not delivered."""

    why: str
    is_rate_limit: bool = False


class Pinger:
    """One run's pings. A failure to deliver is returned as a note, and never raised."""

    def __init__(self, job: Job, environment: Mapping[str, str], run_id: str, *, is_older_slot: bool = False) -> None:
        """Prepare to ping. A run of an older slot may be one of many, so it sends only news once room is short."""
        self._is_older_slot = is_older_slot
        self._job = job
        self._environment = ChainMap(dict(environment), os.environ)
        self._run_id = run_id
        self._deadline = float("inf")
        self._finishing = threading.Event()
        self._start_thread: threading.Thread | None = None
        self._notes: list[Ping] = []

    def start(self) -> None:
        """Send the start ping in the background, and return at once."""
        if self._is_older_slot and not ping_limit.has_room(ping_limit.recent_pings(self._job), 2):
            return

        def send() -> None:
            self._finishing.wait(HEAD_START)
            self._add_note(START_PING, self._try(START_PING, START_SHARE))

        thread = threading.Thread(target=send, daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            self._add_note(START_PING, PingFailure(str(error)))
        else:
            self._start_thread = thread

    def finish(self, exit_code: int | None, message: str = "", log: str | None = None) -> list[Ping]:
        """Send the result, and return a note on each ping. With no exit code, only add to the monitor's log."""
        began = time.monotonic()
        self._deadline = began + START_SHARE
        self._finishing.set()
        if self._start_thread:
            self._start_thread.join(START_SHARE + 0.5)
        self._deadline = began + PATIENCE
        kind = _kind_of_result(exit_code)
        if not self._can_leave_out(kind):
            self._send_result(kind, message, log if self._job.ping_output else None)
        return list(self._notes)

    def _can_leave_out(self, kind: PingKind) -> bool:
        """Return whether room is short, and an older slot's result would not change what the monitor shows."""
        if not self._is_older_slot or self._start_thread:  # a start that has no end would raise an alarm
            return False
        recent = ping_limit.recent_pings(self._job)
        if ping_limit.has_room(recent, 1):
            return False
        return kind == NOTE_PING or (kind == SUCCESS_PING and recent[-1].message == _note_text(SUCCESS_PING, None))

    def _send_result(self, kind: PingKind, message: str, log: str | None) -> None:
        """Send a result. If the job's own earlier pings have used up the monitor's limit, wait for that to pass."""
        failure = self._try(kind, PATIENCE, message, log)
        if failure and failure.is_rate_limit and kind != NOTE_PING and self._has_used_up_the_limit():
            for pause in LIMITED_PAUSES:
                time.sleep(pause)
                self._deadline = time.monotonic() + PATIENCE
                failure = self._try(kind, PATIENCE, message, log)
                if not (failure and failure.is_rate_limit):
                    break
        self._add_note(kind, failure)

    def _has_used_up_the_limit(self) -> bool:
        """Return whether our own pings explain a refusal. If they don't, waiting is unlikely to help."""
        delivered = [note for note in (*ping_limit.recent_pings(self._job), *self._notes) if note.delivered]
        return len(delivered) > ping_limit.LIMIT - ping_limit.KEPT_FOR_LATEST

    def _try(self, kind: PingKind, timeout: float, message: str = "", log: str | None = None) -> PingFailure | None:
        """Send one ping. Return why it failed, or None if it was delivered."""
        try:
            base_url = read_secret(self._job.ping_url or Secret(), self._environment)
            return self._post(_ping_url(base_url, kind.suffix, self._run_id), _body(message, log), timeout)
        except RunrollError as error:
            return PingFailure(str(error))
        except Exception as error:  # no ping is worth a run's exit code; the text might quote the URL
            return PingFailure(type(error).__name__)

    def _post(self, url: str, body: bytes, timeout: float) -> PingFailure | None:
        """Post a ping, retrying while that may help and there is time. Return why it failed, or None if delivered."""
        for pause in (*PAUSES, None):
            time_left = min(timeout, self._deadline - time.monotonic())
            try:
                answer = request(
                    "POST", url, time_left, headers={"Content-Type": "text/plain; charset=utf-8"}, body=body
                )
            except NoResponseError as error:
                failure = PingFailure(str(error))
            else:
                if answer.status in (200, 201) and answer.body.strip() in ACCEPTED:
                    return None
                failure = PingFailure(f"the monitor {answer}", _is_rate_limit(answer))
                if not answer.is_temporary_failure:
                    break
            if pause is None or time.monotonic() + pause + 1 > self._deadline:
                break
            time.sleep(pause)
        return failure

    def _add_note(self, kind: PingKind, failure: PingFailure | None) -> None:
        """Keep a note that a ping was delivered or, if there is a `failure`, why it was not."""
        self._notes.append(Ping(self._job.name, time.time(), self._run_id, _note_text(kind, failure), failure is None))


def _note_text(kind: PingKind, failure: PingFailure | None) -> str:
    if failure is None:
        return f"{kind.label} delivered"
    return sanitize(f"{kind.label} not delivered: {failure.why}")


def _is_rate_limit(answer: HttpResponse) -> bool:
    """Return whether the monitor refused a ping as one too many. It says so in two ways, by the kind of URL."""
    return answer.status == 429 or answer.body.strip() == b"OK (rate limited)"


def _kind_of_result(exit_code: int | None) -> PingKind:
    """Return the ping that reports an exit code. With no code, it is a note: neither a success nor a failure."""
    if exit_code is None:
        return NOTE_PING
    code = as_shell_code(exit_code)
    if code == 0:
        return SUCCESS_PING
    return PingKind(f"exit {code}", str(code) if code <= 255 else "fail")


def _ping_url(base_url: str, suffix: str, run_id: str) -> str:
    parts = urlsplit(base_url)
    query = "&".join(filter(None, (parts.query, f"rid={run_id}")))
    return parts._replace(path=f"{parts.path.rstrip('/')}/{suffix}", query=query, fragment="").geturl()


def _body(message: str, log: str | None) -> bytes:
    """Return a ping's body: the message, and then as much of the end of the log as fits."""
    head = _whole_characters(sanitize(message).encode()[: BODY_LIMIT // 2])
    parts = [head]
    if log:
        parts.append(_end_of_log(log, BODY_LIMIT - len(head) - 2))
    return b"\n\n".join(filter(None, parts))


def _end_of_log(log: str, size: int) -> bytes:
    """Return up to `size` bytes from the end of a log.

    It is redacted before it is cut to size, so that no cut leaves half of a secret that is no longer recognised.
    """
    try:
        with open_regular(log) as file:
            start = max(file.seek(0, os.SEEK_END) - 8 * BODY_LIMIT, 0)
            file.seek(start)
            text = sanitize(file.read(8 * BODY_LIMIT).decode(errors="replace"), multiline=True)
    except OSError as error:
        return f"(its output can't be read: {error.strerror})".encode()
    if start:  # the read may have begun inside a secret
        text = text[LONGEST_SECRET:]
    return _whole_characters(text.encode()[-size:])


def _whole_characters(data: bytes) -> bytes:
    """Drop the part of a character that a cut has left at either end."""
    return data.decode(errors="ignore").encode()
