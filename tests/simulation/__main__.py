"""Play many histories on every core, or replay one and print its story."""

import argparse
import multiprocessing
import os
import sys
import time

from tests.simulation.history import play

STORIES_SHOWN = 3
PROGRESS_EVERY = 30  # seconds


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--histories", type=int, default=1000, help="how many to play")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, help="replay only this history")
    options = parser.parse_args()
    if options.seed is None:
        return soak(range(options.first, options.first + options.histories), options.processes)
    result = play(options.seed, with_story=True)
    print(f"{result.story}\n\n{result.fault or 'Every promise was kept.'}")
    return int(result.fault is not None)


def soak(seeds, processes):
    began = reported = time.monotonic()
    faults = 0
    with multiprocessing.Pool(processes) as pool:
        results = pool.imap(play, seeds, chunksize=20) if processes > 1 else map(play, seeds)
        for played, result in enumerate(results, 1):
            if result.fault:
                faults += 1
                report(result, with_story=faults <= STORIES_SHOWN)
            if time.monotonic() - reported > PROGRESS_EVERY:
                reported = time.monotonic()
                minutes_left = (reported - began) / played * (len(seeds) - played) / 60
                print(f"{played:,} of {len(seeds):,}, {faults} failed, {minutes_left:.0f} min to go", flush=True)
    print(f"{len(seeds):,} histories in {time.monotonic() - began:.0f} s, {faults} failed")
    return int(faults > 0)


def report(result, with_story):
    if with_story:
        print(f"\n{result.story}\n\nTo replay it: python -m tests.simulation --seed {result.seed}")
    print(f"seed {result.seed}: {result.fault}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
