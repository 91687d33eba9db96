import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from console.logs.log import FileLog
from console.logs.timestamps import TimestampReader
from console.text.words import iso

AT = datetime(2027, 1, 4, 13, 0, 5, tzinfo=UTC).timestamp()
READER = TimestampReader(ZoneInfo("America/New_York"), modified=AT + 3600)


@pytest.mark.parametrize(
    "line",
    [
        "2027-01-04T13:00:05Z started",
        "2027-01-04T14:00:05.000+01:00 started",
        "2027-01-04T14:00:05+0100 blog[41]: started",
        "2027-01-04 08:00:05,000 - INFO - started",
        "2027-01-04 13:00:05 UTC [77] LOG: started",
        "[2027/01/04 08:00:05] started",
        "\x1b[2m2027-01-04\x1b[0m 08:00:05 started",
        "INFO 20270104T130005Z started",
        "Jan  4 08:00:05 web1 blog[41]: due at 2020-01-01 00:00:00",
        "Mon Jan  4 08:00:05 EST 2027 started",
        "Mon Jan  4 13:00:05 UTC 2027",
        "[Mon Jan 04 08:00:05.000 2027] started",
        "Mon, 04 Jan 2027 13:00:05 GMT started",
        "Jan 04, 2027 8:00:05 AM org.example.Job run",
        '10.0.0.1 - - [04/Jan/2027:14:00:05 +0100] "GET /"',
        f"{AT:.0f} started",
        f'{{"due":"2020-01-01T00:00:00Z","ts":{AT:.0f}000}}',
        '{"message": "a message that is long enough to push it along", "time": "2027-01-04T13:00:05Z"}',
    ],
)
def test_each_spelling_of_a_timestamp_is_read(line):
    assert READER.time_of(line.encode()) == AT


@pytest.mark.parametrize(
    "line", ["", "08:00:05 no date", "2027-13-45 08:00:05", "Feb 30 08:00:05", "x" * 60 + " due 2027-01-04T13:00:05Z"]
)
def test_a_line_with_no_valid_leading_timestamp_has_no_time(line):
    assert READER.time_of(line.encode()) is None


def test_a_december_syslog_line_read_in_january_is_last_years():
    assert iso(READER.time_of(b"Dec 31 12:00:00 web1 x")) == "2026-12-31T17:00:00Z"


def test_bisection_finds_what_reading_it_all_would(tmp_path):
    rng, data, stamped, time = random.Random(3), "no stamp yet\n", [], AT
    for number in range(3000):
        time += rng.choice([0, 0, 1, 60])
        stamped.append((time, len(data)))
        data += f"{iso(time)} line\n" + "    at a.Frame\n" * (2500 if number == 1500 else rng.choice([0, 0, 9]))
    (tmp_path / "a.log").write_text(data)
    with FileLog(str(tmp_path / "a.log")) as log:
        for wanted in [0, AT, time, time + 1, stamped[1500][0] + 1, *(rng.uniform(AT, time) for _ in range(40))]:
            assert READER.find(log, wanted) == next((offset for at, offset in stamped if at >= wanted), len(data))


def test_a_log_with_no_stamps_is_only_sampled(tmp_path):
    (tmp_path / "a.log").touch()
    with open(tmp_path / "a.log", "r+b") as file:
        file.truncate(2**34)  # sparse
    with FileLog(str(tmp_path / "a.log")) as log:
        assert READER.find(log, AT) == 2**34
