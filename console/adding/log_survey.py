"""Finding, in the end of a text log, the line with which its runs begin and those with which they end."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Phrases
from console.records.files import open_source_file
from console.records.inference.phrases import meaning_of_status
from console.records.text_logs.lines import PAUSE, LineScanner, LogLine
from console.records.text_logs.phrases import PhraseMatcher
from console.text.sanitizing import redact

SAMPLE_BYTES = 8 * 2**20
KEPT_AT_EACH_END = 40  # lines of a stretch in which no time passes
MOST_LINES = 6000
MOST_ENDINGS = 7
LONGEST_PHRASE = 60
SAME_MOMENT = 1  # second
_EXIT_CODE = r"(?i)\b(?:exit\w*|rc|code|status|returned)\b[ a-z_]{0,12}[ :=]+\d{1,3}\b(?![.:]\d)"
_VARIES = r"\S*[\d/\\@]\S*|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{0,3}day)?\b|\s{2,}|[\[\]()|\t]|\*\*\*"
_LEVEL = r"^(?:INFO|DEBUG|NOTICE)\b"
_DANGLING = r"(?i)(?:\s+(?:at|in|on|for|to|of|after|with|took|from))+$"
_END_WORD = r"(?i)\b(?:done|ok|complet|succe|finish|fertig|erfolg|termin)"
_START_WORD = r"(?i)\b(?:start|begin|launch|running|démarr|inici|iniz)"


class Ending(Struct, frozen=True):
    """A phrase on the last line of some runs."""

    phrase: str
    runs: int
    is_only_at_ends: bool  # no run shows it and then goes on
    is_last_work: bool = False  # it comes once in a run, and the lines after it are stamped with the same moment


class LogSurvey(Struct, frozen=True):
    """What a log's last runs have in common."""

    start: str | None
    endings: tuple[Ending, ...]  # the commonest first
    runs: int
    texts: tuple[str, ...]  # its lines, without their stamps
    bad_times: tuple[str, ...] = ()  # the lines whose stamps can't be read


def survey_log(paths: Sequence[str], zone: str, time_format: str | None) -> LogSurvey:
    """Survey the end of a log, given its files from oldest to newest. Raises OSError."""
    scanner = LineScanner(Phrases(), ZoneInfo(zone), time_format, os.path.getmtime(paths[-1]))
    lines = [scanner.read(raw[:2048], 0) for raw in _sample(paths)]
    phrases = [phrase_in(line.text) for line in lines]
    opening = _opening(lines, phrases)
    stamps_end_runs = re.search(_END_WORD, opening) and not re.search(_START_WORD, opening)
    runs = _split_after(lines, phrases, opening) if stamps_end_runs else _split(lines, phrases, opening)
    texts = tuple(line.text for line in lines)
    has_start = (
        opening and not stamps_end_runs and _is_only_in(opening, texts, phrases) and _begins_longer_runs(opening, runs)
    )
    start = opening if has_start else None
    bad_times = tuple(line.text for line in lines if line.bad_time)
    endings = tuple(
        replace(ending, is_last_work=_is_last_work(ending.phrase, start, lines, phrases))
        for ending in _endings(runs, start, texts, phrases)
    )
    return LogSurvey(start, endings, len(runs), texts, bad_times)


def _endings(
    runs: Sequence[Sequence[str]], start: str | None, texts: Sequence[str], phrases: Sequence[str]
) -> tuple[Ending, ...]:
    """Return the commonest of the phrases with which runs end, then any that sound like a result just before."""
    counts = Counter(run[-1] for run in runs if run[-1] != start)
    inner = {phrase for run in runs for phrase in run[:-1]}
    nearly_last = Counter(map(_likeliest_result, runs))
    others = [(phrase, count) for phrase, count in nearly_last.most_common(2) if phrase not in (*counts, start)]
    return tuple(
        Ending(phrase, count, phrase not in inner and _is_only_in(phrase, texts, phrases))
        for phrase, count in (*counts.most_common(MOST_ENDINGS), *others)
    )


def _likeliest_result(run: Sequence[str]) -> str:
    """Return a run's last phrase that sounds like a result. A bare "finished" gives way to a success before it."""
    ends = [phrase for phrase in run if re.search(_END_WORD, phrase)] or [run[-1]]
    if meaning_of_status(ends[-1]) != "ended":
        return ends[-1]
    return next((phrase for phrase in reversed(ends) if meaning_of_status(phrase) == "ok"), ends[-1])


def _is_last_work(phrase: str, start: str | None, lines: Sequence[LogLine], phrases: Sequence[str]) -> bool:
    """Return whether, in each run that shows a phrase, no time passes after it and it does not come again."""
    if start is None or not _is_only_in(phrase, [line.text for line in lines], phrases):
        return False
    shown_at = None
    for line, found in zip(lines, phrases, strict=True):
        if found == start:
            shown_at = None
        elif found == phrase:
            if shown_at or not line.time:
                return False
            shown_at = line.time
        elif shown_at and found and abs((line.time or 0) - shown_at) > SAME_MOMENT:
            return False
    return True


def phrase_in(text: str) -> str:
    """Return the part of a line that would be the same in another run: its exit code, or else its first plain words."""
    if code := re.search(_EXIT_CODE, text):
        return code[0]
    for piece in re.split(_VARIES, redact(text)):
        words = re.sub(r"^\W+|\W+$", "", re.sub(_LEVEL, "", re.sub(r"^\W+", "", piece)))
        words = re.sub(_DANGLING, "", words)
        if len(words) > LONGEST_PHRASE:
            words = words[:LONGEST_PHRASE].rpartition(" ")[0] or words[:LONGEST_PHRASE]
        if len(words) > 1 and words.isprintable() and words not in ("at", "on"):
            return words
    return ""


def _sample(paths: Sequence[str]) -> list[bytes]:
    """Return the last lines of a log, without the middle of any long stretch of lines that begin alike."""
    data = b""
    for path in reversed(paths):
        with open_source_file(path) as stream:
            if stream.seek(max(0, os.fstat(stream.fileno()).st_size - SAMPLE_BYTES + len(data))):
                stream.readline()
            data = stream.read(SAMPLE_BYTES) + b"\n" + data
        if len(data) > SAMPLE_BYTES // 2:
            break
    stretches: list[list[bytes]] = []
    minute = None
    for line in filter(bytes.strip, data.splitlines()):
        clock = re.search(rb"\d\d:\d\d", line[:64]) if b":" in line else None
        if not stretches or (clock and line[: clock.end()] != minute):
            stretches.append([])
            minute = clock and line[: clock.end()]
        stretches[-1].append(line)
    for stretch in stretches:
        del stretch[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
    return [line for stretch in stretches for line in stretch][-MOST_LINES:]


def _opening(lines: Sequence[LogLine], phrases: Sequence[str]) -> str:
    """Return the phrase that follows most of the log's silence or, if it has none, its first phrase."""
    stamped = [(position, line.time) for position, line in enumerate(lines) if line.time]
    silence: dict[str, float] = defaultdict(float)
    for (_, earlier), (position, later) in pairwise(stamped):
        if later - earlier >= PAUSE:
            silence[_phrase_near(position, phrases)] += later - earlier
    first = next(filter(None, phrases), "")
    if not silence and not re.search(_START_WORD, first):  # the log may have lost its first run's first lines
        starts = Counter(phrases[position] for position, _ in stamped if re.search(_START_WORD, phrases[position]))
        return next((phrase for phrase, count in starts.items() if count == phrases.count(first) - 1 > 0), first)
    if not silence or (re.search(_START_WORD, first) and phrases.count(first) == 1):
        return first
    return max(silence, key=lambda phrase: silence[phrase] * (10 if re.search(_START_WORD, phrase) else 1))


def _phrase_near(position: int, phrases: Sequence[str]) -> str:
    """Return the phrase that a stamp dates: its own line's, a start just above a bare stamp, or else the next."""
    above = phrases[position - 1]
    if not phrases[position] and re.search(_START_WORD, above):
        return above
    return next(filter(None, phrases[position : position + 5]), "")


def _split(lines: Sequence[LogLine], phrases: Sequence[str], opening: str) -> list[list[str]]:
    """Return the phrases of each run. A run begins at the opening phrase or, if it is a line long, after a pause."""
    by_opening: list[list[str]] = []
    by_pause: list[list[str]] = []
    clock, is_after_pause = 0.0, True
    for line, phrase in zip(lines, phrases, strict=True):
        if line.time:
            clock, is_after_pause = line.time, is_after_pause or line.time - clock >= PAUSE
        if not phrase:
            continue
        for runs, begins in ((by_opening, phrase == opening), (by_pause, is_after_pause)):
            if begins or not runs:
                runs.append([])
            runs[-1].append(phrase)
        is_after_pause = False
    is_one_line_a_run = 2 * sum(len(run) == 1 for run in by_opening) > len(by_opening) and not re.search(
        _START_WORD, opening
    )
    is_rare = 2 * len(by_opening) < len(by_pause) and not re.search(_START_WORD, opening)
    return by_pause if clock and (is_one_line_a_run or is_rare) else by_opening


def _split_after(lines: Sequence[LogLine], phrases: Sequence[str], closing: str) -> list[list[str]]:
    """Return the phrases of each run, in a log whose stamps are on each run's last line."""
    runs: list[list[str]] = [[]]
    clock = 0.0
    for line, phrase in zip(lines, phrases, strict=True):
        if phrase:
            runs[-1].append(phrase)
        if phrase == closing or (phrase and line.time and line.time - clock >= PAUSE):
            runs.append([])
        clock = line.time or clock
    return list(filter(None, runs))


def _begins_longer_runs(opening: str, runs: Sequence[Sequence[str]]) -> bool:
    """Return whether nearly every run opens with this phrase, and most go on after it."""
    opened = [run for run in runs if run[0] == opening]
    return len(opened) >= len(runs) - 1 and 2 * sum(len(run) > 1 for run in opened) >= max(1, len(opened))


def _is_only_in(phrase: str, texts: Sequence[str], phrases: Sequence[str]) -> bool:
    """Return whether every line that shows a phrase is one that it was taken from."""
    matcher = PhraseMatcher(Phrases(start=(phrase,)))
    lowered = phrase.lower()
    others = (text for text, found in zip(texts, phrases, strict=True) if found != phrase and lowered in text.lower())
    return not any(map(matcher.starts, others))
