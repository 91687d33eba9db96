"""A throwaway host in private namespaces, in which a real cron or systemd can run.

Whatever this machine lacks is downloaded and laid over /usr there. Nothing is installed or started outside.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.packages import unpacked
from tests.support import wait_for

PROJECT = Path(__file__).parents[2]
PACKAGES = ("anacron", "busybox-static", "cron", "cron-daemon-common", "dbus", "libfaketime", "rsyslog", "systemd")
RUNROLL = str(Path(sys.executable).with_name("runroll"))
UID = 4242
ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

SETUP = r"""
set -eu
mount -t tmpfs tmpfs /mnt
mkdir /mnt/upper /mnt/work /mnt/dev
mount -t overlay overlay -o "ro,lowerdir=/usr:$TREE/usr" /usr
mount -t overlay overlay -o "lowerdir=/etc:$TREE/etc,upperdir=/mnt/upper,workdir=/mnt/work" /etc
for node in null zero random urandom tty; do touch /mnt/dev/$node; mount --bind /dev/$node /mnt/dev/$node; done
$KEEP
mount --rbind /mnt/dev /dev
mkdir -m 1777 /dev/shm
ln -s /proc/self/fd /dev/fd
for folder in /run /home /srv /var/spool /var/log /var/lib; do mount -t tmpfs -o mode=755 tmpfs $folder; done
rm -rf /etc/cron* /etc/systemd /etc/runroll /etc/rsyslog.d /etc/localtime
mkdir -p /etc/cron.d /etc/systemd /var/spool/cron/crontabs /var/spool/rsyslog /run/user/$UID /home/alice
ln -s /usr/share/zoneinfo/UTC /etc/localtime
echo 0123456789abcdef0123456789abcdef > /etc/machine-id
printf 'root:x:0:0::/home/root:/bin/sh\nalice:x:%s:%s::/home/alice:/bin/sh\n' $UID $UID > /etc/passwd
printf 'root:*:20000::::::\nalice:*:20000::::::\n' > /etc/shadow
printf 'root:x:0:\nadm:x:4:\ncrontab:x:101:\nsystemd-journal:x:102:\nalice:x:%s:\n' $UID > /etc/group
printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\nForwardToWall=no\n' > /etc/systemd/journald.conf
chown alice: /home/alice /run/user/$UID
$RESTORE
echo ready
read -r _ || true
"""

SYSTEM_UNITS = "/etc/systemd/system"
BUS = "/usr/bin/dbus-daemon --address=systemd: --nofork --nopidfile --systemd-activation"
BUS_CONFIG = """<busconfig><type>system</type><listen>systemd:</listen><auth>EXTERNAL</auth><policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>
"""
BOOT_UNITS = {
    **{f"{name}.target": "" for name in ("sysinit", "basic", "timers", "shutdown", "network-online")},
    "test.target": "Wants=systemd-journald.service dbus.service\nAfter=systemd-journald.service dbus.service",
    "dbus.socket": "[Socket]\nListenStream=/run/dbus/system_bus_socket",
    "dbus.service": f"Requires=dbus.socket\nAfter=dbus.socket\n[Service]\nExecStart={BUS} --config-file=/etc/bus.conf",
    "systemd-journald.socket": "[Socket]\nListenDatagram=/run/systemd/journal/socket\nSocketMode=0666\n"
    "ListenStream=/run/systemd/journal/stdout\nPassCredentials=yes",
    "systemd-journald.service": "Requires=systemd-journald.socket\nAfter=systemd-journald.socket\n"
    "[Service]\nType=notify\nStandardOutput=null\nExecStart=/lib/systemd/systemd-journald",
}
# The kernel's settings, devices, clock and power switch are shared with this machine, so they are put out of reach.
BOOT = f"""
mount --bind -o ro /proc/sys /proc/sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
exec env container=test SYSTEMD_UNIT_PATH={SYSTEM_UNITS}: SYSTEMD_GENERATOR_PATH=/run/no-units \\
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/no-units \\
    setpriv --bounding-set=-mknod,-sys_boot,-sys_module,-sys_rawio,-sys_time \\
    /lib/systemd/systemd --system --unit=test.target --log-target=journal
"""


def packages() -> Path:
    """Return a tree of the packages that are not on this machine, fetching them the first time."""
    return unpacked(PACKAGES)


def _mount_commands() -> tuple[str, str]:
    """Return the commands, for before and after the mounts, that let any user reach Python and this project."""
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, PROJECT)})
    keep, cover, restore = [], {}, []
    for number, path in enumerate(needed):
        keep.append(f"mkdir /mnt/{number}; mount --rbind {shlex.quote(str(path))} /mnt/{number}")
        if closed := [parent for parent in path.parents if not parent.stat().st_mode & 0o001]:
            cover[f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(closed[-1]))}"] = None
        restore.append(f"mkdir -p {shlex.quote(str(path))}; mount --rbind /mnt/{number} {shlex.quote(str(path))}")
    return "\n".join(keep), "\n".join((*cover, *restore))


class Sandbox:
    """A running host in private namespaces, with the users root and alice. It skips the test if it can't start."""

    def __init__(self) -> None:
        if os.geteuid() != 0:
            pytest.skip("a real scheduler needs private namespaces, and they need root")
        if not shutil.which("apt-get") or subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"]).returncode:
            pytest.skip("a real scheduler needs Debian's packages, and leave to make namespaces")
        keep, restore = _mount_commands()
        script = SETUP.replace("$KEEP", keep).replace("$RESTORE", restore).replace("$UID", str(UID))
        tree = packages()
        self._cgroup: Path | None = None
        self._spaces = ("--mount", "--pid", "--net", "--uts", "--ipc")
        self._holder = subprocess.Popen(
            ["unshare", *self._spaces, "--fork", "--kill-child", "--mount-proc", "sh", "-c", script],
            env={**ENV, "TREE": str(tree)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            umask=0o022,
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self._init = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children").read_text().strip()

    def close(self) -> None:
        """End the sandbox's first process, and with it everything inside."""
        self._holder.communicate()
        if self._cgroup:
            for folder, _, _ in os.walk(self._cgroup, topdown=False):
                os.rmdir(folder)

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self._init}/root{inside}")

    def write(self, inside: str, text: str, mode: int = 0o644) -> None:
        """Write a file inside: as alice if it is in her home, or else as root."""
        user = "alice" if inside.startswith("/home/alice/") else "root"
        self.shell(f"mkdir -p {os.path.dirname(inside)}; cat > {inside}; chmod {mode:o} {inside}", user, text)

    def run(self, *argv: str, user: str = "root", stdin: str = "") -> subprocess.CompletedProcess[str]:
        become = ("setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups") if user == "alice" else ()
        env = {**ENV, "HOME": f"/home/{user}", "XDG_RUNTIME_DIR": f"/run/user/{UID if become else 0}"}
        command = ["nsenter", "--target", self._init, *self._spaces, *become, *argv]
        return subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, umask=0o022)

    def shell(self, script: str, user: str = "root", stdin: str = "") -> str:
        done = self.run("sh", "-ec", script, user=user, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, script: str) -> None:
        """Start a shell script inside, in the background."""
        self.shell(f"setsid sh -ec {shlex.quote(script)} </dev/null >>/var/log/daemons 2>&1 &")

    def json(self, *arguments: str, user: str = "root") -> dict:
        """Run runroll inside with --json, and return its document."""
        done = self.run(RUNROLL, *arguments, "--json", user=user)
        assert done.stdout.startswith("{"), done.stderr
        return json.loads(done.stdout)

    def start_journal(self) -> None:
        self.start("exec /lib/systemd/systemd-journald")
        wait_for(lambda: self.run("journalctl", "--quiet").stdout)
        self.shell("ln -s /run/systemd/journal/dev-log /dev/log")

    def start_syslog(self) -> None:
        self.write("/etc/rsyslog.conf", 'module(load="imuxsock")\n*.* /var/log/syslog\n')
        self.start("exec rsyslogd -n")
        wait_for(self.path("/var/log/syslog").exists)

    def start_cron(self, *options: str, minute: str = "%F %H:%M") -> None:
        """Start cron with its own clock a second before the end of this minute, so that its jobs start at once."""
        clock = f"LD_PRELOAD=$(ls /usr/lib/*/faketime/libfaketime.so.1) FAKETIME=\"@$(date '+{minute}:59')\""
        self.start(f"{clock} exec cron -f {shlex.join(options)}")

    def _make_cgroup(self) -> None:
        mounts = Path("/proc/self/mounts").read_text()
        if not (unified := re.search(r"(?m)^\S+ (\S+) cgroup2 rw", mounts)):
            pytest.skip("a real systemd needs a cgroup2 hierarchy that can be written")
        own = re.search(r"(?m)^0::/(.*)", Path("/proc/self/cgroup").read_text())[1]
        self._cgroup = Path(unified[1], own, f"runroll-test-{self._holder.pid}")
        self._cgroup.mkdir()

    def hide_packaged_units(self) -> None:
        self.shell("mkdir /run/no-units; mount --bind /run/no-units /usr/lib/systemd/system")

    def start_system_manager(self) -> None:
        """Boot systemd as PID 1 of a further PID namespace, in which all later commands run. It has only our units."""
        self._make_cgroup()
        self.hide_packaged_units()
        self.write("/etc/bus.conf", BUS_CONFIG)
        for name, text in BOOT_UNITS.items():
            self.write(f"{SYSTEM_UNITS}/{name}", f"[Unit]\nDefaultDependencies=no\n{text}\n")
        join = f"echo $$ > {self._cgroup}/cgroup.procs"
        self.start(f"{join}; exec unshare --cgroup --pid --fork --mount-proc sh -ec {shlex.quote(BOOT)}")
        self._init = wait_for(self._system_manager_pid)
        self._spaces += ("--cgroup",)
        wait_for(lambda: self.run("systemctl", "is-active", "test.target").returncode == 0)

    def _system_manager_pid(self) -> str | None:
        with suppress(FileNotFoundError, ProcessLookupError):
            for pid in (self._cgroup / "init.scope/cgroup.procs").read_text().split():
                if re.search(r"(?m)^NSpid:.*\t1$", Path(f"/proc/{pid}/status").read_text()):
                    return pid
        return None

    def start_user_manager(self) -> None:
        self._make_cgroup()
        self.write("/home/alice/.config/systemd/user/test.target", "[Unit]\nWants=timers.target\n")
        inner = f"""
            mount -t cgroup2 cgroup2 /sys/fs/cgroup
            home=/sys/fs/cgroup/user.slice/user-{UID}.slice/user@{UID}.service
            mkdir -p $home /run/systemd/system; chown -R alice: $home
            /lib/systemd/systemd-journald &
            until [ -S /run/systemd/journal/socket ]; do sleep 0.02; done
            echo $$ > $home/cgroup.procs
            export SYSTEMD_LOG_TARGET=journal HOME=/home/alice XDG_RUNTIME_DIR=/run/user/{UID}
            exec setpriv --reuid={UID} --regid={UID} --clear-groups /lib/systemd/systemd --user --unit=test.target
        """
        self.start(f"echo $$ > {self._cgroup}/cgroup.procs; exec unshare --cgroup sh -ec {shlex.quote(inner)}")
        wait_for(lambda: self.run("systemctl", "--user", "is-active", "test.target", user="alice").returncode == 0)
        self.shell("rmdir /run/systemd/system")  # it was needed to start, but there is no system manager here
