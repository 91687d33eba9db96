"""Reading back what a Healthchecks server has heard: one request for every check, at most once a minute."""

import threading
import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated
from zlib import crc32

import msgspec
from msgspec import Meta, Struct

from console.config.secrets import read_secret
from console.host.http import NoResponseError, request
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.evidence import MonitorStatus
from console.model.job import Job
from console.model.notes import Note, Storage
from console.state.reader import StateReader
from console.status.viewer_notes import save_viewer_notes
from console.text.words import exact_time

PATIENCE = 3.0  # seconds, for the whole request
EVERY = 60.0
TRUSTED_FOR = 2 * EVERY  # an answer stands while the next is on its way, and no longer
LARGEST = 32 * 2**20
STATUSES = ("new", "up", "grace", "down", "paused")


class MonitorCheck(Struct, frozen=True):
    """All that is kept of a check. The reply to a read-write key also holds its ping URL."""

    status: str
    name: str = ""
    slug: str = ""
    last_ping: Annotated[datetime, Meta(tz=True)] | None = None


class MonitorChecks(Struct, frozen=True):
    checks: tuple[MonitorCheck, ...]
    problem: str = ""


class MonitorAnswer(Note, frozen=True):
    """The monitor's latest answer, kept for the next command."""

    storage = Storage("monitor", "monitor", "checks", replaces=True)

    monitor: str  # a digest of its address and key
    checks: MonitorChecks


def fetch(url: str, key: str) -> MonitorChecks:
    address = url.rstrip("/").removesuffix("/api/v3") + "/api/v3/checks/"
    try:
        answer = request("GET", address, PATIENCE, headers={"X-Api-Key": key}, max_bytes=LARGEST)
        if answer.status == 200:
            return MonitorChecks(msgspec.json.decode(answer.body, type=MonitorChecks).checks)
    except NoResponseError as error:
        return MonitorChecks((), f"the monitor can't be reached: {error}")
    except ValueError:
        return MonitorChecks((), "the monitor's answer is not a list of checks; check [monitor] url")
    hint = "" if answer.is_temporary_failure else f"; check [monitor] {'api_key' if answer.status == 401 else 'url'}"
    return MonitorChecks((), f"the monitor {answer}{hint}")


def pick(listing: MonitorChecks, job: Job, url: str) -> MonitorStatus:
    wanted = job.monitor_check
    found = [check for check in listing.checks if wanted in (check.slug, check.name)]
    if listing.problem:
        problem = listing.problem
    elif not found:
        problem = f'the monitor has no check "{wanted}"; monitor_check is the slug or name of one in the key\'s project'
    elif len(found) > 1:
        problem = f'the monitor has {len(found)} checks called "{wanted}"; give one of them a slug of its own'
    elif found[0].status not in STATUSES:
        problem = f'the monitor says "{found[0].status}", which is not understood'
    else:
        last = found[0].last_ping.timestamp() if found[0].last_ping else None
        pinged = f"its last ping was {exact_time(last, job.timezone)}" if last else "it has never been pinged"
        return MonitorStatus(
            found[0].status, last, f'check "{wanted}" is {found[0].status} at {url}, and {pinged}', url
        )
    return MonitorStatus("unknown", None, problem, url)


class HealthchecksClient:
    """The latest answer is shared through the viewer's store, so that repeated commands make one request."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._latest: tuple[float, MonitorChecks] | None = None
        self._asking: threading.Thread | None = None

    def begin(self) -> None:
        """Asks again if it is time to, in the background."""
        monitor = self._config.monitor
        if self._younger_than(EVERY) or (self._asking and self._asking.is_alive()):
            return
        try:
            if monitor is None:
                raise RunrollError("the config has no [monitor] table")
            key = read_secret(monitor.api_key)
        except RunrollError as error:
            self._latest = time.time(), MonitorChecks((), f"the monitor can't be asked: {error}")
            return
        # A corrected address or key is tried at once, and two configs never read each other's answers.
        whose = f"{crc32(ascii((monitor.url, key)).encode()):08x}"
        with suppress(RunrollError, ValueError):  # the board reports a store that can't be read
            for note in StateReader(self._config.state_dir).notes("", MonitorAnswer):
                if note.monitor == whose:
                    self._latest = note.at, note.checks
        if not self._younger_than(EVERY):
            self._asking = threading.Thread(target=self._ask, args=(monitor.url, key, whose), daemon=True)
            self._asking.start()

    def wait(self) -> None:
        """For a command that looks only once. The extra second is for saving the answer."""
        if self._asking:
            self._asking.join(PATIENCE + 1)

    def status_of(self, job: Job) -> MonitorStatus | None:
        if job.monitor_check is None:
            return None
        listing = self._younger_than(TRUSTED_FOR) or MonitorChecks((), "the monitor has not answered yet")
        return pick(listing, job, self._config.monitor.url if self._config.monitor else "[monitor]")

    def _younger_than(self, seconds: float) -> MonitorChecks | None:
        latest = self._latest
        return latest[1] if latest and 0 <= time.time() - latest[0] < seconds else None

    def _ask(self, url: str, key: str, whose: str) -> None:
        listing = fetch(url, key)
        self._latest = time.time(), listing
        note = MonitorAnswer("", self._latest[0], whose, listing)
        with suppress(RunrollError, OSError):  # all that is lost is that the next command asks again
            save_viewer_notes(self._config, [note])


def monitor_status(config: Config, job: Job) -> MonitorStatus | None:
    """What the board would show for this job now."""
    listener = HealthchecksClient(config)
    listener.begin()
    listener.wait()
    return listener.status_of(job)
