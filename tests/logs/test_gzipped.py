import gzip
import random

import pytest

from console.logs import gzipped
from console.logs.gzipped import GzipLog

DATA = b"".join(b"line %d\n" % number for number in range(40_000))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(gzipped, "BLOCK_SIZE", 10_000)


def open_gzip(folder, packed):
    (folder / "a.gz").write_bytes(packed)
    log = GzipLog(str(folder / "a.gz"))
    log.measure()
    return log


@pytest.mark.parametrize(
    "members", [[DATA], [DATA[:10_000], DATA[10_000:77_777], b"", DATA[77_777:]], [DATA[:30_000]], [b""]], ids=len
)
def test_any_offset_reads_as_the_unpacked_file(tmp_path, members):
    data, rng = b"".join(members), random.Random(1)
    with open_gzip(tmp_path, b"".join(map(gzip.compress, members)) + b"\0" * 9) as log:
        assert (log.end, log.problem) == (len(data), "")
        for _ in range(100):
            offset, size = rng.randrange(len(data) + 9), rng.randrange(25_000)
            assert log.read(offset, size) == data[offset : offset + size]


def test_a_file_that_ends_early_gives_what_it_has_and_says_so(tmp_path):
    with open_gzip(tmp_path, gzip.compress(DATA)[:40_000]) as log:
        assert log.end > 100_000
        assert log.read(0, log.end) == DATA[: log.end]
        assert "ends early" in log.problem


def test_a_file_that_is_not_gzip_says_so(tmp_path):
    with open_gzip(tmp_path, b"plain text\n") as log:
        assert log.end == 0
        assert "is not gzip" in log.problem
