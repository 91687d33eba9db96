"""A log's lines in a small space."""

from console.tui.screens.output import output_lines


def test_errors_stand_out_and_a_shared_date_is_left_off():
    raw = ["2027-01-04 08:00:01 \x1b[32mfetched\x1b[0m, 0 errors", "2027-01-04 08:00:02 ERROR no space", "Killed"]
    assert output_lines(raw) == [
        (("08:00:01 fetched, 0 errors", "muted"),),
        (("08:00:02 ERROR no space", "bad"),),
        (("Killed", "bad"),),
    ]


def test_dates_that_differ_are_kept():
    raw = ["2027-01-04 23:59:59 a", "2027-01-05 00:00:01 b"]
    assert [line[0][0] for line in output_lines(raw)] == raw
