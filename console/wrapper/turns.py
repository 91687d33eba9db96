"""Late runs take turns, so that a host which has just come back is not given all its work at once."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from console.host.locks import open_lock_file, try_lock
from console.logs.run_logs import print_notice

LONGEST_WAIT = 1800.0  # one late run that hangs must not keep all the others from ever running


@contextmanager
def late_turn(state_dir: str, max_parallel: int) -> Iterator[None]:
    deadline = time.monotonic() + LONGEST_WAIT
    with ExitStack() as stack:
        seats = [stack.enter_context(open_lock_file(state_dir, f".late-{n}")) for n in range(min(max_parallel, 64))]
        if os.isatty(2) and not any(map(try_lock, seats)):
            print_notice("runroll: this run is late, and waits its turn behind another that is (see max_parallel)")
        while not any(map(try_lock, seats)) and time.monotonic() < deadline:
            time.sleep(0.1)
        yield
