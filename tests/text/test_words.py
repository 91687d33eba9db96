"""Durations, times, counts and sentences, at each boundary."""

import pytest

from console.text.words import as_sentence, format_duration, ordinal, pluralize, short_duration, short_time

DAY = 86400
NOW = 1_799_067_600  # Monday 2027-01-04 13:00 UTC


@pytest.mark.parametrize(
    ("seconds", "short", "full"),
    [
        (0.4, "0s", "0.4s"),
        (59, "59s", "59s"),
        (60, "1m", "1m"),
        (3599, "59m", "59m59s"),
        (-5400, "1h", "1h30m"),
        (2 * DAY - 1, "47h", "1d23h"),
        (2 * DAY, "2d", "2d"),
        (730 * DAY, "2y", "730d"),
    ],
)
def test_a_duration_is_given_in_one_unit_or_two(seconds, short, full):
    assert (short_duration(seconds), format_duration(seconds)) == (short, full)


@pytest.mark.parametrize(
    ("days_ago", "text"),
    [(0, "13:00"), (6, "Tue 13:00"), (7, "Dec 28 13:00"), (179, "Jul 9 13:00"), (180, "2026-07-08 13:00")],
)
def test_an_older_time_is_given_more_of_its_date(days_ago, text):
    assert short_time(NOW - days_ago * DAY, "UTC", NOW) == text


def test_counts_and_ordinals():
    assert [pluralize(count, "run") for count in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
    assert [ordinal(number) for number in (2, 5, 6, 21)] == ["second", "fifth", "6th", "21st"]


@pytest.mark.parametrize(
    ("text", "sentence"),
    [("it failed", "It failed."), ("/srv/out is gone?", "/srv/out is gone?"), ("add x = { }", "Add x = { }"), ("", "")],
)
def test_a_sentence_gets_a_capital_and_a_stop_unless_they_would_mislead(text, sentence):
    assert as_sentence(text) == sentence
