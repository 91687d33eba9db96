"""The moves that meet `retries`, `exit_codes`, `expect`, `after` and `min_size`. Their truth is in job_keys.py."""

from signal import SIGTERM

from tests.simulation.job_keys import RETRY_DELAY
from tests.simulation.moves import _act, look, move, notify


def _has(key):
    return lambda world, job: key in job.keys


def _in_a_chain(world, job):
    return "after" in world.jobs[-1].keys


def _fail_next_run(world, job):
    """Wait until the job's next run has failed. Nothing else goes wrong meanwhile."""
    machine = world.machine
    world.let_all_go_well(job.schedule.next(machine.wall) - machine.wall)
    world.next_fate = lambda doomed, steps: "fail" if doomed is job else None
    machine.run_for(60)
    del world.next_fate


@move(14, when=_has("retries"))
def interrupt_a_retry(world, job):
    """Make the next run fail, and then kill or stop its wrapper in the delay, in the retry, or not at all."""
    _fail_next_run(world, job)
    world.machine.run_for(world.dice.choice((0, 0, RETRY_DELAY - 30)))
    how = world.dice.choice(("KILL", "TERM", "stop", "look"))
    if how == "stop":
        _act(world, job, "stop")
    for wrapper in [each for each in world.truth.wrappers if each.job == job.name and how in ("KILL", "TERM")]:
        world.say(f"the wrapper of {job.name} is sent {how}")
        world.machine.signal(wrapper, SIGTERM) if how == "TERM" else world.machine.kill(wrapper)
    world.machine.run_for(20)
    world.dice.choice((look, notify))(world)


@move(4, when=lambda world, job: "exit_codes" in job.keys and not job.runs_steps)
def have_nothing_to_do(world, job):
    world.keys.to_skip.add(job)
    world.machine.run_for(job.schedule.next(world.machine.wall) - world.machine.wall + 5)


@move(12, when=_has("expect"))
def look_after_the_next_run(world, job):
    world.machine.run_for(job.schedule.next(world.machine.wall) - world.machine.wall + 100)
    look(world)


@move(6, when=lambda world, job: job.probe_keys and world.truth.of(job).attempts)
def empty_an_output(world, job):
    step, slot = job.parts[0], world.truth.of(job).attempts[-1].slot
    if world.truth.has_output(job, step, slot):
        world.say(f"{world.output_name(job, step, slot)} is emptied")
        world.disk.write(world.output_name(job, step, slot), "")
        world.truth.note_lost_output(job, step, slot)


@move(12, when=_in_a_chain)
def break_the_head_of_the_chain(world, job):
    head, follower = world.jobs
    _fail_next_run(world, head)
    world.machine.run_for(follower.schedule.next(world.machine.wall - 100) - world.machine.wall + 400)
    world.dice.choice((look, notify))(world)


@move(12, harmless=True, when=_in_a_chain)
def rerun_the_chain(world, job):
    _act(world, world.jobs[0], "rerun", downstream=True)
    world.machine.run_for(world.dice.choice((0, 400)))
