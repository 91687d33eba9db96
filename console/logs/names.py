"""Which files a pattern names, with what logrotate and its like have made of them."""

import os
from collections.abc import Iterable
from fnmatch import fnmatch
from glob import escape, glob

from console.logs.gzipped import GzipLog
from console.logs.log import FileLog, Log, LogError
from console.records.rotation import stems

_OTHER_PACKERS = {".bz2": "bzcat", ".xz": "xzcat", ".zst": "zstdcat"}


def matching(patterns: Iterable[str]) -> dict[str, bool]:
    """Each path, and whether it is an old generation: `x.log` also brings `x.log.1` and `x.log-20270104.gz`."""
    found: dict[str, bool] = {}
    for pattern in patterns:
        pattern = escape(pattern) if os.path.lexists(pattern) else pattern
        for path in glob(pattern):
            found.setdefault(path, packed(path))
        for path in glob(f"{pattern}[._-]*"):
            # Under `logs/*`, a date in a name is no sign of age unless the name is also there without it.
            if any(stem in found if path in found else fnmatch(stem, pattern) for stem in stems(path)):
                found[path] = True
    return found


def packed(path: str) -> bool:
    return path.endswith((".gz", *_OTHER_PACKERS))


def open_log(path: str, owner: int | None = None) -> Log:
    if reader := _OTHER_PACKERS.get(os.path.splitext(path)[1]):
        raise LogError(f"can't read {path}: only gzip is unpacked; use {reader}")
    return GzipLog(path, owner) if packed(path) else FileLog(path, owner)
