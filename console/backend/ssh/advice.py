"""The commands that a host advises, as they must be typed here.

A host says `runroll rerun blog`. Typed here, that would act on our own job of that name, if we have one.
"""

import re

# Those whose first argument is a job. `run` is left out: it is what a scheduler on the host calls.
JOB_COMMANDS = (
    *("reset", "rerun", "backfill", "start", "stop", "ack", "mark", "pause", "resume", "void"),
    *("show", "logs", "doctor", "drill", "generate"),
)
_UP_TO_JOB = rf"runroll (?:{'|'.join(JOB_COMMANDS)}) (?=\w[\w.@+-]*(?:[ `]|$))"


def with_host_in_message(message: str, prefix: str) -> str:
    """Put `prefix` before the job of each command that a message has in backticks."""
    if "`runroll " not in message:
        return message
    return re.sub(f"`{_UP_TO_JOB}", lambda match: match[0] + prefix, message)


def with_host_in_fix(fix: str, prefix: str) -> str:
    """Put `prefix` before the job of each command in a fix, which is there to be copied."""
    return re.sub(_UP_TO_JOB, lambda match: match[0] + prefix, fix)
