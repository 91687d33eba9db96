import re
from unicodedata import category

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.logs.display import coloured_line, plain_line, styled_line
from console.text import sanitizing as text


@pytest.fixture(autouse=True)
def a_known_secret(monkeypatch):
    monkeypatch.setattr(text, "_secrets", ("hunter2hunter2",))


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("a\x1b[2J\x1b[Hb", "ab"),
        ("a\x1b]0;title\x07b", "ab"),
        ("a\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "alink"),
        ("a\x1b]52;c;never closed", "a\ufffd]52;c;never closed"),
        ("a\x1bcb\x1b(B", "ab"),
        ("a\x9b2Jb", "a\ufffd2Jb"),
        ("a\x00b\x08", "a\ufffdb\ufffd"),
        ("a\u202eb", "a\ufffdb"),
        ("10%\r99%\r", "10% 99%"),
        ("a\tb", "a\tb"),
        ("open [/srv/out] failed", "open [/srv/out] failed"),
        ("[ERROR] tail [/", "[ERROR] tail [/"),
        ("key hunter2hunter2", "key ***"),
        ("key hunter2\x1b[Khunter2", "key ***"),
        ("key hunter2\u200bhun\x00ter2", "key ***"),
    ],
)
def test_nothing_but_text_gets_through(raw, shown):
    assert plain_line(raw) == coloured_line(raw) == shown
    assert styled_line(raw).plain == shown.expandtabs()


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("\x1b[01;31mred\x1b[m ok", "\x1b[1;31mred\x1b[0m ok\x1b[0m"),
        ("\x1b[38;5;8mleft on", "\x1b[38;5;8mleft on\x1b[0m"),
        ("\x1b[8;5mconcealed", "concealed"),
        ("\x1b[31mkey hunter2\x1b[1mhunter2 \x1b[32mok", "\x1b[31mkey \x1b[1m*** \x1b[32mok\x1b[0m"),
        ("\x1b[36mtoken\x1b[0m=abcdef", "\x1b[36mtoken\x1b[0m=***\x1b[0m"),
    ],
)
def test_colours_stay_and_end_with_the_line(raw, shown):
    assert coloured_line(raw) == shown


def test_colours_become_spans():
    line = styled_line("a \x1b[31mred\x1b[0m b")
    assert [(line.plain[span.start : span.end], span.style.color.number) for span in line.spans] == [("red", 1)]


parts = ["\x1b", "[", "]", "31", "m", ";", "\x07", "\x9b", "\n", "\r", "\u202e", "hunter2", "\x1b[1m", "token=", " "]


@given(st.lists(st.sampled_from(parts) | st.text(max_size=2)).map("".join))
def test_any_line_is_safe_and_says_the_same_in_colour(raw):
    shown = plain_line(raw)
    assert not any(category(char) in ("Cc", "Cf", "Cs") for char in shown.replace("\t", ""))
    assert "hunter2hunter2" not in shown
    assert re.sub(r"\x1b\[[0-9;]+m", "", coloured_line(raw)) == shown
