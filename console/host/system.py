"""This machine's name and identity, its time zone and the boot that it is on."""

import os
import re
import sys
import time
import zlib
from functools import cache

LINUX = sys.platform == "linux"
MACHINE_ID_FILE = "/etc/machine-id"
IOREG = "/usr/sbin/ioreg"

_FIRST_PID = os.getpid()


def hostname() -> str:
    """Return this machine's name."""
    return os.uname().nodename


@cache
def machine_id() -> str | None:
    """Return a text that stays the same when this machine is renamed or restarted, or None if it has no identity.

    It is a checksum, since the system's own id is not meant to leave the host.
    """
    try:
        identity = _system_identity()
    except OSError:
        return None
    if not identity:
        return None
    return f"{zlib.crc32(identity):08x}"


def _system_identity() -> bytes:
    """Return Linux's machine id, or a Mac's hardware UUID. The result is empty if none has been set."""
    if LINUX:
        with open(MACHINE_ID_FILE, "rb") as file:
            return file.read().strip().removeprefix(b"uninitialized")
    from console.host.commands import run_system_command

    device = run_system_command([IOREG, "-rd1", "-c", "IOPlatformExpertDevice"]).stdout
    return "".join(re.findall(r'"IOPlatformUUID" = "(.+)"', device)).encode()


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


def is_forked_on_macos() -> bool:
    """Return whether this is a forked child on macOS. Looking up a proxy or a host name can crash such a child."""
    return not LINUX and os.getpid() != _FIRST_PID


def boot_time() -> float:
    """Return when the machine booted, by the wall clock as it is now. The answer moves when that clock is stepped."""
    if sys.platform == "linux":
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    import psutil

    return psutil.boot_time()
