"""Choosing the `phrases` of a text log, and asking which of its runs' endings mean success."""

import os
import re
from collections.abc import Sequence
from typing import Any

from console.adding.interview import Interview, chosen_options
from console.adding.log_survey import Ending, LogSurvey, survey_log
from console.model.drafts import Question
from console.model.job import Phrases
from console.model.vocabulary import STATUS_WORDS
from console.records.files import ARCHIVES, list_files
from console.records.inference.lexicon import split_words
from console.records.inference.phrases import meaning_of_status
from console.records.rotation import GenerationFinder
from console.records.text_logs.phrases import PhraseMatcher
from console.text.stamps import TIMESTAMP
from console.text.times import format_like
from console.text.words import pluralize

MOST_FILES = 30
USUAL_FAILURES = ("error", "failed", "fatal", "traceback")  # looked for in every log
# Looked for in a log that has shown them.
OTHER_FAILURES = (
    *("failure", "fail:", "exception", "aborted", "killed", "timed out", "permission denied", "no such file"),
    *("command not found", "no space left", "segmentation fault", "connection refused", "cannot", "unable to"),
    *("fehler", "fehlgeschlagen", "erreur", "échec", "falló", "falha", "ошибка", "失败", "错误", "失敗"),
)
_BAD_EXIT_CODE = r"(?i)(?:exit\w*|rc|code|returned)\b\D*[1-9]\d?\d?"
_GOOD_EXIT_CODE = r"(?i)(?:exit\w*|rc)\b\D*0"
_QUALIFIED = r"(?i)\b(?:with|but|except|partial\w*|warn\w*|skip\w*|some|nothing|almost|roll\w*|clean\w*|abort\w*)\b"


def log_settings(path: str, zone: str, interview: Interview) -> dict[str, Any]:
    """Return the settings with which to read a text log as a ledger. Raises OSError or UnreadableSourceError."""
    files, name = _files_of(path), os.path.basename(path)
    survey = survey_log(files, zone, None)
    settings: dict[str, Any] = {}
    if time_format := _ask_time_format(path, survey.bad_times, interview):
        settings["time_format"] = time_format
        survey = survey_log(files, zone, time_format)
    failed = [*USUAL_FAILURES, *(word for word in OTHER_FAILURES if _shows(word, survey.texts))]
    failed += [ending.phrase for ending in survey.endings if re.fullmatch(_BAD_EXIT_CODE, ending.phrase)]
    phrases = {
        "start": [survey.start] if survey.start else [],
        "ok": _ask_successes(path, name, survey, failed, interview),
    }
    return settings | {"phrases": {key: each for key, each in (phrases | {"failed": failed}).items() if each}}


def _files_of(path: str) -> list[str]:
    """Return a log's newest files, oldest first, with any rotated ones that are not compressed."""
    listed = list_files(path).files
    files = {file.path: file.mtime for file in (*listed, *GenerationFinder().find(path, listed))}
    return [each for each in sorted(files, key=files.__getitem__) if not each.endswith(ARCHIVES)][-MOST_FILES:]


def _shows(phrase: str, texts: Sequence[str]) -> bool:
    """Return whether any line would be a failure by this phrase."""
    matcher = PhraseMatcher(Phrases(failed=(phrase,)))
    return any(matcher.result(text) is False for text in texts if phrase in text.lower())


def _ask_successes(path: str, name: str, survey: LogSurvey, failed: Sequence[str], interview: Interview) -> list[str]:
    """Offer the phrases that end the log's runs, and return those that mean success."""
    failures = PhraseMatcher(Phrases(failed=tuple(failed)))
    endings = [ending for ending in survey.endings if failures.result(ending.phrase) is None]
    question = Question(
        f"success:{path}",
        f"What does {name} say when a run has succeeded?" + (" Its runs end with:" if endings else ""),
        tuple(_describe(ending, survey.runs) for ending in endings),
        "Type numbers, or other words that it prints, or 0 for none" if endings else "Type the words, if any",
        _default_success(endings, survey.start or ""),
    )
    reply = interview.reply(question)
    chosen = chosen_options(question, reply)
    if chosen is None:
        return [reply.strip("\"'") or reply]
    return [endings[index].phrase for index in chosen]


def _default_success(endings: Sequence[Ending], start: str) -> str:
    """Return the number of the ending that is known to mean success, or "". A rare one may be "rollback complete"."""
    if endings and _is_known_success(endings[0]):
        return "1"
    for number, ending in enumerate(endings, 1):
        if ending.is_last_work and ending.runs >= endings[0].runs and _is_plain_success(ending.phrase, start):
            return str(number)
    return ""


def _is_plain_success(phrase: str, start: str) -> bool:
    """Return whether a phrase says only that the run succeeded, or what its start named: "Export complete"."""
    if re.search(_QUALIFIED, phrase) or meaning_of_status(phrase) not in ("ok", "unknown"):
        return False
    subject = set(split_words(start))
    return meaning_of_status(" ".join(word for word in split_words(phrase) if word not in subject)) == "ok"


def _describe(ending: Ending, runs: int) -> str:
    count = f"{ending.runs} of {pluralize(runs, 'run')}"
    is_at_ends = ending.is_only_at_ends or ending.is_last_work
    return f'"{ending.phrase}" ({count}{"" if is_at_ends else "; printed in mid-run too"})'


def _is_known_success(ending: Ending) -> bool:
    """Return whether an ending is an exit code of 0, or has one of the words that every reader takes for success."""
    if not ending.is_only_at_ends or re.search(_QUALIFIED, ending.phrase):
        return False
    words = PhraseMatcher(Phrases(ok=STATUS_WORDS["ok"]))
    has_whole_word = not {*STATUS_WORDS["ok"], "successful", "successfully"}.isdisjoint(
        re.findall(r"\w+", ending.phrase.lower())
    )
    return bool(re.fullmatch(_GOOD_EXIT_CODE, ending.phrase) or (has_whole_word and words.result(ending.phrase)))


def _ask_time_format(path: str, lines: Sequence[str], interview: Interview) -> str | None:
    """Return the `time_format` of stamps such as 04/01/2027. Ask which is the day, unless a number over 12 shows it."""
    stamps = [stamp for stamp in map(TIMESTAMP.search, lines) if stamp and stamp["ambiguous"]]
    if not stamps:
        return None
    stamp = stamps[0]
    chosen = _position_of_day([each[0] for each in stamps])
    if chosen is None:
        text = f'Which comes first in "{stamp[0]}"?'
        chosen = interview.choice(Question(f"time_format:{path}", text, ("the day", "the month"), "Type its number"))
    if chosen is None:
        return None
    return format_like(stamp[0], is_day_first=chosen == 0)


def _position_of_day(stamps: Sequence[str]) -> int | None:
    """Return 0 or 1 if only that number of these stamps is ever over 12, and their years are whole. Else None."""
    dates = [re.findall(r"\d+", stamp)[:3] for stamp in stamps]
    if any(len(year) < 4 for _, _, year in dates):  # in 27/01/04 the year may come first
        return None
    positions = {position for date in dates for position in (0, 1) if int(date[position]) > 12}
    return positions.pop() if len(positions) == 1 else None
