import pytest
from msgspec.structs import replace

from console.tui.theme import choose_theme
from tests.tui.harness import NARROW, WIDE, RecordingBackend, console
from tests.tui.morning import DEAD_PID, HOUR, MIDNIGHT, run_record


def crash_with_text(site, text):
    """Put this text wherever other people's words can appear, and return a backend that also names the job so."""
    site.add_blog(entries=(text,))
    crash = run_record(MIDNIGHT, 0, id=text, ended_at=None, status="running", stage=text, error=text, pid=DEAD_PID)
    site.write("runs/last.json", crash)
    site.write("runs/odd.json", run_record(MIDNIGHT - HOUR, 60, status=text))
    site.write_log("blog.log", (MIDNIGHT + 1, text))
    return lambda config: RecordingBackend(replace(config, jobs=(replace(config.jobs[0], name=text),)))


@pytest.mark.parametrize("text", ["open [/srv/out] failed", "tail [/", "[ERROR] x"])
async def test_brackets_are_shown_exactly_as_written(web1, text):
    async with console(web1, crash_with_text(web1, text), WIDE) as operator:
        for keys in ("", "2", "6", "enter", "3", "4", "x", "escape a", "escape ctrl+p up"):
            await operator.press(*keys.split())
            await operator.sees(text if keys != "escape ctrl+p up" else "Commands")
        await operator.press("escape", "s")
        await operator.sees(f"Stop: {text}")


@pytest.mark.parametrize("size", [NARROW, WIDE])
async def test_ascii_mode_draws_nothing_else(morning, size):
    async with console(morning, size=size, plain=True) as operator:
        await operator.sees("> x crashed", "08:04:02 Killed")
        for keys in ("", "2 -", "3", "6", "1 enter", "2", "r", "escape ?", "escape c"):
            await operator.press(*keys.split())
            assert operator.text.isascii(), operator.text


async def test_each_theme_repaints_the_whole_screen(morning):
    def backgrounds():
        first = operator.app.screen._compositor.render_strips()[5]
        return {segment.style.bgcolor.name for segment in first}

    async with console(morning) as operator:
        for expected in ("#fbfbfb", "default", "#16171b"):
            await operator.press("t")
            await operator.until(lambda expected=expected: backgrounds() == {expected}, expected)


@pytest.mark.parametrize(
    ("environment", "theme"),
    [
        ({"TERM": "xterm-256color"}, "dark"),
        ({"TERM": "xterm", "COLORTERM": "truecolor", "COLORFGBG": "0;15"}, "light"),
        ({"TERM": "linux"}, "terminal"),
        ({"TERM": "linux", "RUNROLL_THEME": "light"}, "light"),
        ({"TERM": "xterm-256color", "RUNROLL_THEME": "dark", "NO_COLOR": "1"}, "terminal"),
    ],
)
def test_the_theme_suits_the_terminal(environment, theme):
    assert choose_theme(environment) == theme


async def test_a_message_covers_only_the_footer_and_goes_at_the_next_key(morning):
    async with console(morning) as operator:
        await operator.sees("Next:", "08:04:02 Killed")
        above = operator.text.splitlines()[:-1]
        operator.app.notify("Something to say.", timeout=600)
        await operator.until(lambda: "Something to say." in operator.footer, "the message")
        assert operator.text.splitlines()[:-1] == above
        await operator.press("j")
        await operator.until(lambda: "? Help" in operator.footer, "the keys")
