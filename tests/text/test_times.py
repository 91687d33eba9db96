"""Reading times as other programs write them."""

import random
from contextlib import suppress
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from console.text.times import parse_time

NEW_YORK = ZoneInfo("America/New_York")
MOMENT = 1_799_067_600  # 2027-01-04 08:00 in New York, 13:00 UTC
SPELLINGS = [
    *("2027-01-04T13:00:00Z", "2027-01-04T14:00:00+01:00", "2027-01-04T14:00:00+0100", "2027-01-04 08:00"),
    *("2027-01-04T13:00:00.000000000Z", "2027-01-04 08:00:00,000", "20270104T130000Z", "2027-01-04t13:00:00z"),
    *("2027/01/04 08:00", "2027.01.04 08:00:00", "2027-1-4 8:00", "2027-01-04_08-00-00", " 2027-01-04 13:00:00 UTC "),
    *("2027-01-04 13:00:00 +0000 UTC", "2027-01-04 14:00:00 +0100 CET m=+0.01", "2027-01-04 14:00 GMT+1"),
    *("4 Jan 2027 08:00", "Jan 4, 2027 8:00 AM", "Monday, January 4, 2027 at 8:00 AM", "04-Jan-2027 08:00"),
    *("Mon, 04 Jan 2027 13:00:00 GMT", "Mon, 04 Jan 2027 05:00:00 -0800", "[04/Jan/2027:13:00:00 +0000]"),
    *("Mon Jan  4 13:00:00 UTC 2027", "Mon Jan  4 08:00:00 EST 2027", "Mon Jan  4 14:00:00 CET 2027"),
    *("Mon Jan  4 08:00:00 2027", "Mon Jan  4 01:00:00 PM UTC 2027", "Mon 04 Jan 2027 01:00:00 PM UTC"),
    *("Mon Jan  4 16:00:00 +03 2027", "Mon Jan  4 10:00:00 -03 2027", "Mon Jan  4 05:00:00 PST 2027"),
    *("Mon 2027-01-04 13:00:00 UTC", "Mon Jan 04 2027 14:00:00 GMT+0100 (Central European Standard Time)"),
    *(MOMENT, float(MOMENT), str(MOMENT), MOMENT * 10**3, MOMENT * 10**6, str(MOMENT * 10**9), "20270104080000"),
    *(
        "202701040800",
        "20270104-080000",
        "20270104_080000",
        datetime(2027, 1, 4, 8),
        datetime(2027, 1, 4, 13, tzinfo=UTC),
    ),
]


@pytest.mark.parametrize("value", SPELLINGS)
def test_one_moment_in_many_spellings(value):
    assert parse_time(value, NEW_YORK) == MOMENT


@pytest.mark.parametrize("value", ["2027-01-04", "4 Jan 2027", "20270104", date(2027, 1, 4)])
def test_a_date_is_its_midnight(value):
    assert parse_time(value, NEW_YORK) == MOMENT - 8 * 3600


@pytest.mark.parametrize("value", [None, "", " - ", 0, "0", 0.0, "NULL", "0001-01-01T00:00:00Z", "1970-01-01 00:00"])
def test_a_value_that_means_no_time_gives_none(value):
    assert parse_time(value, NEW_YORK) is None


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ("01/04/2027 08:00", "which is the day and which the month; set time_format"),
        ("13.01.2027", "which is the day and which the month"),
        ("1-4-27 08:00", "which is the day and which the month"),
        ("01 04 2027 08:00", "can be told apart"),
        ("2027/13/01", "without guessing"),
        ("Jan 2027", "can be told apart"),
        ("Jan  4 08:00:00", "four-digit year"),
        ("Mon Feb 30 08:00:00 UTC 2027", "without guessing"),
        ("Mon Jan  4 08:00:00 IST 2027", "could mean several; set `timezone`"),
        (42, "not a time in seconds"),
        (-5, "not a time in seconds"),
        (float("nan"), "not a time"),
        (10**400, "not a time"),
        (True, "not a time"),
        ("2" * 500, "too long"),
    ],
)
def test_what_would_take_a_guess_is_refused(value, why):
    with pytest.raises(ValueError, match=why):
        parse_time(value, NEW_YORK)


def test_an_abbreviation_is_read_in_the_sources_own_zone():
    assert parse_time("Mon Jan  4 18:30:00 IST 2027", ZoneInfo("Asia/Kolkata")) == MOMENT
    first, second = (parse_time(f"Sun Nov  7 01:30:00 {name} 2027", NEW_YORK) for name in ("EDT", "EST"))
    assert second - first == 3600


def test_time_format_settles_day_and_month():
    assert parse_time("04/01/2027 08:00", NEW_YORK, "%d/%m/%Y %H:%M") == MOMENT
    assert parse_time("01/04/2027 08:00", NEW_YORK, "%m/%d/%Y %H:%M") == MOMENT
    assert parse_time("2027-01-04T13:00:00Z", NEW_YORK, "%m/%d/%Y %H:%M") == MOMENT
    with pytest.raises(ValueError, match="does not fit time_format"):
        parse_time("13/01/2027 08:00", NEW_YORK, "%m/%d/%Y %H:%M")
    with pytest.raises(ValueError, match="has no year"):
        parse_time("Jan 4 08:00", NEW_YORK, "%b %d %H:%M")


def test_mangled_times_give_a_time_or_a_refusal():
    rng = random.Random(1)
    for _ in range(4000):
        text = list(str(rng.choice(SPELLINGS)))
        for _ in range(rng.randint(1, 4)):
            text[(spot := rng.randrange(len(text) + 1)) : spot + rng.randint(0, 2)] = rng.choice("09:-+/. TZé٣\0")
        with suppress(ValueError):
            time = parse_time("".join(text), NEW_YORK)
            assert time is None or 0 < time < 10**11
