"""Makes each Python that has this folder on its path take runroll's branches for macOS, as an ordinary user there.

The kernel's answers are those that XNU's source gives. The folder in $MAC holds the machine's `name`, `boot` and
`uuid`, and a `launchctl`. Whatever would kill a forked child on a Mac kills it here.
"""

import fcntl
import os
import signal
import struct
import subprocess
import sys
import urllib.request
from pathlib import Path

from console.host import system

MAC = Path(os.environ["MAC"])
FIRST_PID = os.getpid()
system.LINUX = False
system.hostname = (MAC / "name").read_text

from console.host import commands, processes  # noqa: E402
from console.schedulers import machine  # noqa: E402

real_fcntl, real_command = fcntl.fcntl, commands.run_system_command


def fcntl_of_xnu(descriptor, command, argument=0):
    """F_GETLK reports a flock too, and gives -1 as its holder."""
    if command != fcntl.F_GETLK or sys._getframe(1).f_globals["__name__"] != "console.host.lock_status":
        return real_fcntl(descriptor, command, argument)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return struct.pack("qqihh", 0, 0, -1, fcntl.F_WRLCK, 0)
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return struct.pack("qqihh", 0, 0, 0, fcntl.F_UNLCK, 0)


def system_command(argv, **options):
    """Answer for sysctl and ioreg, and run the folder's launchctl in place of Apple's."""
    program = os.path.basename(argv[0])
    if program == "sysctl":
        return subprocess.CompletedProcess(argv, 0, (MAC / "boot").read_text(), "")
    if program == "ioreg":
        return subprocess.CompletedProcess(argv, 0, f'  "IOPlatformUUID" = "{(MAC / "uuid").read_text()}"\n', "")
    if program == "launchctl":
        argv = [str(MAC / "launchctl"), *argv[1:]]
    return real_command(argv, **options)


def system_proxies():
    if os.getpid() != FIRST_PID:
        os.kill(os.getpid(), signal.SIGKILL)
    return {}


fcntl.fcntl = fcntl_of_xnu
commands.run_system_command = system_command
urllib.request.getproxies = system_proxies
processes.can_see_all_processes = lambda: False
machine.Machine.__init__.__defaults__ = (str(MAC / "root"),)
machine.Machine.__init__.__kwdefaults__["platform"] = "darwin"
