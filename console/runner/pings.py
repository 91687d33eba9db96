"""Telling an outside monitor that a run began and how it ended, in the Healthchecks protocol."""

import os
import threading
import time
from collections import ChainMap
from collections.abc import Mapping
from urllib.parse import urlsplit

from console.config.secrets import read_secret
from console.host.files import open_regular
from console.host.http import NoResponseError, request
from console.model.errors import RunrollError
from console.model.job import Job, Secret
from console.model.notes import Ping
from console.text.sanitizing import LONGEST_SECRET, sanitize

PATIENCE = 9.0  # seconds that `finish` may take in all
START_SHARE = 4.0  # of those, the most spent on a start that is still on its way
HEAD_START = 0.05  # importing httpx would compete for the interpreter with whoever is starting the job
PAUSES = (0.2, 0.6)  # before each further attempt
BODY_LIMIT = 10_000  # the server keeps only the start of a longer body
# The hosted service also answers 200, with "OK (not found)" or "OK (rate limited)", to pings that it drops.
ACCEPTED = (b"OK", b"Created")


class Pinger:
    """One run's pings. A failure to deliver is returned as a note, and never raised."""

    def __init__(self, job: Job, environment: Mapping[str, str], run_id: str) -> None:
        self._job = job
        self._environment = ChainMap(dict(environment), os.environ)
        self._run_id = run_id
        self._deadline = float("inf")
        self._finishing = threading.Event()
        self._starter: threading.Thread | None = None
        self._notes: list[Ping] = []

    def start(self) -> None:
        """Returns at once."""

        def send() -> None:
            self._finishing.wait(HEAD_START)
            self._ping("start", "start", START_SHARE)

        starter = threading.Thread(target=send, daemon=True)
        try:
            starter.start()
        except RuntimeError as error:
            self._record("start", str(error))
        else:
            self._starter = starter

    def finish(self, exit_code: int | None, note: str = "", log: str | None = None) -> list[Ping]:
        """Sends the result, after the start. With no exit code it only adds to the monitor's log."""
        began = time.monotonic()
        self._deadline = began + START_SHARE
        self._finishing.set()
        if self._starter:
            self._starter.join(START_SHARE + 0.5)
        self._deadline = began + PATIENCE
        if exit_code is None:
            what, suffix = "note", "log"
        else:
            code = 128 - exit_code if exit_code < 0 else exit_code
            what, suffix = f"exit {code}" if code else "success", str(code) if code <= 255 else "fail"
        self._ping(what, suffix, PATIENCE, note, log if self._job.ping_output else None)
        return list(self._notes)

    def _ping(self, what: str, suffix: str, patience: float, note: str = "", log: str | None = None) -> None:
        try:
            url = _address(read_secret(self._job.ping_url or Secret(), self._environment), suffix, self._run_id)
            failure = self._deliver(url, _body(note, log), patience)
        except RunrollError as error:
            failure = str(error)
        except Exception as error:  # no ping is worth a run's exit code; the text might quote the URL
            failure = type(error).__name__
        self._record(what, failure)

    def _deliver(self, url: str, body: bytes, patience: float) -> str | None:
        """Why it could not be delivered, if it could not."""
        for pause in (*PAUSES, None):
            try:
                left = min(patience, self._deadline - time.monotonic())
                answer = request("POST", url, left, headers={"Content-Type": "text/plain; charset=utf-8"}, body=body)
            except NoResponseError as error:
                failure = str(error)
            else:
                if answer.status in (200, 201) and answer.body.strip() in ACCEPTED:
                    return None
                failure = f"the monitor {answer}"
                if not answer.is_temporary_failure:
                    break
            if pause is None or time.monotonic() + pause + 1 > self._deadline:
                break
            time.sleep(pause)
        return failure

    def _record(self, what: str, failure: str | None) -> None:
        text = f"{what} delivered" if failure is None else sanitize(f"{what} not delivered: {failure}")
        self._notes.append(Ping(self._job.name, time.time(), self._run_id, text, failure is None))


def _address(base: str, suffix: str, run_id: str) -> str:
    parts = urlsplit(base)
    query = "&".join(filter(None, (parts.query, f"rid={run_id}")))
    return parts._replace(path=f"{parts.path.rstrip('/')}/{suffix}", query=query, fragment="").geturl()


def _body(note: str, log: str | None) -> bytes:
    head = sanitize(note).encode()[: BODY_LIMIT // 2].decode(errors="ignore").encode()
    return b"\n\n".join(filter(None, (head, _tail(log, BODY_LIMIT - len(head) - 2) if log else b"")))


def _tail(log: str, room: int) -> bytes:
    """Redacted before it is cut to size, so that no cut leaves half of a secret that is no longer recognised."""
    try:
        with open_regular(log) as file:
            skipped = file.seek(max(file.seek(0, os.SEEK_END) - 8 * BODY_LIMIT, 0))
            text = sanitize(file.read(8 * BODY_LIMIT).decode(errors="replace"), multiline=True)
    except OSError as error:
        return f"(its output can't be read: {error.strerror})".encode()
    return text[LONGEST_SECRET if skipped else 0 :].encode()[-room:].decode(errors="ignore").encode()
