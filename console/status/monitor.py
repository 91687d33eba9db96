"""Reading back what a Healthchecks server has received: one request for every check, at most once a minute."""

import threading
import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated
from zlib import crc32

import msgspec
from msgspec import Meta, Struct

from console.host.http import NoResponseError, request
from console.host.secrets import read_secret
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.evidence import MonitorStatus
from console.model.job import Job
from console.model.notes import Note, Storage
from console.state.reader import StateReader
from console.status.viewer_notes import save_viewer_notes
from console.text.words import exact_time

TIMEOUT = 3.0  # seconds, for the whole request
ASK_EVERY = 60.0
TRUSTED_FOR = 2 * ASK_EVERY  # an answer stands while the next is on its way, and no longer
MAX_BYTES = 32 * 2**20
STATUSES = ("new", "up", "grace", "down", "paused")


class MonitorCheck(Struct, frozen=True):
    """All that is kept of a check. The reply to a read-write key also holds its ping URL."""

    status: str
    name: str = ""
    slug: str = ""
    last_ping: Annotated[datetime, Meta(tz=True)] | None = None


class MonitorChecks(Struct, frozen=True):
    """The monitor's list of checks, or why there is none."""

    checks: tuple[MonitorCheck, ...]
    problem: str = ""


class MonitorAnswer(Note, frozen=True):
    """The monitor's latest answer, kept for the next command."""

    storage = Storage("monitor", "monitor", "checks", replaces=True)

    monitor: str  # a digest of its address and key
    checks: MonitorChecks


def _fetch_checks(url: str, key: str) -> MonitorChecks:
    """Ask the monitor for all the checks of the key's project. On failure, the result's `problem` says why."""
    address = url.rstrip("/").removesuffix("/api/v3") + "/api/v3/checks/"
    try:
        answer = request("GET", address, TIMEOUT, headers={"X-Api-Key": key}, max_bytes=MAX_BYTES)
        if answer.status == 200:
            return MonitorChecks(msgspec.json.decode(answer.body, type=MonitorChecks).checks)
    except NoResponseError as error:
        return MonitorChecks((), f"the monitor can't be reached: {error}")
    except ValueError:
        return MonitorChecks((), "the monitor's answer is not a list of checks; check [monitor] url")
    if answer.is_temporary_failure:
        return MonitorChecks((), f"the monitor {answer}")
    setting = "api_key" if answer.status == 401 else "url"
    return MonitorChecks((), f"the monitor {answer}; check [monitor] {setting}")


def _status_in(listing: MonitorChecks, job: Job, url: str) -> MonitorStatus:
    """Return the status of a job's check, which is unknown unless the list has exactly one such check."""
    name = job.monitor_check
    found = [check for check in listing.checks if name in (check.slug, check.name)]
    if listing.problem:
        problem = listing.problem
    elif not found:
        problem = f'the monitor has no check "{name}"; monitor_check is the slug or name of one in the key\'s project'
    elif len(found) > 1:
        problem = f'the monitor has {len(found)} checks called "{name}"; give one of them a slug of its own'
    elif found[0].status not in STATUSES:
        problem = f'the monitor says "{found[0].status}", which is not understood'
    else:
        return _status_of_check(found[0], job, url)
    return MonitorStatus("unknown", None, problem, url)


def _status_of_check(check: MonitorCheck, job: Job, url: str) -> MonitorStatus:
    last_ping = check.last_ping.timestamp() if check.last_ping else None
    pinged = "it has never been pinged"
    if last_ping:
        pinged = f"its last ping was {exact_time(last_ping, job.timezone)}"
    detail = f'check "{job.monitor_check}" is {check.status} at {url}, and {pinged}'
    return MonitorStatus(check.status, last_ping, detail, url)


class HealthchecksClient:
    """Asks the monitor about every job at once, in the background.

    The latest answer is shared through the viewer's store, so that repeated commands make one request.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._latest: MonitorAnswer | None = None
        self._request: threading.Thread | None = None

    def begin(self) -> None:
        """Start a request, unless one is under way or a recent answer is at hand."""
        if self._checks_younger_than(ASK_EVERY) or (self._request and self._request.is_alive()):
            return
        monitor = self._config.monitor
        try:
            if monitor is None:
                raise RunrollError("the config has no [monitor] table")
            key = read_secret(monitor.api_key)
        except RunrollError as error:
            checks = MonitorChecks((), f"the monitor can't be asked: {error}")
            self._latest = MonitorAnswer("", time.time(), "", checks)
            return
        # A corrected address or key is tried at once, and two configs never read each other's answers.
        digest = f"{crc32(ascii((monitor.url, key)).encode()):08x}"
        self._load_stored_answer(digest)
        if not self._checks_younger_than(ASK_EVERY):
            self._request = threading.Thread(target=self._ask, args=(monitor.url, key, digest), daemon=True)
            self._request.start()

    def wait(self) -> None:
        """Wait for the request to end, as a command that looks only once must."""
        if self._request:
            self._request.join(TIMEOUT + 1)  # the extra second is for saving the answer

    def status_of(self, job: Job) -> MonitorStatus | None:
        """Return what the latest answer says of a job, or None if the job names no check."""
        if job.monitor_check is None:
            return None
        listing = self._checks_younger_than(TRUSTED_FOR) or MonitorChecks((), "the monitor has not answered yet")
        url = self._config.monitor.url if self._config.monitor else "[monitor]"
        return _status_in(listing, job, url)

    def _checks_younger_than(self, seconds: float) -> MonitorChecks | None:
        """Return the checks in the monitor's latest answer, or None if there is no answer newer than `seconds`."""
        latest = self._latest
        if latest and 0 <= time.time() - latest.at < seconds:
            return latest.checks
        return None

    def _load_stored_answer(self, digest: str) -> None:
        """Take up the answer that another command got from the same monitor."""
        with suppress(RunrollError, ValueError):  # the board reports a store that can't be read
            for answer in StateReader(self._config.state_dir).notes("", MonitorAnswer):
                if answer.monitor == digest:
                    self._latest = answer

    def _ask(self, url: str, key: str, digest: str) -> None:
        """Make the request, and store its answer for other commands."""
        checks = _fetch_checks(url, key)
        answer = MonitorAnswer("", time.time(), digest, checks)
        self._latest = answer
        with suppress(RunrollError, OSError):  # all that is lost is that the next command asks again
            save_viewer_notes(self._config, [answer])


def monitor_status(config: Config, job: Job) -> MonitorStatus | None:
    """Return what the monitor says of a job now, waiting for its answer if need be. None if the job has no check."""
    client = HealthchecksClient(config)
    client.begin()
    client.wait()
    return client.status_of(job)
