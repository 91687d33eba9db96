import pytest
from msgspec.structs import replace

from console.model.states import State
from console.model.verdict import Finding
from console.tui.theme import choose_theme
from tests.tui import boards
from tests.tui.harness import NARROW, WIDE, FakeBackend, console


def saying(text):
    """The crashed job, with this text wherever other people's words can appear."""
    blog = boards.blog()
    run = replace(blog.last_run, reason=text, id=text)
    report = replace(
        blog,
        job=replace(blog.job, name=text),
        reason=text,
        findings=(Finding(State.CRASHED, True, boards.NOW - 60, text, text, run=run),),
        runs=(run,),
        entries=(replace(blog.entries[1], id=text),),
        claimed=(text,),
        sources=(replace(blog.sources[0], problems=(text,)),),
    )
    backend = FakeBackend(boards.board_of(report))
    backend.output[text] = (text,)
    return backend


@pytest.mark.parametrize("text", ["open [/srv/out] failed", "tail [/", "[ERROR] x"])
async def test_brackets_are_shown_exactly_as_written(text):
    async with console(saying(text), WIDE) as operator:
        for keys in ("", "2", "6", "enter", "3", "4", "x", "escape a", "escape ctrl+p up"):
            await operator.press(*keys.split())
            await operator.sees(text if keys != "escape ctrl+p up" else "Commands")
        await operator.press("escape", "s")
        await operator.sees(f"Stop: {text}")


@pytest.mark.parametrize("size", [NARROW, WIDE])
async def test_ascii_mode_draws_nothing_else(size):
    async with console(size=size, plain=True) as operator:
        await operator.sees("> x crashed", "08:04:02 Killed")
        for keys in ("", "2 -", "3", "6", "1 enter", "2", "r", "escape ?", "escape c"):
            await operator.press(*keys.split())
            assert operator.text.isascii(), operator.text


async def test_each_theme_repaints_the_whole_screen():
    def grounds():
        first = operator.app.screen._compositor.render_strips()[5]
        return {segment.style.bgcolor.name for segment in first}

    async with console() as operator:
        for expected in ("#fbfbfb", "default", "#16171b"):
            await operator.press("t")
            await operator.until(lambda expected=expected: grounds() == {expected}, expected)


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


async def test_a_message_covers_only_the_footer_and_goes_at_the_next_key():
    async with console() as operator:
        await operator.sees("Next:", "08:04:02 Killed")
        above = operator.text.splitlines()[:-1]
        operator.app.notify("Something to say.", timeout=600)
        await operator.until(lambda: "Something to say." in operator.footer, "the message")
        assert operator.text.splitlines()[:-1] == above
        await operator.press("j")
        await operator.until(lambda: "? Help" in operator.footer, "the keys")
