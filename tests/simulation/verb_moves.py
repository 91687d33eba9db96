"""The operator's everyday verbs: pause, resume, mark, backfill and start."""

from math import inf

from tests.simulation.moves import _act, _has_failed, look, move, reach_the_next_slot


def _is_paused(world, job):
    return world.truth.words.is_paused(job)


def _drivers(world, job):
    return [each for each in world.machine.processes.values() if each.argv[:3] == ["runroll", "backfill", job.name]]


def _owed_or_tried_slots(world, job):
    account = world.truth.of(job)
    return [each.slot for each in (*account.debts, *account.attempts) if job.schedule.latest(each.slot) == each.slot]


@move(1, harmless=True)
@move(4, when=lambda world, job: job.is_wrapped)
def pause(world, job):
    seconds = world.dice.choice((None, None, 0.5 * job.schedule.period, 1.7 * job.schedule.period))
    _act(world, job, "pause", lambda: world.truth.words.note_pause(job, seconds or inf), pause_for=seconds)
    if world.dice.random() < 0.6:
        reach_the_next_slot(world, job)


@move(11, harmless=True, when=_is_paused)
def resume(world, job):
    _act(world, job, "resume", lambda: world.truth.words.note_resume(job))
    if world.dice.random() < 0.5:
        look(world)


@move(1)
@move(5, when=_has_failed)
def mark(world, job):
    options = {"mark_as": world.dice.choice(("done", "skipped"))}
    if (slots := _owed_or_tried_slots(world, job)) and world.dice.random() < 0.3:
        options["slot"] = world.dice.choice(slots)

    def when_applied():
        world.truth.words.note_mark(job, world.machine.current.applied.slot, options["mark_as"] == "done")

    _act(world, job, "mark", when_applied, **options)


@move(1, harmless=True)
@move(7, when=_has_failed)
def backfill(world, job):
    options = {}
    if (slots := _owed_or_tried_slots(world, job)) and world.dice.random() < 0.3:
        options[world.dice.choice(("since", "until"))] = world.dice.choice(slots)
    _act(world, job, "backfill", **options)


@move(12, when=_drivers)
def kill_the_backfill(world, job):
    world.say(f"the backfill of {job.name} is killed")
    world.machine.kill(_drivers(world, job)[0])


@move(3, harmless=True)
def start_an_extra_run(world, job):
    _act(world, job, "start")
