"""This machine: its name, its zone and the boot that it is on."""

import os
import sys
from functools import cache

LINUX = sys.platform == "linux"


def hostname() -> str:
    return os.uname().nodename


@cache
def host_timezone() -> str:
    """The zone that the schedulers use, which the viewer's $TZ must not change."""
    _, linked, name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")
    if linked:
        return name.removeprefix("posix/").removeprefix("Etc/") if name.endswith("UTC") else name.removeprefix("posix/")
    import tzlocal

    viewer = os.environ.pop("TZ", None)
    try:
        return tzlocal.get_localzone_name() or "UTC"
    finally:
        if viewer is not None:
            os.environ["TZ"] = viewer


@cache
def boot_id() -> str:
    if LINUX:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    from console.host.commands import run_system_command

    return run_system_command(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]).stdout.strip()


def boot_time() -> float:
    """By the wall clock as it is now, so it moves when that clock is stepped."""
    if sys.platform == "linux":
        import time

        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    import psutil

    return psutil.boot_time()
