"""What `discover`, `doctor` and `generate` print."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from console.doctor.hardening import CHECKLIST
from console.model.scheduler import GeneratedFile, GeneratedFiles, Problem, SchedulerEntry, command_line
from console.schedule.schedule import explain_schedule
from console.text.sanitizing import sanitize
from console.text.words import pluralize, short_time
from console.views.as_json import Document, optional_iso
from console.views.table import align_columns

LONGEST_COMMAND = 100


class DiscoveredJob(NamedTuple):
    entry: SchedulerEntry
    next_slot: float | None
    problems: Sequence[Problem]

    @property
    def is_meant_to_run(self) -> bool:
        """One that was switched off on purpose is noise. One that cron ignores is not."""
        return self.entry.enabled or (self.entry.kind == "cron" and any(p.check == "ignored" for p in self.problems))


def _problem(problem: Problem) -> Document:
    return {name: getattr(problem, name) for name in ("job", "check", "severity", "message", "fix")}


def discover_document(found: Sequence[DiscoveredJob], problems: Sequence[Problem]) -> Document:
    jobs = [
        {
            "name": entry.name,
            "scheduler": entry.ref,
            "kind": entry.kind,
            "origin": entry.origin,
            "schedule": entry.schedule,
            "description": explain_schedule(entry.schedule),
            "timezone": entry.timezone,
            "command": command_line(entry.command) if entry.command else None,
            "stdin": entry.stdin,
            "user": entry.user,
            "logs": entry.logs,
            "enabled": entry.enabled,
            "next_slot": optional_iso(next_slot),
            "problems": [{**_problem(problem), "job": entry.name} for problem in own],
        }
        for entry, next_slot, own in found
    ]
    return {"jobs": jobs, "problems": list(map(_problem, problems))}


def discover_text(found: Sequence[DiscoveredJob], problems: Sequence[Problem], now: float, everything: bool) -> str:
    shown = [each for each in found if everything or each.is_meant_to_run]
    rows = [("JOB", "FROM", "USER", "NEXT", "SCHEDULE", "COMMAND")]
    for each in shown:
        entry, command = each.entry, sanitize(command_line(each.entry.command))
        due = short_time(each.next_slot, entry.timezone or "UTC", now) if each.next_slot else "-"
        state = due if entry.enabled else "ignored" if each.is_meant_to_run else "disabled"
        command = command if len(command) <= LONGEST_COMMAND else f"{command[: LONGEST_COMMAND - 1]}…"
        rows.append((entry.name, entry.kind, entry.user or "-", state, explain_schedule(entry.schedule), command))
    unread = any(problem.check == "not-read" for problem in problems)
    lines = (
        align_columns(rows)
        if shown
        else ["No scheduled jobs were found" + (" in what could be read." if unread else ".")]
    )
    own = [replace(problem, job=each.entry.name) for each in shown for problem in each.problems]
    if told := _told(sorted([*problems, *own], key=lambda problem: problem.severity != "fault")):
        lines += ["", *told]
    if len(shown) < len(found):
        lines += ["", f"Not shown: {pluralize(len(found) - len(shown), 'disabled job')}. --all lists them."]
    return "\n".join(lines)


def _told(problems: Sequence[Problem]) -> list[str]:
    """What several jobs share is said once."""
    jobs: dict[Problem, list[str]] = {}
    for problem in problems:
        jobs.setdefault(replace(problem, job=None), []).extend(filter(None, [problem.job]))
    lines = []
    for problem, names in jobs.items():
        who = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        mark = "✗" if problem.severity == "fault" else "·"
        lines.append(f"{mark} {sanitize(who)}{': ' if who else ''}{sanitize(problem.message)}")
        lines += [f"    fix: {sanitize(problem.fix)}"] if problem.fix else []
    return lines


def doctor_document(problems: Sequence[Problem]) -> Document:
    return {"problems": list(map(_problem, problems))}


def doctor_text(problems: Sequence[Problem], jobs: int) -> str:
    """With several jobs, each one's checklist takes a single line, so that it can't drown the faults."""
    faults = [problem for problem in problems if problem.severity == "fault"]
    advice = [problem for problem in problems if problem.severity != "fault"]
    folded = [problem for problem in advice if jobs > 1 and problem.check in CHECKLIST]
    told = [problem for problem in advice if jobs <= 1 or problem.check not in CHECKLIST]
    lines = []
    for title, group in (("Faults", faults), ("Advice", told)):
        if group:
            lines += [f"{title}:", *_told(group), ""]
    if folded:
        lacking = [(job or "", ", ".join(each.check for each in own)) for job, own in groupby(folded, lambda p: p.job)]
        lines += ["Still to harden (`runroll doctor JOB` says how):", *align_columns(lacking, "  "), ""]
    verdict = pluralize(len(faults), "fault") if faults else "No faults"
    return "\n".join(
        [*lines, f"{verdict} in {pluralize(jobs, 'job')}; {pluralize(len(advice), 'piece', 'pieces')} of advice."]
    )


def generated_text(files: Sequence[GeneratedFile]) -> str:
    """Several files are each headed by a comment that names it."""
    if len({file.path for file in files}) == 1:
        return "".join(file.text for file in files)
    return "\n".join(f"# {sanitize(file.path)}\n{file.text}" for file in files)


def instructions_text(written: GeneratedFiles, printed: Sequence[GeneratedFile]) -> str:
    paths = dict.fromkeys(file.path for file in printed)
    lines = [f"That goes in {' and '.join(paths)}."]
    for file in written.files:
        if file.part == "boot" and file not in printed:
            lines += [
                f"To catch up after a boot, put this in {file.path} (--part boot prints it alone):",
                _inset(file.text),
            ]
    lines += ["Then run:", _inset("\n".join(written.install))] if written.install else []
    for note in written.notes:
        first, _, rest = note.partition("\n")
        lines += [first, _inset(rest)] if rest else [first]
    return sanitize("\n".join(lines), multiline=True)


def _inset(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())
