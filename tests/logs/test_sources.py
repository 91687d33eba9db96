import pytest

from console.logs.log import LogError
from console.logs.sources import open_log


def test_other_compression_is_refused_by_name():
    with pytest.raises(LogError, match="use xzcat"):
        open_log("a.log.1.xz")
