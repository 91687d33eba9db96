"""One host: its jobs, their files, its cron and the commands that are run on it."""

import os
import time
from random import Random

from tests.simulation import product
from tests.simulation.calm import Calm
from tests.simulation.dialects import Dialect
from tests.simulation.files import QUEUES, RECORDS, Disk, iso
from tests.simulation.job_keys import JobKeys
from tests.simulation.jobs import DAY, config_text, draw_job, draw_schedule
from tests.simulation.machine import EPOCH, Machine
from tests.simulation.scripts import FATES, Script
from tests.simulation.truth import Truth


class World:
    def __init__(self, seed, folder):
        self.dice = dice = Random(seed)
        self.ids = Random(f"ids {seed}")  # apart, so that runroll's own use of chance changes no history
        self.folder, self.config_path, self.state_dir = folder, folder / "config.toml", folder / "state"
        self.machine = machine = Machine(EPOCH + dice.uniform(0, DAY))
        self.disk = Disk(folder, machine)
        self.story = []
        self.is_healthy = dice.random() < 0.1  # nothing goes wrong in this history
        self.failure_rate = 0 if self.is_healthy else dice.choice((0.1, 0.3, 0.6))
        self.queue = dice.choice(QUEUES)(self.disk, dice) if dice.random() < 0.45 else None
        self.jobs = [draw_job(dice, "a", draw_schedule(dice), self.queue)]
        if dice.random() < (0.45 if self.queue else 0.05):
            self.jobs.append(draw_job(dice, "b", draw_schedule(dice, self.jobs[0].schedule.hours), self.queue))
        self.records = {job: RECORDS[job.record](self.disk, job, Dialect(dice, job)) for job in self.jobs if job.record}
        self.truth = Truth(self)
        self.keys = JobKeys(self, seed)
        self.calm = Calm(self)
        self.flocks = {}  # by process: the path and descriptor of the job's own lock
        self.console = None  # a board that stays open between looks
        self.cron = None
        self.is_monitor_reachable, self.has_typo = True, False
        machine.on_time, machine.on_signal = self.truth.note_time, self.truth.check_signal
        machine.on_pause, machine.on_exit = self._read_queue, self._tidy_after
        self.disk.write("ping-url", "http://monitor.invalid/check")
        self.write_config()
        self.first_config = self.config_text

    def say(self, text):
        self.story.append((self.machine.wall, text))

    def told(self):
        """Return the config and all that has happened, for a person to read."""
        lines = [f"{time.strftime('%y-%m-%d %H:%M:%S', time.gmtime(at))}  {text}" for at, text in self.story]
        habits = [
            f"# {job.name} is {'wrapped' if job.is_wrapped else 'not wrapped'}; {_habits(job)}" for job in self.jobs
        ]
        return "\n".join([self.first_config.rstrip(), *habits, "", *lines])

    def job(self, name):
        return next(job for job in self.jobs if job.name == name)

    def output_name(self, job, step, slot):
        return f"{job.name}-{step.name}-{iso(slot)}.out"

    def write_config(self):
        self.config_text = config_text(self.jobs, self.records) + "[monitor]\napi_kye = 1\n" * self.has_typo
        self.disk.write(self.config_path.name, self.config_text)
        self.console = None

    def next_fate(self, job, steps):
        """Return what goes wrong with a process that does these steps, if anything does."""
        if self.dice.random() < self.failure_rate * len(steps) / len(job.parts):
            return self.dice.choice(FATES)
        return None

    def let_all_go_well(self, seconds):
        failure_rate, self.failure_rate = self.failure_rate, 0
        self.machine.run_for(seconds)
        self.failure_rate = failure_rate

    def start_cron(self):
        """Start cron, or start it again after a change to the clock or a schedule."""
        machine = self.machine

        def fire():
            fired = machine.wall
            while True:
                slot = min(job.schedule.next(fired) for job in self.jobs)
                machine.sleep(slot + 0.3 - machine.wall)
                for job in self.jobs:
                    if job.schedule.next(fired) == slot:
                        self.start_job(job)
                fired = slot

        if self.cron:
            machine.kill(self.cron)
        self.cron = machine.spawn(["cron"], fire)

    def start_job(self, job):
        if job.is_wrapped:
            self.start_wrapper(job.name)
        else:
            self.start_directly(job)

    def start_directly(self, job):
        process = self.machine.spawn(job.argv(job.parts[0]))
        process.job = job.name
        self.start_script(process)

    def start_script(self, process):
        self.machine.start(process, Script(self, process).run)

    def start_wrapper(self, name, *, if_overdue=False):
        argv = ["runroll", "run", name] + ["--if-overdue"] * if_overdue
        process = self.start_command(argv, lambda: product.run(name, if_overdue=if_overdue), name)
        self.truth.begin_wrapper(process)
        return process

    def start_rerun(self, body):
        operator = self.machine.current
        process = self.start_command(["runroll", "rerun", operator.job, "(detached)"], body, operator.job)
        process.is_forced = operator.is_forced
        self.truth.begin_wrapper(process, rerun=operator.request)
        return process

    def start_command(self, argv, body, job=None):
        """Start a runroll process. Now and then one is doomed to be killed between two of its writes."""
        process = self.machine.spawn(argv, body)
        process.job = job
        if job and self.dice.random() < self.failure_rate / 6:
            process.writes_left = self.dice.randrange(5)
        return process

    def call(self, argv, body):
        """Run a runroll command to its end, and return what it returned."""
        results = []
        self.machine.run_for(0)
        process = self.start_command(argv, lambda: results.append(body()))
        self.machine.run_until(self.machine.now + DAY, lambda: not process.is_alive)
        return results[0]

    def flock_holders(self, path):
        return [process for process, (held, _) in self.flocks.items() if held == path]

    def share_flock(self, parent, child):
        if parent in self.flocks:
            path, descriptor = self.flocks[parent]
            self.flocks[child] = path, os.dup(descriptor)

    def _read_queue(self, process):
        if self.queue and process.is_runroll and process is self.machine.current:
            for entry, (before, after) in self.queue.read_again().items():
                self.say(f"`{' '.join(process.argv)}` changes {entry} from {before} to {after}")
                self.truth.check_change(process, entry, before, after)

    def _tidy_after(self, process):
        if process in self.flocks:
            os.close(self.flocks.pop(process)[1])
        for unreleased in [each for each in self.machine.processes.values() if each.coroutine is None]:
            if not (unreleased.parent and unreleased.parent.is_alive) and unreleased.is_alive:
                self.machine.kill(unreleased)
        if process in self.truth.wrappers:
            self.say(f"`{' '.join(process.argv)}` ends with {process.exit_code}")
        self.truth.note_exit(process)

    def close(self):
        self.machine.on_pause = self.truth.note_exit = self.say = lambda *_: None
        self.machine.halt()


def _habits(job):
    habits = [job.record or "no record"]
    habits += [name.replace("_", " ") for name in ("records_pid", "records_slot", "ignores_slot") if getattr(job, name)]
    if job.queue:
        habits += [
            f"claim {name.replace('_', ' ')}" for name in ("records_time", "records_pid") if getattr(job.queue, name)
        ]
    return ", ".join(habits)
