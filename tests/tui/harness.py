"""The real console over a backend whose answers a test chooses."""

import asyncio
import time
from contextlib import asynccontextmanager

from msgspec.structs import replace
from textual.events import Key
from textual.keys import _character_to_key

from console.backend.logs import LocalJobLogs
from console.backend.poller import BoardPoller
from console.model.config import Config
from console.model.job import Job
from console.model.states import State
from console.model.verdict import JobReport
from console.tui.app import ConsoleApp
from tests.tui import boards

NARROW, WIDE = (80, 24), (160, 45)


class FakeBackend:
    def __init__(self, board=None, config=None):
        self.config = config or Config()
        self.shown = board or boards.morning()
        self.output = dict(boards.OUTPUT)
        self.requests, self.performed, self.looked, self.verified = [], [], [], []
        self.since = self.failure = None

    def board(self, since, progress):
        if self.failure:
            raise self.failure
        self.since = since
        return self.shown

    def job(self, name):
        return next(job for job in self.shown.jobs if job.job.name == name)

    def recap_since(self, now):
        return now - self.config.window

    def mark_looked(self, at):
        self.looked.append(at)

    def logs(self, name):
        logs = LocalJobLogs(JobReport(Job(name), State.OK, ""))
        logs.excerpt = lambda run, limit: self.output.get(name, ())[-limit:]
        return logs

    def audit(self):
        return boards.AUDIT

    def doctor(self):
        return boards.PROBLEMS

    def plan(self, request):
        self.requests.append(request)
        return boards.plan_for(request)

    def perform(self, confirmed, *, force=False, reason=""):
        self.performed.append((confirmed.request, force, reason))
        run_id = "again" if confirmed.request.action == "rerun" else None
        return replace(confirmed, applied=True, result="t-142 is pending again.", run_id=run_id)

    def verify(self, name):
        self.verified.append(name)
        return boards.VERIFIED


class Operator:
    """Presses keys and reads the screen."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.backend = self.app.state.backend

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def footer(self):
        return self.text.splitlines()[-1]

    async def press(self, *keys):
        """Unlike Pilot's, this does not wait for the processor to go quiet after each key."""
        for key in keys:
            await self.burst(key)

    async def burst(self, *keys):
        """All at once, as a slow link delivers them."""
        for key in keys:
            if isinstance(key, str):
                key = Key(_character_to_key(key), key) if len(key) == 1 else Key(key, None)
            self.app.post_message(key)
        for _ in range(2):  # once for the keys, and once for what they set going
            await self.pilot.pause(0)

    async def until(self, condition, what="", patience=20):
        deadline = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < deadline, f"never saw {what}\n{self.text}"
            await asyncio.sleep(0.01)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts), texts)

    async def selects(self, words):
        def rows():
            return [" ".join(line.split()) for line in self.text.splitlines() if line.startswith("▌")]

        await self.until(lambda: any(words in row for row in rows()), f"the cursor on {words}")

    async def stops_seeing(self, text):
        await self.until(lambda: text not in self.text, f"the end of {text}")

    def give(self, board):
        self.backend.shown = board
        self.app.state.poller.refresh()


@asynccontextmanager
async def operating(feed, size=NARROW, theme="dark", plain=False):
    async with ConsoleApp(feed, theme=theme, plain=plain).run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        yield Operator(pilot)


def console(backend=None, size=NARROW, **options):
    """Its feed has no thread, and refreshes only when the test says."""
    backend = backend or FakeBackend()
    feed = BoardPoller(lambda: backend.config, backend.config, lambda config: backend)
    feed.refresh()
    return operating(feed, size, **options)
