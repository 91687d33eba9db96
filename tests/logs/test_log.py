import os

import pytest

from console.logs.lines import read_lines
from console.logs.log import KEPT_AFTER_ROTATION, FileLog, LogError

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
OTHER = 54321


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.log").write_text("one\ntwo\n")
    return tmp_path / "a.log"


def texts(log):
    while log.poll():
        pass
    return [line.text for line in read_lines(log, log.start)]


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def test_a_character_split_across_writes_comes_whole(path):
    with FileLog(str(path)) as log:
        assert not log.poll()
        append(path, "é".encode()[:1])
        assert texts(log)[-1] == "\ufffd"
        append(path, "é".encode()[1:] + b"\n")
        assert texts(log) == ["one", "two", "é"]


def test_a_renamed_log_is_read_to_its_end_before_the_new_one(path):
    with FileLog(str(path)) as log:
        old = path.rename(path.with_suffix(".1"))
        assert texts(log) == ["one", "two"]
        path.touch()
        append(old, b"late\n")
        assert texts(log) == ["one", "two", "late"]
        append(old, b"later")
        append(path, b"new\n")
        assert texts(log) == ["one", "two", "late", "later", "--- the log was rotated here ---", "new"]
        assert log.breaks == {19}


@pytest.mark.parametrize("after", ["", "1\n", "ONE\nTWO\n", "a good deal longer than before\n"])
def test_truncation_is_marked_however_far_it_has_regrown(path, after):
    os.utime(path, (1, 1))
    with FileLog(str(path)) as log:
        path.write_text(after)
        assert texts(log) == ["one", "two", "--- the log was truncated here ---", *after.splitlines()]


def test_only_the_end_of_the_old_file_is_kept_and_offsets_hold(path):
    path.write_text("".join(f"line {number:06}\n" for number in range(50_000)))
    with FileLog(str(path)) as log:
        end = log.end
        path.write_text("new\n")
        lines = texts(log)
        assert end - KEPT_AFTER_ROTATION <= log.start < end
        assert lines[0] == f"line {log.start // 12:06}"
        assert [line.text for line in read_lines(log, end)] == ["--- the log was truncated here ---", "new"]


def test_what_is_not_a_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for path in (tmp_path / "fifo", tmp_path, "/dev/zero"):
        with pytest.raises(LogError, match="not a regular file"):
            FileLog(str(path))
    with pytest.raises(LogError, match="No such file"):
        FileLog(str(tmp_path / "none"))


def test_a_link_is_followed_only_where_the_config_named_the_path(path):
    link = path.with_name("current")
    link.symlink_to(path)
    with FileLog(str(link)) as log:
        assert texts(log) == ["one", "two"]
    with pytest.raises(LogError, match="symbolic link"):
        FileLog(str(link), owner=os.geteuid())


@as_root
def test_root_is_not_led_to_a_file_that_the_user_does_not_own(path):
    link, folder = path.with_name("link"), path.with_name("folder")
    link.symlink_to(path)
    folder.symlink_to(path.parent)
    for planted in (link, folder):
        os.lchown(planted, OTHER, OTHER)
    cases = [(path, OTHER), (link, None), (folder / path.name, None)]
    for named, owner in cases:
        with pytest.raises(LogError, match="not its user's own"):
            FileLog(str(named), owner)
    os.chown(path, OTHER, OTHER)
    for named, owner in cases:
        FileLog(str(named), owner).close()
