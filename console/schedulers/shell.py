"""Just enough of the shell to see which programs a command line runs, and where their output goes."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from console.model.scheduler import Command

LONGEST = 8192  # no name or redirect is looked for beyond this
SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_SUBSTITUTION = r"\$\((?>(?:[^()]|\([^()]*\))*)\)|`[^`]*+`"
_TOKEN = re.compile(
    r"(?P<comment>#.*)|(?P<redirect>&>>?|[0-9]?(?:>>|>&|>\|?|<+&?))|(?P<operator>&&|\|\||[;&|()\n])"
    rf"""|(?P<word>(?>(?:\\.|'[^']*+'|"(?>(?:\\.|{_SUBSTITUTION}|[^"\\])*)"|{_SUBSTITUTION}|[^ \t\n;&|()<>])+))"""
)
_QUOTED = re.compile(rf"""\\(.)|'([^']*+)'|"((?>(?:\\.|{_SUBSTITUTION}|[^"\\])*))"|({_SUBSTITUTION})""")
_KEYWORDS = frozenset({"if", "then", "else", "elif", "fi", "do", "done", "while", "until", "{", "}", "!"})
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.ASCII | re.DOTALL)

# Programs that run another: the options of each that take a value, and how many operands come before the command.
_WRAPPERS: dict[str, tuple[tuple[str, ...], int]] = {
    **dict.fromkeys(("exec", "nohup", "chronic", "cronic", "time", "setsid", "run-one", "ssh-agent"), ((), 0)),
    "caffeinate": (("-t", "-w"), 0),
    "env": (("-u", "-C"), 0),
    "nice": (("-n",), 0),
    "ionice": (("-c", "-n"), 0),
    "systemd-cat": (("-t", "-p"), 0),
    "sudo": (("-u", "-g"), 0),
    "timeout": (("-k", "-s", "--kill-after", "--signal"), 1),
    "flock": (("-w", "-E", "--wait", "--timeout", "--conflict-exit-code"), 1),
}


@dataclass
class ShellCommand:
    """One program with its arguments. Quotes are removed; variables are left as written."""

    words: list[str] = field(default_factory=list)
    assigned: dict[str, str] = field(default_factory=dict)
    redirects: list[tuple[str, str]] = field(default_factory=list)

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]) if self.words else ""


def simple_commands(command: Command, depth: int = 0) -> list[ShellCommand]:
    """In order. After a wrapper such as `flock`, `nice` or `sh -c` comes what it runs."""
    found = []
    for simple in _split(command[:LONGEST]) if isinstance(command, str) else [ShellCommand(list(command))]:
        found.append(simple)
        if depth < 8 and (inner := _wrapped(simple)):
            found += simple_commands(inner, depth + 1)
    return found


def is_wrapper(simple: ShellCommand) -> bool:
    return bool(_wrapped(simple))


def _split(line: str) -> list[ShellCommand]:
    simples, redirect = [ShellCommand()], None
    for token in _TOKEN.finditer(line):
        simple = simples[-1]
        if token["operator"]:
            simples.append(ShellCommand())
        elif token["redirect"]:
            redirect = token[0]
        elif token["word"]:
            word = _QUOTED.sub(lambda quoted: "".join(filter(None, quoted.groups())), token[0])
            if redirect:
                simple.redirects.append((redirect, word))
                redirect = None
            elif not simple.words and ASSIGNMENT.fullmatch(token[0]):
                name, _, simple.assigned[name] = word.partition("=")
            elif simple.words or word not in _KEYWORDS:
                simple.words.append(word)
    return [simple for simple in simples if simple.words or simple.assigned or simple.redirects]


def _wrapped(simple: ShellCommand) -> Command | None:
    rest = simple.words[1:]
    if simple.program in SHELLS:
        flags = [index for index, word in enumerate(rest[:-1]) if re.fullmatch("-[a-z]*c", word)]
        return rest[flags[0] + 1] if flags else None
    if simple.program not in _WRAPPERS:
        return None
    valued, operands = _WRAPPERS[simple.program]
    while rest and (rest[0].startswith("-") or ASSIGNMENT.fullmatch(rest[0])):
        rest = rest[2 if rest[0] in valued else 1 :]
    rest = rest[operands:]
    return rest[1] if len(rest) == 2 and rest[0] in ("-c", "--command") else tuple(rest)


def expand(word: str, env: Mapping[str, str], unknown: str = "*") -> str:
    """Fills in ~ and variables. What can be known only by running something becomes `unknown`."""
    word = re.sub(_SUBSTITUTION, unknown, re.sub("^~(?=/|$)", "$HOME", word))
    return re.sub(r"\$(?:(\w+)|\{([^}]*)\})", lambda name: env.get(name[1] or name[2], unknown), word)


def log_files(
    simples: Sequence[ShellCommand], env: Mapping[str, str], cwd: str | None, *, journal: bool
) -> tuple[str, ...]:
    """Globs for the files that take the output, leaving out what looks like the job's product.

    A job that has a `journal` has little reason to append its output to a file.
    """
    logs = []
    for simple in simples:
        env = {**env, **{name: expand(value, env) for name, value in simple.assigned.items()}}
        if simple.program == "cd" and len(simple.words) == 2:
            cwd = os.path.join(cwd or "/", expand(simple.words[1], env))
        targets = [(operator, word) for operator, word in simple.redirects if operator.endswith(">")]
        if simple.program == "tee":
            targets += [(">", word) for word in simple.words[1:] if not word.startswith("-")]
        for operator, word in targets:
            path = expand(word, env)
            takes_errors = operator[0] in "2&" or ("2>&", "1") in simple.redirects
            appended = operator.endswith(">>") and not journal
            is_log = takes_errors or appended or re.search(r"log|\.out$", os.path.basename(path))
            if is_log and not path.startswith(("/dev/", "/proc/", "*")):
                logs.append(os.path.normpath(os.path.join(cwd or "/", path)))
    return tuple(dict.fromkeys(logs))
