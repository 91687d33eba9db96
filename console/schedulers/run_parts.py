"""The scripts in a folder such as /etc/cron.daily, each as a job of the entry that runs the folder."""

import os
import re
import shlex
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from console.model.scheduler import Problem, RunPartsCall, SchedulerEntry, ScriptFolder
from console.schedulers.entries import LEFTOVER_NAME, Discovery, complete_entry, unreadable
from console.schedulers.machine import Machine, read_text
from console.schedulers.shell import ShellCommand, simple_commands

_PROGRAMS = ("/usr/bin/run-parts", "/bin/run-parts")
_NOT_SCRIPTS = re.compile(r"README.*|jobs\.(?:allow|deny)|whitelist")
_LSB_NAME = r"[a-z0-9]+|_?(?:[a-z0-9_.]+-)+[a-z0-9]+|[a-zA-Z0-9_-]+"
_LEAVES_IT_TO_SYSTEMD = re.compile(
    r"(?<!! )-[de] /run/systemd/system/?[ \]]*(?:&&|;?\s*then)\s*(?>(?:#.*\s*)*)exit(?: 0)?\s*(?:$|;)", re.MULTILINE
)
_ONLY_STAMPS_ANACRON = re.compile(r"(?m)^\S*anacron -u ")


class RunPartsRules(NamedTuple):
    """How one of the programs called run-parts behaves."""

    names: str  # a pattern for the whole name of each script that it runs
    reports_failure: bool = True  # by its exit code
    reads_lists: bool = False  # jobs.deny and jobs.allow


DEBIAN_RULES = RunPartsRules(r"[A-Za-z0-9_-]+")
BUSYBOX_RULES = RunPartsRules(r"[A-Za-z0-9_-][A-Za-z0-9_.-]*")
RED_HAT_RULES = RunPartsRules(r"(?!.*(?:[~,]|\.(?:cfsaved|rpm(?:save|orig|new)|swp)|,v)$)[^.].*", False, True)


def with_scripts(found: Discovery, machine: Machine) -> Discovery:
    """Return the entries, each enabled one that calls run-parts followed by an entry for each of its scripts."""
    result = Discovery([], list(found.problems))
    folders_seen = set()
    for entry in found.entries:
        call = _run_parts_call(entry)
        if call is None:
            result.entries.append(entry)
            continue
        command, folder = call
        rules = _rules_of(command, machine)
        is_last = command == simple_commands(entry.command or ())[-1]
        stops = "--exit-on-error" in command.words
        run_parts = RunPartsCall(folder, rules.reports_failure, stops, _log_tag(entry))
        entry = replace(entry, run_parts=run_parts, hides_failure=not (rules.reports_failure and is_last))
        result.entries.append(entry)
        if folder not in folders_seen:
            folders_seen.add(folder)
            result.add(scripts_in(folder, entry, rules, machine))
    return result


def scripts_in(
    folder: str, parent: SchedulerEntry, rules: RunPartsRules, machine: Machine, stamp: str | None = None
) -> Discovery:
    """Return an entry for each script in a folder that `parent` runs, and a problem for each that is skipped."""
    try:
        names = list(_script_names(folder, rules, machine))
    except OSError as error:
        return Discovery([], [unreadable(folder, error)])
    scripts = [_script_entry(f"{folder}/{name}", parent, rules, machine) for name in names]
    script_folder = ScriptFolder(parent.origin, sum(script.enabled for script in scripts), stamp)
    problems = [script.problems[0] for script in scripts if script.refused]
    return Discovery([replace(script, folder=script_folder) for script in scripts], problems)


def _run_parts_call(entry: SchedulerEntry) -> tuple[ShellCommand, str] | None:
    """Return the run-parts command of an entry that is enabled and installed, and its folder, or else None."""
    if not (entry.enabled and entry.installed and "run-parts" in str(entry.command)):
        return None
    for command in simple_commands(entry.command or ()):
        folders = [word for word in command.words[1:] if word.startswith("/")]
        if command.program == "run-parts" and folders and not {"--test", "--list"} & set(command.words):
            return command, os.path.normpath(folders[-1])
    return None


def _log_tag(entry: SchedulerEntry) -> str | None:
    """Return the tag in a command such as `run-parts FOLDER | logger -t TAG`, or None if it logs under none."""
    for command in simple_commands(entry.command or ()):
        if command.program in ("logger", "systemd-cat"):
            tag = re.search(r"\0(?:-[a-z]*t\0?|--(?:tag|identifier)[=\0])([^\0]+)", "\0".join(command.words))
            return tag[1] if tag else entry.user
    return None


def _rules_of(command: ShellCommand, machine: Machine) -> RunPartsRules:
    """Return the rules of this host's run-parts, as this command's options change them."""
    if pattern := re.search(r"\0--regex[=\0]([^\0]+)", "\0".join(command.words)):
        with suppress(re.error):
            return RunPartsRules(re.compile(f".*(?:{pattern[1]}).*").pattern)
    if "--lsbsysinit" in command.words:
        return RunPartsRules(_LSB_NAME)
    for program in _PROGRAMS:
        if machine.is_busybox(program):
            return BUSYBOX_RULES
        with suppress(OSError), open(machine.path(program), "rb") as file:
            return RED_HAT_RULES if file.read(2) == b"#!" else DEBIAN_RULES
    return DEBIAN_RULES


def _script_names(folder: str, rules: RunPartsRules, machine: Machine) -> Iterator[str]:
    """Yield the names of the files in a folder that seem meant to be run. Raises OSError."""
    denied = _listed_names(f"{folder}/jobs.deny", rules, machine)
    allowed = _listed_names(f"{folder}/jobs.allow", rules, machine)
    for name in machine.list_folder(folder):
        path = machine.path(f"{folder}/{name}")
        is_run = re.fullmatch(rules.names, name) and _is_executable(path)
        is_leftover = LEFTOVER_NAME.search(name) or _NOT_SCRIPTS.fullmatch(name)
        is_switched_off = name in (denied or ()) or (allowed is not None and name not in allowed)
        if not (os.path.isdir(path) or is_switched_off) and (is_run or not is_leftover):
            yield name


def _listed_names(path: str, rules: RunPartsRules, machine: Machine) -> Iterable[str] | None:
    """Return the names in jobs.deny or jobs.allow, or None if there is no such list for this run-parts."""
    if not (rules.reads_lists and machine.exists(path)):
        return None
    return read_text(machine.path(path)).splitlines()


def _script_entry(path: str, parent: SchedulerEntry, rules: RunPartsRules, machine: Machine) -> SchedulerEntry:
    """Return the entry of one script, which has the schedule, user and variables of `parent`."""
    refusal = _refusal(path, rules, machine)
    entry = replace(
        parent,
        name="",
        ref=f"{parent.kind}:{path}",
        origin=path,
        command=(path,),
        stdin=None,
        cwd="/",
        enabled=refusal is None and not _does_nothing_here(path, machine),
        refused=refusal is not None,
        problems=(refusal,) if refusal else (),
    )
    return complete_entry(entry)


def _refusal(path: str, rules: RunPartsRules, machine: Machine) -> Problem | None:
    """Return the problem if run-parts skips a script because of its name or its mode, or else None."""
    folder, name = os.path.split(path)
    commands = []
    reasons = []
    if not _is_executable(machine.path(path)):
        reasons.append("it is not executable" if machine.exists(path) else "it is a link that leads nowhere")
        commands.append(shlex.join(["chmod", "+x", path] if machine.exists(path) else ["rm", path]))
    if not re.fullmatch(rules.names, name):
        reasons.append("its name has a dot" if "." in name else "it does not accept that name")
        accepted = re.sub(r"[^A-Za-z0-9_-]", "-", re.sub(r"\.(?:sh|bash|py|pl|rb|php)$", "", name))
        if machine.exists(f"{folder}/{accepted}"):
            accepted += "-2"
        commands.append(shlex.join(["mv", "-n", path, f"{folder}/{accepted}"]))
    if not reasons:
        return None
    return Problem("ignored", f"run-parts skips {path}: {', and '.join(reasons)}", " && ".join(commands))


def _is_executable(path: str) -> bool:
    try:
        return bool(os.stat(path).st_mode & (stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH))
    except OSError:
        return False


def _does_nothing_here(path: str, machine: Machine) -> bool:
    """Return whether a packaged script leaves its work to a systemd timer, or is only anacron's bookkeeping."""
    try:
        text = read_text(machine.path(path))
    except OSError:
        return False
    if os.path.basename(path) == "0anacron" and _ONLY_STAMPS_ANACRON.search(text):
        return True
    return machine.has_systemd and bool(_LEAVES_IT_TO_SYSTEMD.search(text))
