"""What is done with failed queue entries: a job gives up on one, and an operator sets one aside or puts it back."""

from tests.simulation import product
from tests.simulation.moves import _act, move


def _entries(job, *statuses):
    return [entry for entry in job.queue.entries if job.queue.status(entry) in statuses] if job.queue else []


def _given_up(world, job):
    """Return the entries in processing whose run has failed by itself, and so could have said so in the queue."""
    holders = {entry: world.truth.holders[entry] for entry in _entries(job, "processing")}
    return [entry for entry, holder in holders.items() if holder.is_over and (holder.processes[-1].exit_code or 0) > 0]


@move(6, when=_given_up)
def let_the_job_fail_its_entry(world, job):
    entry = world.dice.choice(_given_up(world, job))
    world.say(f"the job marks {entry} as failed")
    job.queue.put(job.queue.entries[entry] | {"status": "failed"})


@move(11, when=lambda world, job: _entries(job, "processing"))
def set_aside(world, job):
    options = {}
    if world.dice.random() < 0.5:
        options["entries"] = (world.dice.choice(_entries(job, "processing")),)
    _act(world, job, "reset", new_phase=product.Phase.FAILED, **options)


@move(2, harmless=True, when=lambda world, job: job.queue)
def set_a_waiting_entry_aside(world, job):
    job.queue.produce()  # so that the job still has work
    _act(world, job, "reset", new_phase=product.Phase.FAILED, entries=(_entries(job, job.queue.waiting)[0],))


@move(14, harmless=True, when=lambda world, job: _entries(job, "failed"))
def requeue_a_failed_entry(world, job):
    new_phase = world.dice.choice(
        (product.Phase.WAITING, product.Phase.WAITING, product.Phase.WAITING, product.Phase.OK)
    )
    _act(world, job, "reset", new_phase=new_phase, entries=(world.dice.choice(_entries(job, "failed")),))
