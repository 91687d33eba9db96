import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from console.schedule.schedule import Schedule, explain_schedule
from console.text.words import format_duration, iso, parse_duration, short_duration
from tests.support import at

BERLIN = "Europe/Berlin"
CLOCK_CHANGES = [
    (BERLIN, "2027-03-28T01:00Z"),
    (BERLIN, "2027-10-31T01:00Z"),
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),
    ("America/Havana", "2027-11-07T05:00Z"),
    ("Pacific/Kiritimati", "2027-01-01T00:00Z"),
    ("Pacific/Pago_Pago", "2027-01-01T00:00Z"),
    ("Asia/Kathmandu", "2028-02-29T00:00Z"),
]


def slots(expression, zone, after, count):
    return [iso(slot)[5:16] for slot in islice(Schedule((expression,), zone).forward(at(after)), count)]


@pytest.mark.parametrize(
    ("expression", "zone", "after", "expected"),
    [
        ("20 2 * * *", BERLIN, "2027-03-27T12:00Z", ["03-28T01:00", "03-29T00:20"]),
        ("oncalendar:02:20", BERLIN, "2027-03-27T12:00Z", ["03-29T00:20"]),
        ("*/30 2 * * *", BERLIN, "2027-03-27T12:00Z", ["03-29T00:00"]),
        ("20 2 * * *", BERLIN, "2027-10-30T12:00Z", ["10-31T00:20", "11-01T01:20"]),
        ("20 2 * * *", BERLIN, "2027-10-31T01:05Z", ["11-01T01:20"]),
        ("*/30 * * * *", BERLIN, "2027-10-30T23:59Z", ["10-31T00:00", "10-31T00:30", "10-31T01:00", "10-31T01:30"]),
        ("oncalendar:*:0/30", BERLIN, "2027-10-30T23:59Z", ["10-31T00:00", "10-31T00:30", "10-31T02:00"]),
        ("oncalendar:*:0/30", BERLIN, "2027-10-31T01:05Z", ["10-31T02:00"]),
        ("0 6 10 * 5", "UTC", "2027-02-01T00:00Z", ["02-05T06:00", "02-10T06:00", "02-12T06:00"]),
        ("0 6 */2 * 5", "UTC", "2027-02-01T00:00Z", ["02-05T06:00", "02-19T06:00"]),
        ("0 6 * * 6-7", "UTC", "2027-02-01T00:00Z", ["02-06T06:00", "02-07T06:00", "02-13T06:00"]),
        ("0 6 * * sat-sun", "UTC", "2027-02-01T00:00Z", ["02-06T06:00", "02-07T06:00"]),
        ("*/25 * * * *", "UTC", "2027-02-01T09:59Z", ["02-01T10:00", "02-01T10:25", "02-01T10:50", "02-01T11:00"]),
        ("@monthly", "Asia/Tokyo", "2027-02-01T00:00Z", ["02-28T15:00"]),
        ("oncalendar:06:00 UTC", "Asia/Tokyo", "2027-02-01T00:00Z", ["02-01T06:00"]),
        ("0 0 31 2 *", "UTC", "2027-02-01T00:00Z", []),
    ],
)
def test_an_expression_gives_the_expected_slots(expression, zone, after, expected):
    assert slots(expression, zone, after, len(expected) or 1) == expected


def test_from_inside_the_repeated_hour_the_latest_slot_is_the_one_just_run():
    assert Schedule(("20 2 * * *",), BERLIN).latest(at("2027-10-31T01:05Z")) == at("2027-10-31T00:20Z")


@pytest.mark.parametrize(
    "expression",
    [
        "0 0 0 * * *",
        "0/5 * * * *",
        "0 0 L * *",
        "0 0 * * 1#1",
        "0 0 * * 8",
        "@DAILY",
        "every 0s",
        "every day",
        "oncalendar:*:0/60",
        "oncalendar:09:00 Europe",
        "oncalendar:",
    ],
)
def test_what_the_scheduler_would_refuse_or_misread_is_an_error(expression):
    with pytest.raises(ValueError):
        Schedule((expression,), "UTC")


def test_nine_years_of_minutes_are_counted():
    assert Schedule(("* * * * *",), BERLIN).count(at("2027-01-01T00:00Z"), at("2036-01-01T00:00Z")) == 3287 * 1440


crons = st.tuples(
    st.sampled_from(["*", "0", "20", "*/15", "15,45", "5-50/20"]),
    st.sampled_from(["*", "0", "1", "2", "23", "*/2", "0-3"]),
    st.sampled_from(["*", "*", "*/2", "1-28"]),
    st.just("*"),
    st.sampled_from(["*", "*", "0", "1-5", "sat,sun"]),
).map(" ".join)
calendars = st.sampled_from(["*:0/15", "02:20", "daily", "Sat,Sun 00,02:30", "*-*~01 23:30", "hourly"]).map(
    "oncalendar:{}".format
)
near_a_change = st.tuples(st.sampled_from(CLOCK_CHANGES), st.integers(-90000, 9000))


@given(st.lists(crons | calendars, min_size=1, max_size=2), near_a_change)
def test_forward_backward_between_and_count_agree(expressions, where):
    (zone, change), offset = where
    schedule, start = Schedule(tuple(expressions), zone), at(change) + offset
    forward = list(islice(schedule.forward(start), 30))
    assert forward == sorted(set(forward)) and forward[0] > start
    assert schedule.between(start, forward[-1]) == forward
    assert schedule.count(start, forward[-1]) == 30
    assert list(islice(schedule.backward(forward[-1]), 30)) == forward[::-1]
    assert schedule.latest(forward[0] - 1) <= start


@given(crons, st.sampled_from([each for each in CLOCK_CHANGES if "Howe" not in each[0]]))
def test_cron_agrees_with_cronsim(expression, change):
    zone, start = change[0], at(change[1]) - 86400
    expected = [
        int(each.timestamp())
        for each in islice(CronSim(expression, datetime.fromtimestamp(start, ZoneInfo(zone))), 120)
    ]
    assert list(islice(Schedule((expression,), zone).forward(start), 120)) == expected


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
@pytest.mark.parametrize(("zone", "change"), [*CLOCK_CHANGES[:4], ("UTC", "2028-02-28T00:00Z")])
@pytest.mark.parametrize("offset", [-7200, 4000])  # a manager counts from its last firing, so never from a second pass
def test_oncalendar_agrees_with_systemd(zone, change, offset):
    expressions = ["*:0/15", "02:20", "Mon..Fri 06:00", "weekly", "*-*~02 12:00", "Fri *-*-13", "00/03:00", "quarterly"]
    expressions += ["semi-annually", "06:00 UTC", "09:00 Asia/Tokyo", "*-02-29 1:2:3", "2029-01..03-01 8..10/2:00"]
    start = int(at(change)) + offset
    command = ["systemd-analyze", "calendar", "--iterations=5", f"--base-time=@{start}", *expressions]
    printed = subprocess.run(command, env={**os.environ, "TZ": zone}, capture_output=True, text=True, check=True).stdout
    for expression, block in zip(expressions, printed.split("\n\n"), strict=True):
        expected = [
            datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
            for text in re.findall(r"(?:UTC\)|elapse|#\d): \w+ (\S+ \S+) UTC", block)
        ]
        assert list(islice(Schedule((f"oncalendar:{expression}",), zone).forward(start), 5)) == expected, expression


@given(st.text("0123456789*/,-.:~@ LWmonUTCevery", max_size=24), st.sampled_from(["", "oncalendar:", "every "]))
def test_any_text_is_read_or_refused(text, prefix):
    try:
        schedule = Schedule((prefix + text,), "UTC")
    except ValueError as error:
        assert str(error)
    else:
        assert explain_schedule((prefix + text,)) and (schedule.next(0) or 1) > 0


def test_schedules_in_english():
    assert explain_schedule(("0 8 * * 1,3,5", "every 90s")) == "At 08:00 on Monday, Wednesday, and Friday; Every 1m30s"
    assert explain_schedule(("oncalendar:Mon..Fri 06:00",)) == "At 06:00 on Monday through Friday"
    assert "90" not in explain_schedule(("*/90 * * * *",))


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1H 30M", 5400), ("2d", 172800), ("1.5h", 5400)]
)
def test_a_duration_is_read_as_seconds(text, seconds):
    assert parse_duration(text) == seconds


@given(st.text("0123456789.smhdw -e", max_size=30))
def test_any_duration_is_read_or_refused(text):
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        assert "duration" in str(error) or "100 years" in str(error)
    else:
        assert seconds >= 0 and short_duration(seconds) and format_duration(seconds)
