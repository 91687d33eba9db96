"""Times runroll on generated data, and prints Markdown tables."""

import argparse
import os
import platform
import sys
import time
from contextlib import nullcontext
from importlib.metadata import version
from statistics import median
from tempfile import TemporaryDirectory

from tests.bench import database_rows, fleet_rows, other_rows, target_rows
from tests.bench.harness import Harness
from tests.bench.report import cells, duration, table

ROWS = {row.__name__: row for row in (*target_rows.ROWS, *database_rows.ROWS, *fleet_rows.ROWS, *other_rows.ROWS)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all of: {' '.join(ROWS)}")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the data in this folder and reuse it, for profiling")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - ROWS.keys():
        parser.error(f"there is no row {min(unknown)}; they are {', '.join(ROWS)}")

    began, load = time.monotonic(), os.getloadavg()[0]
    with nullcontext(arguments.keep) if arguments.keep else TemporaryDirectory(prefix="runroll-bench-") as folder:
        harness = Harness(os.path.abspath(folder))
        harness.warm_up()
        tables = [measure(harness, name) for name in arguments.rows or ROWS]
    print(
        f"Python {platform.python_version()}, Textual {version('textual')}, {platform.system()} on {os.cpu_count()}"
        f" cores. Load average {load:.1f} before and {os.getloadavg()[0]:.1f} after; it took"
        f" {duration(time.monotonic() - began)}.",
        *tables,
        sep="\n\n",
    )


def measure(harness, name):
    """Run one row, and return its table. Its floor is sampled between its results, so that both feel the same load."""
    results, floors = [], [harness.floor() for _ in range(3)]
    for result in ROWS[name](harness):
        results.append(result)
        if len(floors) < 12:
            floors.append(harness.floor())
        print(name, *filter(None, cells(result, median(floors))), sep=" | ", file=sys.stderr)
    floor = median(floors)
    return f"### {ROWS[name].__doc__}\n\nRow `{name}`; floor {duration(floor)}.\n\n{table(results, floor)}"


main()
