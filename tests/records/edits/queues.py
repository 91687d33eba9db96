"""Queues with stuck entries, their producers, and faults in a reset's write, for tests of the command."""

import json
import os
import subprocess
import sys

from tests.records.samples import read_entries, write

RESET = ("reset", "job", "--yes")
FORCE = ("--force", "--reason", "looked at it")


def job_config(queue, name="job", lock="job.lock"):
    return (
        f'[jobs.{name}]\nqueue = {queue if queue[0] in "{[" and "=" in queue else json.dumps(queue)}\nlock = "{lock}"\n'
    )


def write_stuck_queue(site, name, entries, queue=None, **settings):
    """Write a queue whose job is provably not running. A dict gives each id's status."""
    if isinstance(entries, dict):
        entries = [{"id": id, "status": status} for id, status in entries.items()]
    if "{status}" in name:
        for entry in entries:
            site.write(name.format(status=entry["status"]).replace("*", entry["id"]), "")
    else:
        write(site.folder / name, entries)
    (site.folder / "job.lock").touch()
    site.configure(job_config(queue or name, **settings))
    return site.folder / name


def statuses(path, **settings):
    return {entry.id: entry.status for entry in read_entries(path, **settings).items}


def start_script(site, script, *arguments):
    """Start a script, and wait for its first line."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    process = site.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline()
    return process


_HOOKS = """
import os, signal, time

def is_target(descriptor):
    return os.path.samestat(os.fstat(descriptor), os.stat(TARGET))

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def pause():
    open(TARGET + ".paused", "w").close()
    while not os.path.exists(TARGET + ".go"):
        time.sleep(0.01)
"""
_MID_WRITE = """
def pwrite(descriptor, data, offset, real=os.pwrite):
    if not is_target(descriptor):
        return real(descriptor, data, offset)
    os.pwrite = real
    written = real(descriptor, data[:{written}], offset)
    {then}
    return written

os.pwrite = pwrite
"""
_ON_CALL = """
def hook(*arguments, real=os.{call}, **options):
    if {when}:
        os.{call} = real
        {then}
    return real(*arguments, **options)

os.{call} = hook
"""


def _environment(path, code):
    folder = path.parent / "hooks"
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(f"TARGET = {str(path)!r}\n{_HOOKS}{code}")
    return {**os.environ, "PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}


def mid_write(path, written, then="die()"):
    """Return an environment in which a reset does `then` when it has written so many bytes of the file."""
    return _environment(path, _MID_WRITE.format(written=written, then=then))


def on_call(path, call, when, then):
    """Return an environment in which a reset does `then` before the first such call of a function in `os`."""
    return _environment(path, _ON_CALL.format(call=call, when=when, then=then))


def before_editing(path, then):
    """Return an environment in which a reset does `then` between its last plan and its first edit."""
    when = "arguments[0] == TARGET and os.path.exists(os.path.dirname(TARGET) + '/state/runroll.db') and has_intent()"
    check = (
        "def has_intent():\n    import sqlite3\n"
        "    store = sqlite3.connect(os.path.dirname(TARGET) + '/state/runroll.db')\n"
        "    return store.execute(\"SELECT 1 FROM audit WHERE result = 'started'\").fetchall()\n"
    )
    return _environment(path, check + _ON_CALL.format(call="statvfs", when=when, then=then))
