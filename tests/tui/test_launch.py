"""What only a real terminal can show: the bytes that reach it, and what happens when it goes away."""

import base64
import json
import re
import signal
import sys
import time

import pytest

from console.text.words import iso
from tests.tui.terminal import Terminal

HOSTILE = ("\x1b[2J", "\x1b]0;title\x07", "\x1bc", "\x9b31m", "\x00", "\u202e")
RESTORED = b"\x1b[?1049l"


@pytest.fixture
def start(tmp_path):
    def start(*options, error="disk full", entry="t-1", prelude="", **terminal):
        began = time.time() - 600
        run = {"id": "r1", "started_at": iso(began), "ended_at": iso(began + 5), "status": "failed", "error": error}
        (tmp_path / "runs.jsonl").write_text(json.dumps(run) + "\n")
        (tmp_path / "queue.json").write_text(json.dumps([{"id": entry, "status": "processing"}]))
        (tmp_path / "out.log").write_text(f"{iso(began + 1)} logged {error}\n", encoding="utf-8")
        config = tmp_path / "config.toml"
        config.write_text(
            'state_dir = "state"\n[jobs.export]\nledger = "runs.jsonl"\nqueue = "queue.json"\nlogs = "out.log"\n'
        )
        config.chmod(0o600)
        program = f"{prelude}\nfrom console.cli.main import main\nmain()"
        return Terminal("-c", program, "--config", str(config), *options, **terminal)

    return start


@pytest.mark.parametrize("key", ["q", "\x03"])
def test_quitting_restores_the_screen(start, key):
    with start() as terminal:
        terminal.sees("disk full")
        terminal.press(key)
        assert terminal.exit_code() == 0
        assert RESTORED in terminal.output


@pytest.mark.parametrize("controlling", [True, False], ids=["with SIGHUP", "without"])
def test_it_exits_when_the_terminal_closes(start, controlling):
    with start(controlling=controlling) as terminal:
        terminal.sees("disk full")
        terminal.close()
        assert terminal.exit_code() == 128 + signal.SIGHUP


@pytest.mark.parametrize("idle", [0, 1], ids=["while it paints", "once it is idle"])
def test_a_signal_restores_the_screen(start, idle):
    with start() as terminal:
        terminal.sees("disk full")
        time.sleep(idle)
        terminal.process.terminate()
        assert terminal.exit_code() == 128 + signal.SIGTERM
        assert RESTORED in terminal.output


def test_no_escape_in_a_record_or_a_log_reaches_the_terminal(start):
    nasty = "a" + "".join(HOSTILE) + "z"
    with start(error=nasty, entry=nasty, size=(160, 45)) as terminal:
        terminal.sees("logged a")
        for keys, shown in (("2", "Started"), ("6", "WHAT"), ("1\r", "Summary"), ("3", "CLAIMED"), ("c", "clipboard")):
            terminal.press(keys)
            terminal.sees(shown)
        copied = base64.b64decode(re.search(rb"\x1b\]52;c;([^\x07]*)", terminal.output)[1])
        assert [each for each in HOSTILE if each.encode() in terminal.output + copied] == []


def test_keys_that_arrive_together_over_a_slow_link_all_count(start):
    with start() as terminal:
        terminal.sees("disk full")
        terminal.press("/quarterly\r")
        terminal.sees('Nothing matches "quarterly"')


@pytest.mark.parametrize("gap", [None, 0.03], ids=["in one read", "in two"])
def test_esc_still_cancels_when_enter_arrives_with_it(start, gap):
    with start() as terminal:
        terminal.sees("disk full")
        terminal.press("a")
        terminal.sees("Acknowledge: export")
        if gap:
            terminal.press("\x1b")
            time.sleep(gap)
        terminal.press("\r" if gap else "\x1b\r")
        terminal.sees("Summary", patience=10)  # Enter opened the job
        assert "Acknowledged" not in terminal.words()


def test_arrows_and_editing_by_words_are_not_taken_for_esc(start):
    with start() as terminal:
        terminal.sees("disk full")
        terminal.press("/one tw\x1b[D\x1bOCo\x1bbx\r")
        terminal.sees('Nothing matches "one xtwo"')


def colours(terminal):
    """Return the colour codes that were sent, leaving out those for bold, reverse and the like."""
    codes = {code for sgr in re.findall(rb"\x1b\[([0-9;]*)m", terminal.output) for code in sgr.split(b";")}
    return {int(code) for code in codes if code} - {0, 1, 2, 4, 7, 22, 27, 39, 49}


def test_no_color_sends_none_and_state_and_selection_still_show(start):
    with start(NO_COLOR="1") as terminal:
        terminal.sees("▌ ✗ failed")
        terminal.sees("[1 Jobs]")
        terminal.press("a")
        terminal.sees("Mute for")
        assert colours(terminal) == set()


def test_the_linux_console_gets_ascii_and_its_own_colours(start):
    with start(TERM="linux") as terminal:
        terminal.sees("> x failed")
        assert terminal.output.isascii()
        assert {31} <= colours(terminal) <= set(range(30, 38))


def test_a_crash_shows_no_local_variables(start):
    prelude = """
from console.tui.home import HomeScreen
def broken(self):
    held = "swordfish"[::-1]
    raise ValueError("a fault in the console")
HomeScreen.action_open = broken
"""
    with start(prelude=prelude) as terminal:
        terminal.sees("disk full")
        terminal.press("\r")
        assert terminal.exit_code() == 1
        assert "ValueError: a fault in the console" in terminal.words()
        assert "hsifdrows" not in terminal.words()


def test_a_changed_source_shows_by_itself(start, tmp_path):
    with start() as terminal:
        terminal.sees("1 needs attention")
        (tmp_path / "queue.json").write_text("[]")
        with (tmp_path / "runs.jsonl").open("a") as ledger:
            ledger.write(json.dumps({"id": "r2", "started_at": iso(time.time() - 9), "status": "ok"}) + "\n")
        terminal.sees("All well")


def test_the_first_screen_loads_nothing_heavy(start):
    prelude = """
import atexit, sys
heavy = ("httpx", "console.backend.actions", "console.tui.logs.screen", "console.tui.job")
atexit.register(lambda: print("loaded:", [name for name in heavy if name in sys.modules]))
"""
    with start(prelude=prelude) as terminal:
        terminal.sees("disk full")
        terminal.press("q")
        terminal.sees("loaded: []")


def test_ctrl_z_goes_to_the_shell_even_under_another_program(tmp_path):
    (tmp_path / "config.toml").touch(0o600)
    console = [sys.executable, "-c", "from console.cli.main import main; main()", "--config", f"{tmp_path}/config.toml"]
    script = '("$@"; true); echo "in the shell"; read; fg'
    with Terminal("-m", "-c", script, "bash", *console, program="bash") as terminal:
        terminal.sees("No jobs")
        terminal.press("\x1a")
        terminal.sees("in the shell")
        terminal.sees(RESTORED.decode())
        terminal.press("\n")
        terminal.sees("No jobs")
        terminal.press("q")
        assert terminal.exit_code() == 0


def test_ctrl_z_with_no_shell_to_continue_it_only_says_so(start):
    with start() as terminal:
        terminal.sees("disk full")
        terminal.press("\x1a")
        terminal.sees("There is no shell here")
