"""What can happen next. To add a move, write a function of the world and one of its jobs, and give it a weight."""

from dataclasses import replace
from signal import SIGTERM
from typing import NamedTuple

from tests.simulation import product
from tests.simulation.facts import Broken, day_and_time
from tests.simulation.jobs import DAY, HOUR, draw_schedule


class Move(NamedTuple):
    play: object
    weight: float
    is_harmless: bool  # it may be played in a history in which nothing is to go wrong
    applies: object


MOVES = []


def move(weight, *, harmless=False, when=lambda world, job: True):
    def add(play):
        MOVES.append(Move(play, weight, harmless, when))
        return play

    return add


def _live_attempts(world, job):
    return [attempt for attempt in world.truth.of(job).attempts if not attempt.is_over]


def _has_failed(world, job):
    return bool(world.truth.of(job).debts)


# Time.


@move(16, harmless=True)
def reach_the_next_slot(world, job):
    """Wait until the job's next run is under way, or a little longer."""
    machine = world.machine
    machine.run_for(job.schedule.next(machine.wall) - machine.wall + world.dice.choice((2, 25, 50, 200, 400, 400)))


@move(5, harmless=True)
def wait(world, job):
    world.machine.run_for(world.dice.choice((20, 200, 1000, HOUR + 400)))


@move(6, harmless=True, when=lambda world, job: not any(each.is_wrapped for each in world.jobs))
def let_several_slots_pass(world, job):
    world.machine.run_for(job.schedule.period * world.dice.choice((2, 6)))


@move(4)
def have_an_outage(world, job):
    _reboot(world, job.schedule.period * world.dice.choice((0.6, 1, 1, 2.2)))


@move(1.5)
def reboot(world, job):
    _reboot(world, 60)


def _reboot(world, seconds):
    world.say("the host goes down")
    world.machine.halt()
    world.machine.run_for(seconds)
    world.machine.boot()
    world.console = None
    world.say("the host is back")
    world.start_cron()
    if world.dice.random() < 0.3:
        catch_up(world, None)


@move(2, when=lambda world, job: not world.machine.clock_error)
def make_the_clock_jump(world, job):
    period = job.schedule.period
    _set_clock_error(
        world, world.dice.choice((1200, 1.5 * period, 730 * DAY, 730 * DAY)) * world.dice.choice((1, 1, -1))
    )
    if world.dice.random() < 0.6:
        reach_the_next_slot(world, job)
        world.machine.run_for(world.dice.choice((0, 400)))


@move(15, when=lambda world, job: world.machine.clock_error)
def put_the_clock_right(world, job):
    _set_clock_error(world, 0)


def _set_clock_error(world, seconds):
    world.say(f"the clock is stepped by {(seconds - world.machine.clock_error) / HOUR:+.1f} h")
    world.machine.clock_error = seconds
    world.truth.note_clock_jump()
    world.start_cron()


# Processes.


@move(10, when=_live_attempts)
def kill(world, job):
    attempt = world.dice.choice(_live_attempts(world, job))
    whom = world.dice.choice(("wrapper", "job", "wrapper and job", "wrapper, with TERM")) if attempt.wrapper else "job"
    world.say(f"the {whom} of {attempt} is killed")
    if whom == "wrapper, with TERM":
        world.machine.signal(attempt.wrapper, SIGTERM)
    elif "wrapper" in whom:
        world.machine.kill(attempt.wrapper)
    if "job" in whom:
        for process in attempt.live_processes[:1]:
            world.machine.kill(process)
    world.machine.run_for(1)


@move(5, when=lambda world, job: not job.is_wrapped)
def kill_the_next_run_and_look_later(world, job):
    machine = world.machine
    world.let_all_go_well(job.schedule.next(machine.wall) - machine.wall + 5)
    if _live_attempts(world, job):
        kill(world, job)
    machine.run_for(world.dice.choice((100, 700, 700, HOUR + 100)))
    look(world)


@move(3)
def start_the_script_by_hand(world, job):
    world.say(f"someone starts the script of {job.name} by hand")
    world.truth.muddle(job, "it was started by hand")
    world.start_directly(job)
    world.machine.run_for(world.dice.choice((2, 2, 200)))


@move(4, harmless=True, when=lambda world, job: job.is_wrapped)
def start_the_wrapper_by_hand(world, job):
    world.say(f"someone types `runroll run {job.name}`")
    world.start_wrapper(job.name)
    world.machine.run_for(world.dice.choice((2, 200)))


@move(4, harmless=True, when=lambda world, job: job.sign_of_life == "process")
def open_the_script_in_a_pager(world, job):
    world.say(f"someone opens {job.name}.py in a pager")
    world.machine.spawn(["less", f"{job.name}.py"], lambda: world.machine.sleep(10 * DAY))


@move(3, when=lambda world, job: job.pings)
def cut_or_mend_the_link_to_the_monitor(world, job):
    world.is_monitor_reachable = not world.is_monitor_reachable
    world.say(f"the monitor is {'back' if world.is_monitor_reachable else 'out of reach'}")


# Files.


@move(0.5, when=lambda world, job: not world.has_typo)
def make_a_typo_in_the_config(world, job):
    world.say("the config gets a typo in [monitor]")
    world.truth.note_config_written()
    world.has_typo = True
    world.write_config()


@move(3, harmless=True)
def edit_the_schedule(world, job):
    respelled = replace(job.schedule, is_spelled_out=not job.schedule.is_spelled_out)
    schedule = world.dice.choice((respelled, draw_schedule(world.dice), draw_schedule(world.dice)))
    world.truth.note_config_written()
    world.truth.note_edit(job, schedule)
    job.schedule = schedule
    world.say(f"the schedule of {job.name} becomes {job.schedule}")
    world.write_config()
    world.start_cron()


@move(3, harmless=True, when=lambda world, job: job.record)
def rotate_the_ledger(world, job):
    if world.records[job].rotate():
        world.say(f"the ledger of {job.name} is rotated")
        world.truth.of(job).was_rotated = True


@move(3, when=lambda world, job: job.record)
def lose_records(world, job):
    places, what = world.records[job].lose(world.dice)
    world.say(what)
    world.truth.note_lost_records(job, places)


@move(0.7)
def lose_the_store(world, job):
    with_logs = world.dice.random() < 0.3
    world.say("runroll's store is removed" + ", with its logs" * with_logs)
    product.store_path(world.state_dir).unlink(missing_ok=True)
    if with_logs:
        for path in product.files_beside_the_store(world.state_dir):
            path.unlink()
    world.console = None
    world.truth.note_lost_store(with_logs)


@move(1.5, when=lambda world, job: world.truth.of(job).attempts and any(step.has_probe for step in job.parts))
def lose_an_output(world, job):
    step = world.dice.choice([step for step in job.parts if step.has_probe])
    slot = world.truth.of(job).attempts[-1].slot
    world.say(f"{world.output_name(job, step, slot)} is removed")
    (world.folder / world.output_name(job, step, slot)).unlink(missing_ok=True)
    world.truth.note_lost_output(job, step, slot)


# Operators.


@move(14, harmless=True)
def look(world, job=None):
    """Run `status`, or glance at a console that has been open since an earlier look."""
    is_console = world.console is not None and world.dice.random() < 0.5

    def refresh():
        if not is_console:
            world.console = product.open_board()
        return world.console()

    rows = world.call(["runroll", "status"], refresh)
    for name, row in rows.items():
        mark = "ALARM" if row.needs_attention else "calm"
        world.say(f"{'the console' if is_console else 'status'}: {mark}: {name} is {row.state}: {row.reason}")
    world.calm.check_board(rows)


@move(5, harmless=True)
def notify(world, job=None):
    lines = world.call(["runroll", "notify"], product.notify)
    world.say(f"notify: {' | '.join(line for _, line in lines) or 'nothing'}")
    world.calm.check_alerts(lines)
    world.calm.check_host_alerts([line for name, line in lines if name == product.HOST])


@move(1.5, harmless=True, when=lambda world, job: job.is_wrapped)
def catch_up(world, job):
    world.say("`runroll catchup` starts")
    world.start_command(["runroll", "catchup"], product.catch_up)
    world.machine.run_for(world.dice.choice((2, 400)))


@move(1, harmless=True)
@move(7, when=lambda world, job: _has_failed(world, job) and job.queue)
def reset(world, job):
    options = {"new_phase": product.Phase.OK} if job.queue and world.dice.random() < 0.15 else {}
    if job.queue and world.dice.random() < 0.2:
        options["entries"] = (world.dice.choice(list(job.queue.entries)),)
    _act(world, job, "reset", **options)


@move(3, harmless=True)
@move(9, when=_has_failed)
def rerun(world, job):
    options = {}
    slots = [each.slot for each in (*world.truth.of(job).debts, *world.truth.of(job).attempts)]
    if slots and world.dice.random() < 0.3:
        options["slot"] = world.dice.choice(slots)
    _act(world, job, "rerun", **options)


@move(5, when=lambda world, job: job.runs_steps)
def rerun_from_a_step(world, job):
    _act(world, job, "rerun", from_step=world.dice.choice(job.steps).name)


@move(4, when=_live_attempts)
def stop(world, job):
    attempts = _live_attempts(world, job)
    _act(world, job, "stop", lambda: world.truth.check_stopped(job, attempts))


@move(2.5, harmless=True)
def acknowledge(world, job):
    _act(world, job, "ack", lambda: world.truth.note_ack(job, None))


@move(1.5, harmless=True)
def mute(world, job):
    seconds = job.schedule.period * world.dice.choice((0, 0.5, 1.5, 3))
    _act(world, job, "ack", lambda: world.truth.note_ack(job, seconds), mute_for=seconds)


@move(3, when=lambda world, job: job.keep_history and job.is_wrapped and job.is_sequence)
def mute_for_longer_than_history_is_kept(world, job):
    seconds = 2 * job.keep_history + HOUR
    _act(world, job, "ack", lambda: world.truth.note_ack(job, seconds), mute_for=seconds)
    reach_the_next_slot(world, job)
    if _live_attempts(world, job):
        kill(world, job)
    world.let_all_go_well(seconds)


@move(8, when=lambda world, job: any(each.began_by_clock > world.machine.wall for each in world.truth.of(job).attempts))
def void(world, job):
    def when_applied():
        world.truth.note_void(job)
        if product.plan("void", job.name).verdict == "ready":
            raise Broken(f"void has left records of {job.name} in the future")

    _act(world, job, "void", when_applied)


def _act(world, job, action, when_applied=lambda: None, **options):
    """Plan an action, perhaps hesitate while the world moves on, and confirm it, perhaps with force."""
    dice, machine = world.dice, world.machine
    would_force = not world.is_healthy and dice.random() < 0.35
    hesitation = dice.choice((60, job.schedule.period)) if dice.random() < 0.1 and action != "stop" else 0
    shown = [
        f"{name}={day_and_time(value) if name in ('slot', 'since', 'until') else value}"
        for name, value in options.items()
    ]
    argv = ["runroll", action, job.name, *shown]

    def act():
        offer = product.plan(action, job.name, **options)
        world.say(f"`{' '.join(argv)}` is {offer.verdict}" + "".join(f"; {doubt}" for doubt in offer.doubts))
        if action == "rerun" and "slot" not in options:
            world.calm.check_aim(job, offer.slot)
        needs_force = offer.verdict == "needs_force"
        if offer.verdict != "ready" and not (needs_force and would_force):
            return
        if hesitation:
            process.job = None  # a person who is thinking is no work in progress
            machine.sleep(hesitation)
            process.job = job.name
        process.is_forced = needs_force
        done = product.perform(offer, force=needs_force)
        world.say(f"it is {'forced' if needs_force else 'confirmed'}: {done.result or done.verdict}")
        if done.is_applied and needs_force:
            world.truth.note_force(job)
        if done.is_applied:
            process.applied = done
            when_applied()

    def body():
        try:
            act()
        except product.Refusal as refusal:
            world.say(f"`{' '.join(argv)}` says: {refusal}")

    machine.run_for(0)
    # The truth could not tell whether a killed one had been applied.
    may_be_killed = action not in ("ack", "void", "pause", "resume", "mark")
    process = world.start_command(argv, body, job.name if may_be_killed else None)
    process.job, process.request = job.name, {"action": action, **options}
    machine.run_for(dice.choice((2, 20, 200)))
