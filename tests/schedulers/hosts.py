"""A host in a folder, with stand-ins for the commands that would ask the real one."""

import json
import os
import plistlib
import re
from pathlib import Path

from console.schedulers.find import EntryFinder
from console.schedulers.machine import NOT_RUN, Account, CommandOutput, Machine

ROOT = Account("root", 0, "/root")
ALICE = Account("alice", 61001, "/home/alice", "/bin/bash")
BOB = Account("bob", 61002, "/home/bob")


class Host:
    """A host whose files are under `root`. Pass its `machine` to the code under test."""

    def __init__(self, root, *, cron="debian", uid=0, timezone="UTC"):
        self.root = Path(root)
        self.cron, self.uid, self.timezone = cron, uid, timezone
        self.calls = []
        self.answers = {}  # by a word of the command
        self.units = {}  # what `systemctl show` says of each
        self.journal = []
        self.write("/usr/sbin/crond" if cron == "cronie" else "/usr/sbin/cron", "")
        self.path("/var/spool/cron/crontabs" if cron == "debian" else "/var/spool/cron").mkdir(parents=True)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def write(self, inside, content, mode=0o644):
        """Write a file at a path of the host, in folders that everyone may enter."""
        path = self.path(inside)
        for folder in reversed(path.relative_to(self.root).parents):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
            (self.root / folder).chmod(0o755)
        path.write_bytes(content if isinstance(content, bytes) else content.encode("utf-8", "surrogateescape"))
        path.chmod(mode)
        return path

    def crontab(self, text, user="alice"):
        """Install a user's crontab."""
        return self.write(f"/var/spool/cron/{'crontabs/' * (self.cron == 'debian')}{user}", text, 0o600)

    def timer(
        self, name, timer="OnCalendar=daily", service="ExecStart=/bin/true", folder="/etc/systemd/system", on=True
    ):
        """Install a timer and its service, and enable the timer if `on`."""
        self.path("/run/systemd/system").mkdir(parents=True, exist_ok=True)
        self.write(f"{folder}/{name}.timer", f"[Timer]\n{timer}\n")
        if service is not None:
            self.write(f"{folder}/{name}.service", f"[Service]\n{service}\n")
        if on:
            self.enable(f"{name}.timer", folder)

    def enable(self, unit, folder="/etc/systemd/system"):
        """Enable a timer, and have the manager say that it is started."""
        self.write(f"{folder}/timers.target.wants/{unit}", "")
        self.units[unit] = {"ActiveState": "active", "Unit": unit.replace(".timer", ".service")}

    def plist(self, label, folder="/Library/LaunchDaemons", **keys):
        """Install a plist with these keys."""
        return self.write(f"{folder}/{label}.plist", plistlib.dumps({"Label": label, "Program": "/bin/ls", **keys}))

    def log(self, time, message="", **fields):
        """Add a record to the journal."""
        self.write("/run/systemd/journal/socket", "")
        stamp = {"__REALTIME_TIMESTAMP": str(int(time * 1e6)), "__CURSOR": str(len(self.journal))}
        self.journal.append({"MESSAGE": message, "_UID": "0", **stamp, **fields})

    @property
    def machine(self):
        platform = "darwin" if self.cron == "macos" else "linux"
        options = {"platform": platform, "uid": self.uid, "accounts": [ROOT, ALICE, BOB], "timezone": self.timezone}
        return Machine(str(self.root), run=self.run, **options)

    def discover(self):
        """Return the host's entries by name, and its problems."""
        entries, problems = EntryFinder(self.machine).discover()
        return {entry.name: entry for entry in entries}, problems

    def only(self):
        """Return the host's one entry."""
        (entry,), _ = EntryFinder(self.machine).discover()
        return entry

    def resolve(self, ref):
        return EntryFinder(self.machine).resolve(ref, str(self.root))

    def run(self, argv, env, uid):
        """Answer a command from `answers`, or else as journalctl or systemctl would."""
        self.calls.append(argv)
        for word, answer in self.answers.items():
            if any(os.path.basename(each) == word for each in argv):
                return answer
        if "journalctl" in argv:
            return self._journalctl(argv[argv.index("journalctl") + 1 :], first_only=argv[0] == "/bin/sh")
        if "show" in argv:
            asked = argv[argv.index("--") + 1 :]
            names = [name for name in self.units if name in asked or f"*{os.path.splitext(name)[1]}" in asked]
            blocks = ("".join(f"{k}={v}\n" for k, v in {"Id": name, **self.units[name]}.items()) for name in names)
            return CommandOutput(0, "\n".join(blocks))
        return (
            CommandOutput(0)
            if "systemctl" in argv
            else CommandOutput(NOT_RUN, err=f"{argv[0]}: No such file or directory")
        )

    def _journalctl(self, arguments, first_only):
        options = dict(each.split("=", 1) for each in arguments if each.startswith("--") and "=" in each)
        matches = {}
        for field, value in (each.split("=", 1) for each in arguments if not each.startswith("--")):
            matches.setdefault(field, set()).add(value)
        since, until = int(options.get("--since", "@0")[1:]), int(options.get("--until", "@99999999999")[1:])
        rows = [
            row
            for row in self.journal[int(options.get("--after-cursor", -1)) + 1 :]
            if all(row.get(field) in values for field, values in matches.items())
            and since <= int(row["__REALTIME_TIMESTAMP"]) / 1e6 <= until
            and re.search(options.get("--grep", ""), str(row["MESSAGE"]))
        ]
        return CommandOutput(0, "".join(json.dumps(row) + "\n" for row in rows[: 1 if first_only else None]))


def check_names(entry):
    """Return the `check` of each of an entry's problems."""
    return [problem.check for problem in entry.problems]


def problems_text(problems):
    """Return a line for each problem, with its message and its fix."""
    return "\n".join(f"{problem.message} -> {problem.fix}" for problem in problems)
