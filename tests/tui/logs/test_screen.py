import asyncio
import gzip
import os
import threading
import time
from contextlib import asynccontextmanager

import pytest
from textual.events import Key

from console.backend.logs import LocalJobLogs
from console.backend.summaries import summary_of
from console.logs.log import FileLog
from console.logs.search import TextQuery
from console.model.job import Job
from console.model.records import Outcome, Run
from console.model.states import State
from console.model.verdict import JobReport
from console.text.words import iso
from console.tui.base_app import BaseApp
from console.tui.logs import screen as viewer
from console.tui.logs.screen import LogScreen

T = 1_767_618_000


class Driver:
    """Presses keys in the viewer, and waits for what should appear."""

    def __init__(self, pilot):
        self.app, self.pilot = pilot.app, pilot

    @property
    def rows(self):
        return [strip.text.rstrip("│┃ ") for strip in self.app.screen._compositor.render_strips()]

    @property
    def cursor(self):
        return " ".join(row[3:].strip() for row in self.rows[1:-2] if row.startswith("▌"))

    def press(self, *keys):
        """Send the keys all at once, as a fast typist or a slow link delivers them."""
        for key in keys:
            self.app.simulate_key(key)

    async def wait_until(self, check):
        deadline = time.monotonic() + 20
        while not check():
            assert time.monotonic() < deadline, "\n".join(self.rows)
            await asyncio.sleep(0.01)

    async def wait_for_text(self, text):
        await self.wait_until(lambda: any(text in row for row in self.rows))

    async def wait_for_cursor_on(self, line):
        await self.wait_until(lambda: self.cursor == line)

    def find(self, text):
        for key, character in [("slash", "/"), *((char, char) for char in text), ("enter", "\r")]:
            self.app.post_message(Key(key, character))


@asynccontextmanager
async def viewing(path, run=None, runs=(), name="blog", size=(80, 24), theme="dark"):
    report = JobReport(Job(name, logs=(str(path),) if path else ()), State.OK, "", runs=runs)
    app = BaseApp(theme=theme)
    async with app.run_test(size=size) as pilot:
        await app.push_screen(LogScreen(summary_of(report), run, LocalJobLogs(report)))
        yield Driver(pilot)


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(viewer, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(viewer, "RETRY_SECONDS", 0.02)


@pytest.fixture
def path(tmp_path):
    lines = [f"ERROR {number}" if number % 300 == 0 else f"line {number}" for number in range(1, 1001)]
    (tmp_path / "a.log").write_text("\n".join(lines) + "\n")
    return tmp_path / "a.log"


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


async def test_it_follows_until_scrolled_up_and_marks_a_rotation(path):
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("line 1000")
        append(path, "more\n")
        await ui.wait_for_cursor_on("more")
        ui.press("k")
        await ui.wait_for_text("paused")
        size = ui.rows[0]
        append(path, "unseen\n" * 100)
        await ui.wait_until(lambda: ui.rows[0] != size)
        assert ui.cursor == "line 1000"
        ui.press("G")
        await ui.wait_for_text("following")
        path.write_text("fresh\n")
        await ui.wait_for_cursor_on("fresh")
        assert ui.rows[-4].startswith("   the log was truncated here ──")


async def test_moving_and_leaving(path):
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("line 1000")
        ui.press("g", "j", "down", "pagedown")
        await ui.wait_for_cursor_on("line 23")
        assert ui.rows[1] == "   line 21"
        ui.press("pageup", "up")
        await ui.wait_for_cursor_on("line 2")
        log = ui.app.screen.output.log
        ui.press("q")
        await ui.wait_until(lambda: not isinstance(ui.app.screen, LogScreen) and not log.read(0, 1))


@pytest.mark.parametrize("theme", ["dark", "light", "terminal"])
async def test_it_opens_on_a_runs_error_with_marks_that_need_no_colour(tmp_path, theme):
    runs = tuple(Run(Outcome.FAILED, T + hour * 3600, T + hour * 3600 + 9) for hour in range(50))
    text = "".join(f"{iso(run.started)} begin\nOSError: {number}\nbye\n" for number, run in enumerate(runs))
    (tmp_path / "a.log").write_text(text)
    async with viewing(tmp_path / "a.log", runs[20], runs, theme=theme) as ui:
        await ui.wait_for_cursor_on("OSError: 20")
        marked = [row for row in ui.rows[1:-2] if row[:2].strip("✗ ")]
        assert marked == [f" │ {iso(runs[20].started)} begin", "▌✗ OSError: 20", " │ bye"]
        assert "✗ failed" in ui.rows[0]
        await ui.wait_until(lambda: ui.rows[-1].startswith(" / Find") and ui.rows[-1].endswith("esc Back  ? Help"))
        ui.press("g", "b")
        await ui.wait_for_cursor_on("OSError: 20")


async def test_search_and_errors(path):
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("line 1000")
        ui.find("e 55")
        await ui.wait_for_cursor_on("line 559")
        ui.press("N", "N", "N")
        await ui.wait_for_cursor_on("line 556")
        ui.press("n")
        await ui.wait_for_cursor_on("line 557")
        ui.press("e", "e")
        await ui.wait_for_cursor_on("ERROR 900")
        ui.press("e")
        await ui.wait_for_text("No more errors below; E looks above.")
        ui.press("E")
        await ui.wait_for_cursor_on("ERROR 600")
        ui.find("q: [/")
        await ui.wait_for_text('No line has "q: [/".')


async def test_a_long_search_shows_progress_and_escape_cancels_only_it(path, monkeypatch):
    append(path, "hay\n" * 2_000_000)
    searchers = set()

    def slowly(self, chunk):
        searchers.add(threading.current_thread())
        time.sleep(0.15)
        return []

    monkeypatch.setattr(TextQuery, "offsets", slowly)
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("hay")
        ui.find("needle")
        await ui.wait_until(lambda: "Searching ■" in ui.rows[-2] and "%" in ui.rows[-2])
        ui.press("escape")
        await ui.wait_for_text("Cancelled.")
        await ui.wait_until(lambda: not any(thread.is_alive() for thread in searchers))
        assert ui.cursor == "hay"


async def test_hostile_text_is_shown_as_text(tmp_path):
    lines = ["open [/srv/out] failed", "tail [/", "[ERROR] x", "a\x1b[2J\x1b]0;t\x07\x1bc\x9b\0\u202eb token=abcdef"]
    (path := tmp_path / "[x]\x1bc.log").write_bytes("\n".join(lines).encode() + b"\xff")
    async with viewing(path, name="[/b]\x1b[2J") as ui:
        await ui.wait_for_cursor_on("a\ufffd\ufffd\ufffdb token=***")
        assert [row[3:] for row in ui.rows[1:4]] == lines[:3]
        assert ui.rows[0].startswith(" [/b]\ufffd[2J")
        assert "".join(ui.rows).isprintable()


async def test_wrap_and_scrolling_sideways(tmp_path):
    words = " ".join(f"word{number}" for number in range(30))
    (path := tmp_path / "a.log").write_text(f"{words}\nshort\n")
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("short")
        ui.press("k")
        await ui.wait_for_cursor_on(words)
        ui.press("w")
        await ui.wait_for_cursor_on(words[:75] + "…")
        ui.press("l", "l", "l", "l", "l")
        await ui.wait_for_cursor_on(words[-76:].strip())
        ui.find("word1 ")
        await ui.wait_for_cursor_on(words[:75] + "…")


async def test_a_20_mb_line_can_be_moved_through_and_searched(tmp_path):
    (path := tmp_path / "a.log").write_text("first\n" + "x" * 10**7 + " needle " + "x" * 10**7 + "\nlast\n")
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("last")
        ui.press("pageup", "k")
        ui.find("needle")
        await ui.wait_until(lambda: "needle" in ui.cursor)
        ui.press("g")
        await ui.wait_for_cursor_on("first")


async def test_copying_a_selection(tmp_path):
    (path := tmp_path / "a.log").write_text("one\n\x1b[31mtwo\x1b[0m password=abcdef\nthree\nfour\n")
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("four")
        ui.press("c")
        await ui.wait_until(lambda: ui.app.clipboard == "four")
        ui.press("k", "v", "k")
        await ui.wait_for_text("+  three")
        ui.press("c")
        await ui.wait_until(lambda: ui.app.clipboard == "two password=***\nthree")


async def test_switching_files(path):
    path.with_name("a.log.1.gz").write_bytes(gzip.compress(b"unpacked\n"))
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("line 1000")
        ui.press("o")
        await ui.wait_for_text("2 logs")
        ui.press("j", "enter")
        await ui.wait_for_cursor_on("unpacked")
        ui.press("p")
        await ui.wait_for_text("This is the oldest log.")
        ui.press("P")
        await ui.wait_for_cursor_on("line 1000")


async def test_a_missing_an_empty_and_an_unreadable_log_are_explained_differently(tmp_path):
    async with viewing(None) as ui:
        await ui.wait_for_text("No log is configured for blog.")
        ui.press("slash", "n", "e", "c", "o", "f", "v", "j", "G", "escape")
        await ui.wait_until(lambda: not isinstance(ui.app.screen, LogScreen))
    async with viewing(path := tmp_path / "a.log") as ui:
        await ui.wait_for_text("No log has been written yet")
        path.touch()
        await ui.wait_for_text("Nothing has been written to a.log yet.")
        append(path, "at last\n")
        await ui.wait_for_cursor_on("at last")
    os.mkfifo(path := tmp_path / "fifo")
    async with viewing(path) as ui:
        await ui.wait_for_text("This log can't be shown")


@pytest.mark.parametrize("pause", [True, False], ids=["after it", "on both sides"])
async def test_a_key_in_the_same_burst_as_a_search_is_obeyed(path, pause):
    async with viewing(path) as ui:
        await ui.wait_for_cursor_on("line 1000")
        ui.press("g")
        if pause:
            await ui.wait_for_cursor_on("line 1")
        ui.find("ERROR")
        ui.app.post_message(Key("n", "n"))
        await ui.wait_for_cursor_on("ERROR 600")


@pytest.mark.parametrize("revives", [True, False])
async def test_keys_are_answered_while_a_read_hangs(tmp_path, monkeypatch, revives):
    (tmp_path / "a.log").write_text("".join(f"line {number}\n" for number in range(50_000)))
    alive, read = threading.Event(), FileLog._pread
    monkeypatch.setattr(FileLog, "_pread", lambda *arguments: alive.wait(60) and read(*arguments))
    alive.set()
    async with viewing(tmp_path / "a.log") as ui:
        await ui.wait_for_cursor_on("line 49999")
        alive.clear()
        ui.press("g")
        await ui.wait_for_text("The log is not answering")
        if revives:
            alive.set()
            await ui.wait_for_cursor_on("line 0")
        ui.press("escape")
        await ui.wait_until(lambda: not isinstance(ui.app.screen, LogScreen))
        alive.set()
