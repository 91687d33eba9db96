"""What the demo has in place of ssh: it runs the command here, and the host called `DOWN_HOST` never answers."""

import os
import sys

DOWN_HOST = "db2"

if __name__ == "__main__":
    *_, host, command = sys.argv
    if host == DOWN_HOST:
        print(f"ssh: connect to host {host} port 22: No route to host", file=sys.stderr)
        sys.exit(255)
    os.execv("/bin/sh", ["sh", "-c", command])
