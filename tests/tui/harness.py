"""The real console over the real backend, and an operator to drive it."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.events import Key
from textual.keys import _character_to_key

from console.backend.local import LocalBackend
from console.backend.poller import BoardPoller
from console.tui.app import ConsoleApp

NARROW, WIDE = (80, 24), (160, 45)


class RecordingBackend(LocalBackend):
    """The real backend, which also notes what it is asked, and fails to give a board while `failure` is set."""

    def __init__(self, config):
        super().__init__(config, monitor="background")
        self.requests, self.performed, self.verified = [], [], []
        self.since = self.failure = None

    def board(self, *, since, progress):
        if self.failure:
            raise self.failure
        self.since = since
        return super().board(since=since, progress=progress)

    def plan(self, request):
        self.requests.append(request)
        return super().plan(request)

    def perform(self, confirmed, *, force=False, reason=""):
        self.performed.append((confirmed.request, force, reason))
        return super().perform(confirmed, force=force, reason=reason)

    def verify(self, name):
        self.verified.append(name)
        return super().verify(name)


class Operator:
    """Presses keys and reads the screen."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.poller = self.app.state.poller

    @property
    def backend(self):
        return self.poller.backend

    @property
    def text(self):
        """The whole screen, as plain text."""
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def footer(self):
        return self.text.splitlines()[-1]

    async def press(self, *keys):
        """Press keys one by one. Unlike Pilot's, this does not wait for the processor to go quiet after each."""
        for key in keys:
            await self.burst(key)

    async def burst(self, *keys):
        """Press keys all at once, as a slow link delivers them."""
        for key in keys:
            if isinstance(key, str):
                key = Key(_character_to_key(key), key) if len(key) == 1 else Key(key, None)
            self.app.post_message(key)
        for _ in range(2):  # once for the keys, and once for what they set going
            await self.pilot.pause(0)

    async def until(self, condition, what="", patience=20):
        """Wait for a condition, and fail with the screen if it never holds."""
        deadline = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < deadline, f"never saw {what}\n{self.text}"
            await asyncio.sleep(0.01)

    async def sees(self, *texts):
        """Wait until the screen holds all of these texts."""
        await self.until(lambda: all(text in self.text for text in texts), texts)

    async def selects(self, words):
        """Wait until the cursor is on a row that holds these words."""

        def rows():
            return [" ".join(line.split()) for line in self.text.splitlines() if line.startswith("▌")]

        await self.until(lambda: any(words in row for row in rows()), f"the cursor on {words}")

    async def stops_seeing(self, text):
        await self.until(lambda: text not in self.text, f"the end of {text}")

    async def sees_after_refresh(self, *texts):
        """Refresh the board until it shows what another process is doing."""
        await self.until(lambda: self.poller.refresh() or all(text in self.text for text in texts), texts)


@asynccontextmanager
async def operating(poller, size=NARROW, theme="dark", plain=False):
    """Run the console over a poller."""
    async with ConsoleApp(poller, theme=theme, plain=plain).run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        yield Operator(pilot)


def poller_for(site, backend=RecordingBackend):
    """Return a poller of a site's jobs. It has no thread, and refreshes only when the test says."""
    return BoardPoller(site.config, site.config(), backend)


def console(site, backend=RecordingBackend, size=NARROW, **options):
    """Run the console on a site, with its first board read."""
    poller = poller_for(site, backend)
    poller.refresh()
    return operating(poller, size, **options)
