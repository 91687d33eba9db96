import os

import pytest

from console.host.rotation import RotatedNames, glob_with_rotations


def test_a_log_brings_its_rotations_and_no_neighbours(tmp_path):
    rotated = ["a.log.1", "a.log.2.gz", "a.log-20270104", "a.log.2027-01-04.gz", "a.log.old"]
    for name in ["a.log", "a.log.lock", "a.logger", "b.log.1", *rotated]:
        (tmp_path / name).touch()
    for pattern in ("a.log", "*.log"):
        found = {os.path.basename(path): old for path, old in glob_with_rotations([str(tmp_path / pattern)]).items()}
        assert found.pop("b.log.1", False) == (pattern == "*.log")
        assert found == {"a.log": False, **dict.fromkeys(rotated, True)}


def test_rotations_are_found_while_there_is_no_current_file(tmp_path):
    (tmp_path / "a.log.1").touch()
    assert glob_with_rotations([str(tmp_path / "a.log")]) == {str(tmp_path / "a.log.1"): True}


def test_a_path_with_brackets_is_taken_as_written(tmp_path):
    (tmp_path / "[a].log").touch()
    assert glob_with_rotations([str(tmp_path / "[a].log")]) == {str(tmp_path / "[a].log"): False}


def test_a_higher_number_and_an_earlier_date_are_older():
    numbered, dated = ["a.log.1", "a.2.log", "a.log.10.bz2"], ["b.log-20270104", "b-20270103.log.gz"]
    names = RotatedNames([*reversed(numbered + dated), "a.log", "a.log.lock"])
    for name, newest_first in [("a.log", numbered), ("b.log", dated)]:
        ages = names.ages(name)
        assert sorted(ages, key=ages.get) == newest_first


@pytest.mark.parametrize(
    ("names", "series"),
    [
        (["cron.4.gz", "cron.2.gz", "cron.1", "cron", "cron.log.3"], ["cron.1", "cron.2.gz"]),
        (["cron.1.gz", "cron.1", "cron.0", "cron.2.xz"], ["cron.0", "cron.1"]),
        (["cron-20270103.gz", "cron-20270104"], ["cron-20270104", "cron-20270103.gz"]),
        (["cron.2"], []),
    ],
)
def test_a_series_stops_at_a_missing_number(names, series):
    assert RotatedNames(names).unbroken_series("cron") == series
