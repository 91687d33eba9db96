import os

import pytest

from console.logs.log import LogError
from console.logs.names import matching, open_log


def test_a_log_brings_its_rotations_and_no_neighbours(tmp_path):
    rotated = ["a.log.1", "a.log.2.gz", "a.log-20270104", "a.log.2027-01-04.gz", "a.log.old"]
    for name in ["a.log", "a.log.lock", "a.logger", "b.log.1", *rotated]:
        (tmp_path / name).touch()
    for pattern in ("a.log", "*.log"):
        found = {os.path.basename(path): old for path, old in matching([str(tmp_path / pattern)]).items()}
        assert found.pop("b.log.1", False) == (pattern == "*.log")
        assert found == {"a.log": False, **dict.fromkeys(rotated, True)}


def test_rotations_are_found_while_there_is_no_current_file(tmp_path):
    (tmp_path / "a.log.1").touch()
    assert matching([str(tmp_path / "a.log")]) == {str(tmp_path / "a.log.1"): True}


def test_a_path_with_brackets_is_taken_as_written(tmp_path):
    (tmp_path / "[a].log").touch()
    assert matching([str(tmp_path / "[a].log")]) == {str(tmp_path / "[a].log"): False}


def test_other_compression_is_refused_by_name():
    with pytest.raises(LogError, match="use xzcat"):
        open_log("a.log.1.xz")
