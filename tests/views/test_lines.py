"""Fitting and wrapping styled lines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.views.lines import fit, heading_line, pad, plain_text, spread, styled, width_of, wrap


@pytest.mark.parametrize(
    ("text", "width", "shown"),
    [
        ("backup", 6, "backup"),
        ("backup", 5, "back…"),
        ("日本語", 5, "日本…"),
        ("日本語", 4, "日 …"),
        ("a\x1bc", 9, "a\ufffdc"),
    ],
)
def test_fit_cuts_by_cells_and_ends_in_an_ellipsis(text, width, shown):
    assert plain_text(fit(styled(text), width)) == shown


def test_wrap_breaks_between_words_and_hangs_under_its_lead():
    lines = wrap(styled("one two ") + styled("three /a/very/long/path", "bad"), 14, styled("Fix: "))
    assert [plain_text(line).rstrip() for line in lines] == [
        "Fix: one two",
        "     three",
        "     /a/very/l",
        "     ong/path",
    ]
    assert lines[1][-1][1] == "bad"


def test_a_secret_is_masked_before_it_can_be_split():
    lines = wrap(styled("GET https://hc-ping.com/0123456789abcdefghij"), 12)
    assert "".join(map(plain_text, lines)) == "GET https://hc-ping.com/***"


@given(st.text(), st.text(), st.integers(12, 60))
def test_nothing_is_ever_wider_than_asked(one, other, width):
    assert width_of(pad(styled(one) + styled(other), width)) == width
    assert width_of(spread(styled(one), styled(other), width)) <= width
    assert width_of(heading_line(styled(one), width)) == width
    assert all(width_of(line) <= width for line in wrap(styled(one) + styled(other, "bad"), width))
