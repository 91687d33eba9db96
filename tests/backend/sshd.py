"""A real sshd on loopback, with its own keys, config and known_hosts. Nothing of this machine's SSH setup is used."""

import json
import os
import pwd
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.packages import unpacked
from tests.support import wait_for

PACKAGES = ("openssh-client", "openssh-server")
RUNROLL = str(Path(sys.executable).with_name("runroll"))
# As root, sshd needs an account and a folder of its own. It gets them, and an empty home, in a private namespace.
AS_ROOT = 'mount -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd; mount --bind "$0" /etc/passwd; exec "$@"'


def find_program(name, packages=PACKAGES):
    """Return the path of a program, and the variables that it needs. It is fetched if this machine lacks it."""
    if path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
        return path, {}
    if not shutil.which("apt-get"):
        pytest.skip(f"{name} is not installed, and there is no apt to fetch it with")
    tree = unpacked(packages)
    libraries = ":".join(map(str, tree.glob("usr/lib/*-linux-*")))
    return shutil.which(name, path=f"{tree}/usr/bin:{tree}/usr/sbin"), {"LD_LIBRARY_PATH": libraries}


def program(name):
    """Return the words that run one of OpenSSH's programs."""
    path, variables = find_program(name)
    return ["env", *(f"{key}={value}" for key, value in variables.items()), path] if variables else [path]


def runroll_for(config):
    """Return the shell text that starts runroll on a config."""
    return shlex.join([RUNROLL, "--config", str(config)])


class Sshd:
    """One sshd. Every name leads to it, except `down`, `stranger` and those that `add_host` says more of."""

    def __init__(self, folder, settings=""):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        self.config = self.folder / "ssh_config"
        self.ssh_command = [*program("ssh"), "-F", str(self.config)]
        self._closed_port = socket.socket()  # bound, so that nobody else's server can be there
        self._closed_port.bind(("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        (self.folder / "known_hosts").write_text(f"test-host {self.make_key('host')}")
        (self.folder / "authorized_keys").write_text(self.make_key("user"))
        self._hosts = f"Host down\n  Port {self._closed_port.getsockname()[1]}\nHost stranger\n  HostKeyAlias other\n"
        self._write_client_config()
        self._process = self._start(settings)

    def make_key(self, name):
        """Make a key pair, and return its public half."""
        subprocess.run([*program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)
        return (self.folder / f"{name}.pub").read_text()

    def add_host(self, name, *settings):
        """Give a name some settings of its own in the client's config."""
        self._hosts += "\n  ".join([f"Host {name}", *settings]) + "\n"
        self._write_client_config()

    def add_forced_key(self, name, command):
        """Make a name log in with a key that can run only this command."""
        with open(self.folder / "authorized_keys", "a") as keys:
            keys.write(f'command="{command}",restrict {self.make_key(f"{name}-key")}')
        self.add_host(f"{name}", f"IdentityFile {self.folder}/{name}-key")

    def _write_client_config(self):
        self.config.write_text(
            f"""{self._hosts}
Host * !*-only
  IdentityFile {self.folder}/user
Host *
  HostName 127.0.0.1
  Port {self.port}
  HostKeyAlias test-host
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile {self.folder}/known_hosts
  GlobalKnownHostsFile /dev/null
  UpdateHostKeys no
  KexAlgorithms curve25519-sha256
"""
        )

    def _start(self, settings):
        path, variables = find_program("sshd")
        (self.folder / "sshd_config").write_text(
            f"""{settings}
ListenAddress 127.0.0.1:{self.port}
HostKey {self.folder}/host
AuthorizedKeysFile {self.folder}/authorized_keys
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
SetEnv HOME={self.home}
"""
        )
        argv = [path, "-D", "-e", "-f", str(self.folder / "sshd_config")]
        for helper, option in (("sshd-session", "SshdSessionPath"), ("sshd-auth", "SshdAuthPath")):  # in newer ones
            if variables and (found := Path(path).parents[1] / "lib/openssh" / helper).exists():
                argv.append(f"-o{option}={found}")
        if os.geteuid() == 0:
            argv = ["unshare", "--mount", "sh", "-ec", AS_ROOT, self._write_accounts(), *argv]
        log = self.folder / "sshd.log"
        with open(log, "w") as errors:
            environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **variables}
            process = subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, stderr=errors)
        wait_for(lambda: "listening" in log.read_text() or process.poll() is not None)
        if process.poll() is not None and log.read_text().startswith(("unshare:", "mount:")):
            pytest.skip(f"as root, sshd needs a mount namespace: {log.read_text()}")
        assert process.poll() is None, log.read_text()
        return process

    def _write_accounts(self):
        accounts = [f"root:*:0:0::{self.home}:/bin/bash", "sshd:*:65533:65533::/run/sshd:/bin/false"]
        accounts += [":".join(map(str, user)) for user in pwd.getpwall() if user.pw_name not in ("root", "sshd")]
        (self.folder / "passwd").write_text("\n".join(accounts) + "\n")
        return str(self.folder / "passwd")

    @property
    def logins(self):
        """How many times someone has logged in."""
        return (self.folder / "sshd.log").read_text().count("Accepted publickey")

    def servers(self):
        """Return the `runroll serve` processes that this sshd has started."""
        found = []
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.cmdline()[-1:] == ["serve"]:
                    found.append(process)
        return found

    def close(self):
        """End the sshd and all that it has started."""
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._closed_port.close()

    def fleet_config(self, hosts):
        """Return the top of a config for these hosts. Each is a site, or the keys of its table."""
        lines = [f"ssh_command = {json.dumps(self.ssh_command)}"]
        for name, host in hosts.items():
            keys = host if isinstance(host, dict) else {"command": runroll_for(host.path)}
            lines += [f"[hosts.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
        return "\n".join(lines)
