"""Making any machine look like the same one: its name, its user, its clock and its uptime.

An action is performed by a worker in a fresh interpreter, which must see the same. So this is also a script:
`fixed_host.py CLOCK_OFFSET ... MODULE` fixes the host, and then runs the module.
"""

import os
import pwd
import runpy
import sys
import time
from types import SimpleNamespace

from console.host import system

EXTRA_UPTIME = 60 * 86400  # longer than any job's history, so that no crash is put down to a reboot


def fix_host(patch, clock_offset):
    """Call the machine web1 and its user ops, and shift its clock. `patch` works like `setattr`."""
    real_time = time.time
    patch(time, "time", lambda: real_time() + clock_offset)

    def uptime(_):
        return time.clock_gettime(time.CLOCK_BOOTTIME) + EXTRA_UPTIME

    patch(system, "time", SimpleNamespace(time=time.time, clock_gettime=uptime, CLOCK_BOOTTIME=None))

    kernel, _, *rest = os.uname()
    patch(os, "uname", lambda: os.uname_result((kernel, "web1", *rest)))

    ops = pwd.struct_passwd(("ops", "x", os.geteuid(), os.getegid(), "", "/home/ops", "/bin/sh"))
    by_name, by_uid = pwd.getpwnam, pwd.getpwuid
    patch(pwd, "getpwnam", lambda name: ops if name == "ops" else by_name(name))
    patch(pwd, "getpwuid", lambda uid: ops if uid == ops.pw_uid else by_uid(uid))


if __name__ == "__main__":
    fix_host(setattr, float(sys.argv[1]))
    runpy.run_module(sys.argv[-1], run_name="__main__")
