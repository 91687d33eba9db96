"""A job that is being added, and the questions about it, for the command line and the console alike."""

from collections import Counter

from console.model.board import JobDetail
from console.model.drafts import RUNS_SHOWN, JobDraft, Question
from console.model.records import Outcome, Run, SourceReport
from console.model.states import OUTCOMES, STATES
from console.schedule.schedule import explain_schedule
from console.text.words import dated_time, format_duration, pluralize
from console.views.lines import BLANK, Line, fit, pad, styled, wrap

NAMES_SHOWN = 12
_LABEL_WIDTH = 11


def reading_lines(draft: JobDraft, width: int) -> list[Line]:
    """Draw how the job's files were read: each source and its fields, the schedule, the last runs and the verdict."""
    detail = draft.detail
    lines = [line for source in detail.sources for line in _source_lines(source, detail, width)]
    if detail.job.logs:
        lines += _row("Logs", styled(", ".join(detail.job.logs)), width)
    if draft.passed_over:
        lines += _row("Not read", styled(_some_of(draft.passed_over), "muted"), width)
    lines += _row("Schedule", _schedule(draft), width)
    runs = detail.runs[-RUNS_SHOWN:]
    if runs:
        lines.append(BLANK)
    for position, run in enumerate(runs):
        lines.append(fit(_label("" if position else "Last runs") + _run_line(run, detail.job.timezone), width))
    state = STATES[detail.state]
    verdict = styled(f"{state.mark} {detail.state}", state.tone) + styled(f"  {detail.reason}")
    return [*lines, BLANK, *_row("Verdict", verdict, width)]


def table_heading(draft: JobDraft) -> str:
    """Say where the job's table would go."""
    if draft.amends:
        return f"To change in {draft.config_path}:" if draft.table else "No setting that `add` knows of would mend it."
    if draft.makes_config:
        return f"To put in a new config, {draft.config_path}, which keeps this host's other jobs on the board:"
    return f"To add to {draft.config_path}:"


def question_lines(question: Question, width: int) -> list[Line]:
    """Draw a question and its numbered options."""
    lines = wrap(styled(question.text, "strong"), width)
    for number, option in enumerate(question.options, 1):
        lines += wrap(styled(option), width, styled(f"{number:>3}  ", "key"))
    return lines


def result_text(draft: JobDraft) -> str:
    """Say that the job has been written to the config."""
    if draft.amends:
        return f"Changed {draft.request.name} in {draft.config_path}."
    return f"Added {draft.request.name} to {draft.config_path}."


def _label(text: str) -> Line:
    return pad(styled(text, "muted"), _LABEL_WIDTH)


def _row(label: str, line: Line, width: int) -> list[Line]:
    return wrap(line, width, _label(label))


def _some_of(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def _source_lines(source: SourceReport, detail: JobDetail, width: int) -> list[Line]:
    """Draw a source's role and path, what it holds, the fields that were used and ignored, and its problems."""
    contents = f"{source.format or 'not read'}, {pluralize(source.records, 'record')}"
    if source.role == "queue" and detail.entries:
        counts = Counter(entry.status or "with no status" for entry in detail.entries).most_common(NAMES_SHOWN)
        contents = f"{source.format}: " + ", ".join(f"{count:,} {status}" for status, count in counts)
    lines = _row(source.role.capitalize(), styled(source.path, "strong") + styled(f"  {contents}", "muted"), width)
    used = tuple(
        each.name if each.name == each.used_as else f"{each.name} as {each.used_as}" for each in source.fields.used
    )
    for label, names in (("used", used), ("ignored", source.fields.ignored)):
        if names:
            lines += _row("", styled(f"{label}: ", "muted") + styled(_some_of(names)), width)
    if dating := dict(source.inferred).get("time"):
        lines += _row("", styled("time: ", "muted") + styled(dating), width)
    for problem in source.problems:
        lines += _row("", styled(problem, "warn"), width)
    return lines


def _schedule(draft: JobDraft) -> Line:
    job = draft.detail.job
    if not job.schedule:
        return styled("none, so a missed run can't be seen", "muted")
    origin = f", from {draft.schedule_origin}" if draft.schedule_origin else ""
    return styled(explain_schedule(job.schedule)) + styled(f" ({job.timezone}){origin}", "muted")


def _run_line(run: Run, zone: str) -> Line:
    outcome = OUTCOMES[run.outcome]
    duration = "" if run.duration is None else format_duration(run.duration)
    said = run.reason or (f"exit {run.exit_code}" if run.exit_code else "")
    if not said and run.word and run.outcome is not Outcome.OK and run.word.lower() != run.outcome:
        said = run.word
    return (
        styled(dated_time(run.time // 60 * 60, zone) + "  ")
        + pad(styled(f"{outcome.mark} {run.outcome}", outcome.tone), 11)
        + pad(styled(duration, "muted"), 7)
        + styled(said, "muted")
    )
