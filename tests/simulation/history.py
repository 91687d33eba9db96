"""Playing one seeded history."""

import os
import shutil
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

from tests.simulation import (
    entry_moves,  # noqa: F401  (it adds its moves)
    key_moves,  # noqa: F401
    moves,
    product,
    verb_moves,  # noqa: F401
)
from tests.simulation.facts import Broken
from tests.simulation.world import World

IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Result(NamedTuple):
    seed: int
    fault: str | None
    story: str


def play(seed, *, with_story=False):
    """Play a history. Its story is told if it has a fault, or is asked for."""
    folder = Path(tempfile.mkdtemp(prefix="runroll-simulation-", dir=IN_MEMORY)).resolve()
    world, fault = World(seed, folder), None
    product.use(world)
    try:
        _play_moves(world)
    except Broken as broken:
        fault = str(broken)
    except Exception as error:
        world.say(traceback.format_exc())
        fault = f"{type(error).__name__}: {error}"
    finally:
        story = world.told() if fault or with_story else ""
        world.close()
        shutil.rmtree(folder)
    return Result(seed, fault, story.replace(f"{folder}/", ""))


def _play_moves(world):
    dice = world.dice
    # Each history leaves out some moves, so that the rest meet each other more often.
    chosen = [move for move in moves.MOVES if move.weight > 10 or dice.random() < 0.65]
    chosen = [move for move in chosen if move.is_harmless or not world.is_healthy]
    world.start_cron()
    dice.choice((moves.look, moves.notify))(world)
    if not any(job.is_wrapped for job in world.jobs) and dice.random() < 0.4:
        world.let_all_go_well(5 * world.jobs[0].schedule.period)  # so that their usual length is known
    moves.reach_the_next_slot(world, world.jobs[0])
    for _ in range(dice.randint(6, 14)):
        job = dice.choice(world.jobs)
        possible = [move for move in chosen if move.applies(world, job)]
        dice.choices(possible, [move.weight for move in possible])[0].play(world, job)
    world.machine.run_for(dice.choice((400, 1000, 4000)))
    dice.choice((moves.look, moves.look, moves.notify))(world)
