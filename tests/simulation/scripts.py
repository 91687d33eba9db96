"""What a job's own script does. Nothing in it keeps an effect from happening twice: that is left to runroll."""

import fcntl
import os
from datetime import datetime

from tests.simulation.files import iso
from tests.simulation.jobs import HOUR

FATES = ("fail", "fail", "fail late", "crash", "crash", "crash with wrapper", "hang", "leave a child", "leave a child")


class Script:
    """One process of a job: its whole script or, if runroll starts each step, one step."""

    def __init__(self, world, process):
        self.world, self.process = world, process
        self.machine, self.truth, self.dice = world.machine, world.truth, world.dice
        self.job = job = world.job(process.job)
        self.record = world.records.get(job)
        self.wrapper = process.parent if "RUNROLL_RUN_ID" in process.environment else None
        is_one_step = self.wrapper and job.runs_steps
        self.steps = [step for step in job.parts if not is_one_step or step.name == process.argv[1]]
        self.facts = {}

    def run(self):
        job = self.job
        if self.world.keys.skips(self):
            return 0
        if not self._take_lock():
            self.world.say(f"{job.name} finds its own lock held, and exits")
            self.truth.note_refused_start(job, self.wrapper)
            return 1
        self.attempt = self._attempt()
        self.attempt.processes.append(self.process)
        self._write_record("running")
        self._claim()
        doomed_step, fate = self.dice.choice(self.steps), self.world.next_fate(job, self.steps)
        for step in self.steps:
            if not self._do(step, fate if step is doomed_step else None):
                return self._exit(1)
        if self.steps[-1] == job.parts[-1]:
            self._finish_entry()
            self._maybe_leave_a_daemon()
        return self._exit(0)

    @property
    def asked_slot(self):
        return int(datetime.fromisoformat(self.process.environment["RUNROLL_SLOT"]).timestamp())

    def _attempt(self):
        latest = self.truth.latest_slot(self.job)
        if not self.wrapper:
            return self.truth.begin_attempt(self.job, latest, None, f"run-{self.world.ids.randrange(16**6):06x}")
        asked = self.asked_slot
        slot = max(asked, latest) if self.job.ignores_slot else asked
        return self.truth.begin_attempt(self.job, slot, self.wrapper, self.process.environment["RUNROLL_RUN_ID"], asked)

    def _do(self, step, fate):
        """Do one step, and return whether it succeeded."""
        self.world.say(f"{self.attempt} starts {step.name}" + (f", and will {fate}" if fate else ""))
        self.truth.begin_step(self.attempt, step)
        self._write_record("running", stage=step.name)
        self.machine.sleep(self.dice.uniform(10, 30))
        if fate == "fail":
            return False
        if fate == "leave a child":
            self._leave_a_child(step)
            return False
        if fate == "hang":
            self.process.caught_signals = self.dice.choice((None, []))
            self.machine.sleep(self.dice.choice((2, 8, 30)) * HOUR)
        self._have_effect(step)
        self.machine.sleep(self.dice.uniform(5, 20))
        if fate == "crash with wrapper" and self.wrapper:
            self.machine.kill(self.wrapper)
        if fate in ("crash", "crash with wrapper"):
            self.machine.kill(self.process)
        if fate == "fail late":
            return False
        self.truth.finish_step(self.attempt, step)
        return True

    def _have_effect(self, step):
        self.truth.check_effect(self.attempt, step)
        if step.has_probe:
            self.world.disk.write(self.world.output_name(self.job, step, self.attempt.slot), "done")
            self.truth.note_output(self.job, self.attempt.slot)

    def _leave_a_child(self, step):
        """Fork a child that goes on with the work after this process has failed."""

        def work():
            self.machine.sleep(self.dice.choice((100, HOUR / 2, 8 * HOUR, 30 * HOUR)))
            self._have_effect(step)
            self._finish_entry()

        how = self.dice.choice(("in its session", "in a new session", "with no variables"))
        child = self.machine.spawn(self.process.argv, work, parent=self.process)
        if how != "with no variables":
            child.environment = self.process.environment
        if how == "in its session":
            child.session = self.process.session
        if self.wrapper:
            child.argv = ["./helper"]
        self.world.say(f"{self.attempt} leaves a child {how}")
        self.attempt.processes.append(child)
        self.world.share_flock(self.process, child)
        if self.dice.random() < 0.3:
            self.machine.sleep(self.dice.choice((60, HOUR)))

    def _maybe_leave_a_daemon(self):
        if self.dice.random() < 0.03:
            daemon = self.machine.spawn(["ssh-agent"], parent=self.process, environment=self.process.environment)
            self.machine.start(daemon, lambda: self.machine.sleep(100 * HOUR))
            self.attempt.daemons.append(daemon)
            self.world.say(f"{self.attempt} leaves a daemon")

    def _claim(self):
        queue = self.job.queue
        if queue and not self.attempt.entry:
            owner = self.wrapper if self.wrapper and self.job.runs_steps else self.process
            self.truth.check_claim(self.attempt, queue.claim(owner.pid, self.truth.entry_to_resume(self.attempt)))
            self.world.say(f"{self.attempt} claims {self.attempt.entry}")
            self._write_record("running", entry_id=self.attempt.entry)

    def _finish_entry(self):
        if self.attempt.entry:
            self.job.queue.finish(self.attempt.entry)

    def _write_record(self, status, **more):
        if self.record is None:
            return
        is_update, now = bool(self.facts), iso(self.machine.wall)
        if not is_update:
            self.facts = {"run_id": self.attempt.id, "started_at": now}
            if self.job.records_pid:
                self.facts["pid"] = self.process.pid
            if self.job.records_slot:
                self.facts["scheduled_for"] = iso(self.attempt.slot)
        self.facts["status"] = status
        if self.job.record == "manifests":
            self.facts |= more
        if status != "running":
            self.facts["finished_at"] = now
        if place := self.record.write(self.facts, is_update):
            self.truth.note_trace(self.attempt, place)
            self.attempt.place_of_result = None if status == "running" else place

    def _take_lock(self):
        job, disk = self.job, self.world.disk
        if job.sign_of_life == "pidfile":
            if any(attempt.processes[0].is_alive for attempt in self.truth.of(job).attempts):
                return False
            disk.write(f"{job.name}.pid", str(self.process.pid))
        if job.sign_of_life == "flock":
            path = str(disk.folder / f"{job.name}.flock")
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT)
            self.world.flocks[self.process] = path, descriptor
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            disk.stamp(f"{job.name}.flock")
        return True

    def _exit(self, code):
        self._write_record("failed" if code else "ok")
        if self.job.sign_of_life == "pidfile":
            (self.world.folder / f"{self.job.name}.pid").unlink()
        return code
