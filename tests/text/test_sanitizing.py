"""Masking secrets and control characters."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.text.sanitizing import redact, register_secrets, sanitize


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_nothing_that_a_terminal_would_obey_gets_through(text):
    assert not [char for char in sanitize(text) if unicodedata.category(char) in ("Cc", "Cf", "Cs")]


@pytest.mark.parametrize(
    "text",
    ["open [/srv/out] failed", "naïve 日本語", "run_key=blog:2027", "max_tokens: 5", "TOKEN=$TOKEN", "key: blog"],
)
def test_ordinary_text_is_left_as_written(text):
    assert sanitize(text) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://app:hunter2@db/x", "postgres://***@db/x"),
        ("ssh://ops@db1:2222 ssh://ops:hunter2@db1", "ssh://ops@db1:2222 ssh://***@db1"),
        ("curl https://hc-ping.com/abc/start ok", "curl https://hc-ping.com/*** ok"),
        ("DB_PASSWORD=hunter2 ./run", "DB_PASSWORD=*** ./run"),
        ('{"api_key": "abc def"}', '{"api_key": ***}'),
        ("Authorization: Bearer abcdef123456", "Authorization: Bearer ***"),
    ],
)
def test_credentials_are_known_by_their_shape(text, masked):
    assert redact(text) == masked


def test_a_registered_secret_is_masked_anywhere():
    register_secrets(["plum-orchard-91", "1"])
    assert redact("1 plum-orchard-91") == "1 ***"
