"""The real program on a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time


class Terminal:
    """A program on a pseudo-terminal, with all that it has written in `output`."""

    def __init__(self, *arguments, program=sys.executable, size=(80, 24), controlling=True, **environment):
        """Start the program. Without `controlling`, closing the terminal sends no SIGHUP."""
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        self.process = subprocess.Popen(
            [program, *arguments],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={**inherited, "TERM": "xterm-256color", "PYTHONUTF8": "1", **environment},
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if controlling else None,
        )
        os.close(slave)
        self.output = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.close()

    def close(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def read(self, timeout):
        """Read what is there, waiting briefly. Return False once the program has closed its end."""
        if select.select([self.master], [], [], timeout)[0]:
            try:
                data = os.read(self.master, 65536)
            except OSError:
                return False
            self.output += data
            return bool(data)
        return True

    def words(self, start=0):
        """Return the output from an offset, as text with no colours."""
        return re.sub(r"\x1b\[[0-9;]*m", "", self.output[start:].decode(errors="replace"))

    def sees(self, text, patience=30):
        """Wait for text among what has been written since the last key."""
        deadline = time.monotonic() + patience
        while text not in self.words(self._seen):
            assert self.read(0.05) and time.monotonic() < deadline, f"never saw {text}: {self.words()[-3000:]!r}"

    def press(self, keys):
        self._seen = len(self.output)
        os.write(self.master, keys.encode())

    def exit_code(self, patience=30):
        deadline = time.monotonic() + patience
        while self.master is not None and self.read(0.05) and time.monotonic() < deadline:
            pass
        return self.process.wait(patience)
