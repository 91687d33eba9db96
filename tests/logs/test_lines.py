import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.logs.display import plain_line
from console.logs.lines import PIECE_SIZE, SCAN_SIZE, line_at, line_end, read_lines, tail_offset
from console.logs.log import FileLog


def backwards(log, offset):
    """As the viewer scrolls up."""
    while offset > 0 and (line := line_at(log, offset - 1)):
        yield line
        offset = line.start


def open_with(folder, data):
    (folder / "a.log").write_bytes(data)
    return FileLog(str(folder / "a.log"))


lengths = st.one_of(st.integers(0, 600), st.integers(PIECE_SIZE - 3, PIECE_SIZE + 3), st.integers(0, 5 * PIECE_SIZE))


@settings(max_examples=60)
@given(st.lists(st.tuples(lengths, st.sampled_from(["x", "é", "日", "token=abcdef "])), max_size=6), st.booleans())
def test_both_directions_agree_and_lose_nothing(tmp_path, parts, ended):
    data = "\n".join(text * (size // len(text.encode())) for size, text in parts).encode() + b"\n" * ended
    with open_with(tmp_path, data) as log:
        lines = list(read_lines(log, 0))
        assert b"".join(line.data for line in lines) == data
        assert list(backwards(log, log.end)) == lines[::-1]
        for line in lines:
            assert line_at(log, line.start) == line_at(log, line.end - 1) == line
            assert len(line.data) < 3 * PIECE_SIZE
            assert "\ufffd" not in line.text


def test_a_20_mb_line_is_read_in_bounded_pieces(tmp_path):
    class CountingLog(FileLog):
        total = 0

        def read(self, offset, size):
            self.total += size
            return super().read(offset, size)

    open_with(tmp_path, b"first\n" + b"x" * 20_000_000 + b"\nlast\n").close()
    with CountingLog(str(tmp_path / "a.log")) as log:
        lines = backwards(log, log.end)
        assert next(lines).text == "last"
        assert set(next(lines).text) == {"x"}
        assert line_at(log, 10_000_000).data == b"x" * PIECE_SIZE
        assert log.total < 500_000
        assert line_end(log, 6) == 20_000_007


@pytest.mark.parametrize("before", range(0, 40, 3))
def test_a_cut_never_splits_a_secret(tmp_path, before):
    with open_with(
        tmp_path, b"." * (PIECE_SIZE - before) + b" password=correct-horse-battery " + b"." * PIECE_SIZE
    ) as log:
        assert "".join(plain_line(line.text) for line in read_lines(log, 0)).strip(". ") == "password=***"


def test_a_stray_byte_is_marked(tmp_path):
    with open_with(tmp_path, b"a\xffb\r\n") as log:
        assert [line.text for line in read_lines(log, 0)] == ["a\ufffdb"]


@pytest.mark.parametrize(
    ("data", "count", "expected"),
    [
        (b"a\nb\nc\n", 2, b"b\nc\n"),
        (b"a\nb\nc", 2, b"b\nc"),
        (b"a\nb\n", 9, b"a\nb\n"),
        (b"a\nb\n", 0, b""),
        (b"\n\n\n", 2, b"\n\n"),
        (b"", 3, b""),
        pytest.param(b"a\n" + b"x" * 2 * SCAN_SIZE + b"\nb\n", 2, b"x" * 2 * SCAN_SIZE + b"\nb\n", id="long"),
    ],
)
def test_tail_offset_is_where_the_last_lines_begin(tmp_path, data, count, expected):
    with open_with(tmp_path, data) as log:
        assert data[tail_offset(log, count, 0, log.end) :] == expected
