"""A stand-in for ssh that runs the real one, and cuts the link at one call.

`cutter.py METHOD WHEN SSH...` kills ssh at the first call of METHOD. WHEN is `before` it is passed on, `within` it,
`after` it, once a file of that name exists, or in place of its `answer`.
"""

import os
import subprocess
import sys
import time
from threading import Event, Thread

method, when, *argv = sys.argv[1:]
ssh = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
is_sent = Event()


def cut():
    ssh.kill()
    os._exit(255)


def pass_replies():
    for line in ssh.stdout:
        if is_sent.is_set() and b'"id"' in line:
            if when == "answer":
                cut()
        else:
            os.write(1, line)


Thread(target=pass_replies, daemon=True).start()
for line in sys.stdin.buffer:
    if f'"method":"{method}"'.encode() not in line:
        ssh.stdin.write(line)
        continue
    is_sent.set()
    ssh.stdin.write({"before": b"", "within": line[:-9]}.get(when, line))
    while when == "answer" or (when.startswith("/") and not os.path.exists(when)):
        time.sleep(0.005)
    time.sleep(0.05)
    cut()
