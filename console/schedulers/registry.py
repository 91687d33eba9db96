"""The schedulers that runroll knows. To add one, subclass `Scheduler` and list it here."""

from console.model.registry import Registry
from console.model.scheduler import SchedulerEntry
from console.schedulers.machine import Machine
from console.schedulers.protocol import Scheduler

# The name is an entry's `kind`, the start of its `ref`, and a value of `generate --for`.
SCHEDULERS: Registry[type[Scheduler]] = Registry(
    "scheduler",
    {
        "cron": "console.schedulers.cron.scheduler:CronScheduler",
        "systemd": "console.schedulers.systemd.scheduler:SystemdScheduler",
        "launchd": "console.schedulers.launchd.scheduler:LaunchdScheduler",
        "anacron": "console.schedulers.anacron.scheduler:AnacronScheduler",
    },
)

# It is assumed for a job that names no scheduler, and for a named file whose suffix no scheduler claims.
DEFAULT_SCHEDULER = "cron"

# Discovery does not import a scheduler that the host can't have. Any that is not named here is asked on every host.
_ONLY_ON_MAC = {"launchd"}
_NEVER_ON_MAC = {"systemd"}
_ONLY_WITH_FILE = {"anacron": "/etc/anacrontab"}


def scheduler_names_on(machine: Machine) -> list[str]:
    """Return the names of the schedulers that this host can have."""
    absent = _NEVER_ON_MAC if machine.is_mac else _ONLY_ON_MAC
    absent = absent | {name for name, path in _ONLY_WITH_FILE.items() if not machine.exists(path)}
    return [name for name in SCHEDULERS if name not in absent]


def scheduler_for(entry: SchedulerEntry, machine: Machine | None = None) -> Scheduler:
    """Return the scheduler that an entry belongs to. Raises UnknownNameError if there is none of its kind."""
    return SCHEDULERS.load(entry.kind)(machine or Machine())
