"""This machine's name, its time zone and the boot that it is on."""

import os
import sys
import time
from functools import cache

LINUX = sys.platform == "linux"


def hostname() -> str:
    """Return this machine's name."""
    return os.uname().nodename


@cache
def host_timezone() -> str:
    """Return the name of the zone that the schedulers use, whatever the viewer's $TZ says."""
    _, is_link_to_zone, name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")
    if not is_link_to_zone:
        return _ask_tzlocal()
    name = name.removeprefix("posix/")
    if name.endswith("UTC"):
        return name.removeprefix("Etc/")
    return name


def _ask_tzlocal() -> str:
    """Return the name of the host's time zone as tzlocal finds it, ignoring $TZ, or "UTC" if it finds none."""
    import tzlocal

    viewer_zone = os.environ.pop("TZ", None)
    try:
        return tzlocal.get_localzone_name() or "UTC"
    finally:
        if viewer_zone is not None:
            os.environ["TZ"] = viewer_zone


@cache
def boot_id() -> str:
    """Return a text that differs after every boot."""
    if LINUX:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    from console.host.commands import run_system_command

    return run_system_command(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]).stdout.strip()


def boot_time() -> float:
    """Return when the machine booted, by the wall clock as it is now. The answer moves when that clock is stepped."""
    if sys.platform == "linux":
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    import psutil

    return psutil.boot_time()
