"""Just enough of the shell to see which programs a command line runs, and where their output goes."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from console.model.scheduler import Command

LONGEST_LINE = 8192  # no name or redirect is looked for beyond this
DEEPEST_WRAPPING = 8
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
    assigned: dict[str, str] = field(default_factory=dict)  # the variables that are set before the program's name
    redirects: list[tuple[str, str]] = field(default_factory=list)  # each operator, and its target

    # Where its parts stand in the line, if it was read from one
    word_spans: list[tuple[int, int]] = field(default_factory=list, compare=False)
    redirect_spans: list[tuple[int, int]] = field(default_factory=list, compare=False)
    operators: list[tuple[str, int]] = field(default_factory=list, compare=False)  # those after it, such as `|`

    @property
    def program(self) -> str:
        """Return the program's name without its folder, or "" if there are no words."""
        return os.path.basename(self.words[0]) if self.words else ""


def simple_commands(command: Command, depth: int = 0) -> list[ShellCommand]:
    """Split a command into the programs that it runs, in order.

    A wrapper such as `flock`, `nice` or `sh -c` is followed by what it runs.
    """
    outer_commands = split_line(command[:LONGEST_LINE]) if isinstance(command, str) else [ShellCommand(list(command))]
    commands = []
    for outer in outer_commands:
        commands.append(outer)
        if depth < DEEPEST_WRAPPING and (inner := _wrapped_command(outer)):
            commands += simple_commands(inner, depth + 1)
    return commands


def is_wrapper(command: ShellCommand) -> bool:
    """Return whether this command only runs another, as `nice` and `sh -c` do."""
    return bool(_wrapped_command(command))


def wrapper_length(command: ShellCommand) -> int:
    """Return how many words of a command such as `flock -n FILE backup` are the wrapper's own, or 0 for no wrapper."""
    if command.program not in _WRAPPERS:
        return 0
    options_with_value, operand_count = _WRAPPERS[command.program]
    words, index = command.words, 1
    while index < len(words) and (words[index].startswith("-") or ASSIGNMENT.fullmatch(words[index])):
        index += 2 if words[index] in options_with_value else 1
    return index + operand_count


def script_position(words: Sequence[str]) -> tuple[int | None, int] | None:
    """Return the indexes of the shell and of the script in a command such as `nice sh -c SCRIPT`, or else None.

    The shell's index is None for `flock FILE -c SCRIPT`, which names none.
    """
    start = 0
    while length := wrapper_length(ShellCommand(list(words[start:]))):
        start += length
    if start >= len(words) - 1:
        return None
    if start and words[start] in ("-c", "--command"):
        return None, start + 1
    if os.path.basename(words[start]) not in SHELLS:
        return None
    option = next((index for index in range(start + 1, len(words) - 1) if re.fullmatch("-[a-z]*c", words[index])), None)
    return None if option is None else (start, option + 1)


def expand(word: str, env: Mapping[str, str], unknown: str = "*") -> str:
    """Fill in ~ and variables. What can be known only by running something becomes `unknown`."""
    word = re.sub("^~(?=/|$)", "$HOME", word)
    word = re.sub(_SUBSTITUTION, unknown, word)
    return re.sub(r"\$(?:(\w+)|\{([^}]*)\})", lambda name: env.get(name[1] or name[2], unknown), word)


def how_to_source(env_file: str) -> str:
    """Say how to make a shell command load the variables in a file."""
    return f"Begin the command with: set -a; . {shlex.quote(env_file)}; set +a;"


def log_files(
    commands: Sequence[ShellCommand], env: Mapping[str, str], cwd: str | None, *, has_journal: bool
) -> tuple[str, ...]:
    """Return globs for the files that take the commands' output, leaving out what looks like the job's product."""
    folder = cwd or "/"
    logs = []
    for command in commands:
        env = {**env, **{name: expand(value, env) for name, value in command.assigned.items()}}
        if command.program == "cd" and len(command.words) == 2:
            folder = os.path.join(folder, expand(command.words[1], env))
        for operator, target in _output_targets(command):
            path = expand(target, env)
            if is_log(path, operator, command, has_journal=has_journal):
                logs.append(os.path.normpath(os.path.join(folder, path)))
    return tuple(dict.fromkeys(logs))


def _output_targets(command: ShellCommand) -> Iterator[tuple[str, str]]:
    """Yield the operator and file of each redirect of output. The files of `tee` count as such."""
    yield from ((operator, target) for operator, target in command.redirects if operator.endswith(">"))
    if command.program == "tee":
        yield from ((">", word) for word in command.words[1:] if not word.startswith("-"))


def is_log(path: str, operator: str, command: ShellCommand, *, has_journal: bool) -> bool:
    """Return whether a file that the command's output is redirected to looks like a log."""
    if path.startswith(("/dev/", "/proc/", "*")):
        return False
    takes_errors = operator[0] in "2&" or ("2>&", "1") in command.redirects
    # A job that has a journal has little reason to append its output to a file, unless that file is its product.
    is_appended = operator.endswith(">>") and not has_journal
    return takes_errors or is_appended or bool(re.search(r"log|\.out$", os.path.basename(path)))


def split_line(line: str) -> list[ShellCommand]:
    """Split a shell line at its operators, such as `;`, `&&` and `|`."""
    commands: list[ShellCommand] = []
    current = ShellCommand()
    redirect = None  # the operator that waits for its target
    for token in _TOKEN.finditer(line):
        if token["operator"]:
            commands += _unless_empty(current)
            current = ShellCommand()
            if commands:
                commands[-1].operators.append((token[0], token.start()))
        elif token["redirect"]:
            redirect = token
        elif token["word"] and redirect:
            current.redirects.append((redirect[0], _unquote(token[0])))
            current.redirect_spans.append((redirect.start(), token.end()))
            redirect = None
        elif token["word"]:
            _add_word(current, token[0], token.span())
    return commands + _unless_empty(current)


def _unless_empty(command: ShellCommand) -> list[ShellCommand]:
    return [command] if command.words or command.assigned or command.redirects else []


def _add_word(command: ShellCommand, written: str, span: tuple[int, int]) -> None:
    """Add a word to a command. Before the program's name, it may be an assignment, or a keyword to drop."""
    word = _unquote(written)
    if not command.words and ASSIGNMENT.fullmatch(written):
        name, _, value = word.partition("=")
        command.assigned[name] = value
    elif command.words or word not in _KEYWORDS:
        command.words.append(word)
        command.word_spans.append(span)


def _unquote(word: str) -> str:
    return _QUOTED.sub(lambda quoted: "".join(filter(None, quoted.groups())), word)


def _wrapped_command(command: ShellCommand) -> Command | None:
    """Return what a wrapper such as `nice` or `sh -c` runs, or None if the command is no wrapper.

    The result is empty if the wrapper is given nothing to run.
    """
    rest = command.words[1:]
    if command.program in SHELLS:
        return next((rest[index + 1] for index, word in enumerate(rest[:-1]) if re.fullmatch("-[a-z]*c", word)), None)
    if command.program not in _WRAPPERS:
        return None
    rest = command.words[wrapper_length(command) :]
    if len(rest) == 2 and rest[0] in ("-c", "--command"):
        return rest[1]
    return tuple(rest)
