"""A fake clock and process table. Each process is a coroutine, and only one runs at a time."""

from math import inf
from signal import SIGKILL, SIGTERM

from greenlet import getcurrent, greenlet

# Long past, so that a file which the real clock stamped can be told from one that this clock did.
EPOCH = 1_551_657_600  # Monday 4 March 2019
REAL_TIMES_BEGIN = EPOCH + 5 * 365 * 86400
FIRST_PID = 5_000_000  # above any pid that Linux or macOS gives out, so no real process has one of these


class Killed(BaseException):
    """Unwinds the coroutine of a process that has died."""


class Process:
    def __init__(self, pid, parent, argv, environment, uptime):
        self.pid, self.parent, self.argv, self.environment = pid, parent, argv, environment
        self.session = pid
        self.ticks = int(uptime * 100)
        self.job = parent.job if parent else None  # the name of the job that it works for, or acts on
        self.is_forced = parent.is_forced if parent else False  # an operator overrode a guard to start it
        self.is_alive = True
        self.exit_code = None  # negative for a signal
        self.adopts_orphans = False
        self.caught_signals = None  # a list, while it catches TERM
        self.writes_left = inf  # it is killed when it tries one more write to runroll's store
        self.wakes_at = inf
        self.wakes_on_exits = False
        self.polling_since = None
        self.request = {}  # what an operator asked of it
        self.applied = None  # the plan that came of that
        self.job_lock = None  # the descriptor of runroll's lock on its job
        self.awaits = None  # the child that it waits for, and until when
        self.coroutine = None

    @property
    def is_runroll(self):
        return self.argv[0] == "runroll"


class Machine:
    def __init__(self, now):
        self.now = now  # the true time
        self.clock_error = 0.0
        self.boots = 0
        self.booted_at = now - 86400
        self.processes = {}
        self.current = None
        self.on_time = self.on_pause = self.on_exit = self.on_signal = lambda *_: None
        self._next_pid = FIRST_PID

    @property
    def wall(self):
        """Return what the host's clock says."""
        return self.now + self.clock_error

    def spawn(self, argv, body=None, *, parent=None, environment=None):
        """Add a process. With no `body` it waits for `start`."""
        self._next_pid += 1
        process = Process(self._next_pid, parent, argv, environment or {}, self.now - self.booted_at)
        self.processes[process.pid] = process
        if body:
            self.start(process, body)
        return process

    def start(self, process, body):
        """Have a process run `body`, which returns its exit code."""

        def live():
            try:
                code = body()
            except Killed:
                return
            self._end(process, code or 0)

        process.coroutine = greenlet(live)
        process.wakes_at = self.now

    def run_for(self, seconds):
        self.run_until(self.now + seconds)

    def run_until(self, end, is_over=lambda: False):
        while not is_over():
            process = min(self.processes.values(), key=lambda each: each.wakes_at, default=None)
            is_idle = process is None or process.wakes_at > end
            self.now = max(self.now, end if is_idle else process.wakes_at)
            self.on_time()
            if is_idle:
                return
            process.wakes_at = inf
            self._enter(process, process.coroutine.switch)

    def _enter(self, process, switch):
        outer, self.current = self.current, process
        process.coroutine.parent = getcurrent()
        try:
            switch()
        finally:
            self.current = outer

    def sleep(self, seconds, *, or_an_exit=False):
        """Suspend the current process for this long or, with `or_an_exit`, until any process exits or signals it."""
        process = self.current
        if not process.is_alive:
            raise Killed
        self.on_pause(process)
        process.wakes_at, process.wakes_on_exits = self.now + seconds, or_an_exit
        process.coroutine.parent.switch()

    def signal(self, process, number):
        if not process.is_alive or number not in (SIGTERM, SIGKILL):
            return
        self.on_signal(self.current, process)
        if number == SIGTERM and process.caught_signals is not None:
            process.caught_signals.append(number)
            self._wake(process)
            return
        self._end(process, -number)
        if process is self.current:
            raise Killed
        if process.coroutine:
            self._enter(process, lambda: process.coroutine.throw(Killed))

    def kill(self, process):
        self.signal(process, SIGKILL)

    def _wake(self, process):
        if process.wakes_on_exits:
            process.wakes_at = min(process.wakes_at, self.now)

    def _end(self, process, code):
        self.on_pause(process)
        process.is_alive, process.exit_code = False, code
        del self.processes[process.pid]
        adopter = process.parent
        while adopter and not (adopter.adopts_orphans and adopter.is_alive):
            adopter = adopter.parent
        for other in self.processes.values():
            self._wake(other)
            if other.parent is process:
                other.parent = adopter
        self.on_exit(process)

    def halt(self):
        for process in list(self.processes.values()):
            self.kill(process)

    def boot(self):
        """Start counting uptime and pids afresh, so that old pids are given out again."""
        self.boots += 1
        self.booted_at = self.now - 20
        self._next_pid = FIRST_PID
