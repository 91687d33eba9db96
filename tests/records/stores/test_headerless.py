"""CSV and TSV with no header."""

import pytest

from tests.records.samples import at, outcomes, read_entries, read_runs


@pytest.mark.parametrize(
    "text",
    [
        f"{at(0)},ok,12\n{at(5)},failed,0\n",
        f"Backup runs\n\nOK\t{at(0)}\r\n# by hand\nFAILED\t{at(5)}\tdisk full, again",
        "2027-01-04;08:00:00;success;1,5\n2027-01-04;08:05:00;error;2,5\n",
        '1799049600|ok\n1799049900|failed|"a|b"\n',
    ],
)
def test_columns_are_found_by_their_values(tmp_path, text):
    (tmp_path / "runs.csv").write_bytes(text.encode())
    assert outcomes(read_runs(tmp_path / "runs.csv")) == [(0, "ok"), (5, "failed")]


def test_columns_are_named_by_number(tmp_path):
    (tmp_path / "runs.tsv").write_text("".join(f"{at(minute)}\t{code}\n" for minute, code in enumerate("00002")))
    assert read_runs(tmp_path / "runs.tsv").report.problems
    reading = read_runs(tmp_path / "runs.tsv", fields=(("exit_code", "column 2"),))
    assert outcomes(reading)[-2:] == [(3, "ok"), (4, "failed")]


def test_a_wider_row_far_down_still_shows_its_failure(tmp_path):
    rows = [f"{at(minute)},ok\n" for minute in range(50)]
    (tmp_path / "runs.csv").write_text("".join(rows) + f"{at(50)},failed,disk full\n")
    assert outcomes(read_runs(tmp_path / "runs.csv"))[-1] == (50, "failed")


def test_an_entry_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "q.csv").write_text("a,processing\nb,error\nc,pending\n")
    reading = read_entries(tmp_path / "q.csv")
    assert ([entry.status for entry in reading.items], reading.report.problems) == (
        ["processing", "error", "pending"],
        (),
    )


def test_a_total_below_the_rows_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "runs.csv").write_text(f"{at(0)},ok,12\n{at(5)},failed,0\nTotal,ok,12\n")
    reading = read_runs(tmp_path / "runs.csv")
    assert ([run.outcome for run in reading.items], "line 3" in reading.report.problems[0]) == (["ok", "failed"], True)
