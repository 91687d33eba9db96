"""The many ways in which a job may spell and shape the same facts. Its config gives only the path."""

import json
import random
from datetime import datetime

NAMES = {
    "run_id": ("run_id", "runId", "Execution ID"),
    "status": ("status", "result", "Ergebnis", "statut", "estado", "状态", "ステータス", "Результат", "how"),
    "scheduled_for": ("scheduled_for", "scheduledTime"),
}
TIME_NAMES = (
    ("started_at", "finished_at"),
    ("startTime", "endTime"),
    ("began", "done_at"),
    ("Beginn", "Ende"),
    ("début", "fin"),
    ("início", "fim"),
    ("开始时间", "结束时间"),
    ("начало", "конец"),
)
WORDS = (  # for running, ok and failed
    ("running", "ok", "failed"),
    ("IN_PROGRESS", "SUCCESS", "SOFT_FAIL"),
    ("processing", "completed successfully", "failed at fetch: ValueError"),
    ("läuft", "erfolgreich", "fehlgeschlagen"),
    ("en cours", "réussi", "échec"),
    ("ejecutando", "éxito", "fallido"),
    ("运行中", "成功", "失败"),
    ("実行中", "正常終了", "異常終了"),
    ("выполняется", "успешно", "ошибка"),
    ("⏳", "✅", "❌"),
)
# What only a failed run has, beside a good word.
RARE_SIGNS = (
    {"exitCode": 2},
    {"errors": ["no disk"]},
    {"n_failed": 3},
    {"halted": True},
    {"http_status": 503},
    {"Fehler": {"text": "kaputt"}},
    {"stats": {"错误数": 1}},
    {"mirror": "TIMEOUT"},
    {"steps": [{"name": "send", "status": "error"}, {"name": "tidy", "status": "ok"}]},
)
NOISE = ({}, {"rows": 12, "dry_run": False}, {"max_errors": 5, "warnings": ["slow"]}, {"next_run": "2040-01-01T00:00Z"})


class Dialect:
    """One job's way of writing. Two in five are plain."""

    def __init__(self, dice, job):
        dice = random.Random(f"{dice.getstate()[1][:4]} {job.name}")  # which leaves each seed's history as it is
        self.job, self.is_plain = job, dice.random() < 0.4

        def choose(choices):
            return choices[0] if self.is_plain else dice.choice(choices)

        self.names = {fact: choose(names) for fact, names in NAMES.items()}
        self.names |= zip(("started_at", "finished_at"), choose(TIME_NAMES), strict=True)
        self.words = dict(zip(("running", "ok", "failed"), choose(WORDS), strict=True))
        self.spell_time = choose((str, str, _as_epoch, _as_milliseconds, _with_a_space))
        self.sign = choose((None,) * len(RARE_SIGNS) + RARE_SIGNS)
        self.noise = choose(NOISE)
        self.nests_status = choose((False, False, False, True))
        self.whose = choose((None, None, "agent", "Aufgabe", "who"))  # the field that names the job in a shared file
        self.part = choose((None, "step", "Tabelle", "unit"))  # the field that names each of a run's rows

    def record(self, facts):
        """Return a run's facts as this job writes them."""
        record = {}
        for fact, value in facts.items():
            is_a_time = fact.endswith(("_at", "_for"))
            record[self.names.get(fact, fact)] = self.spell_time(value) if is_a_time else value
        has_a_sign = self.sign and facts["status"] == "failed"
        word = self.words["ok" if has_a_sign else facts["status"]]
        record[self.names["status"]] = {"state": word} if self.nests_status else word
        return record | self.noise | (self.sign if has_a_sign else {})

    def end_rows(self, facts):
        """Return the rows for a run that has ended: one, or one for each part, of which the last always succeeds."""
        if not self.part:
            return [self.record(facts)]
        results = {"fetch": "ok", "send": facts["status"], "tidy": "ok"}
        return [self.record(facts | {"status": status}) | {self.part: part} for part, status in results.items()]

    def with_a_neighbour(self, rows, facts):
        """Return rows that name their job, and then another job's success, if the file is shared."""
        if not self.whose:
            return rows
        other = facts | {"run_id": f"other-{facts['run_id']}", "status": "ok", "finished_at": facts["started_at"]}
        return [row | {self.whose: self.job.name} for row in rows] + [self.record(other) | {self.whose: "neighbour"}]

    def columns(self, facts):
        """Return the columns of a table that holds these facts."""
        return [*(self.names.get(fact, fact) for fact in facts), *self.noise, *(self.sign or ())]


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def as_cell(value):
    return as_json(value) if isinstance(value, list | dict) else value


def _as_epoch(text):
    return int(datetime.fromisoformat(text).timestamp())


def _as_milliseconds(text):
    return _as_epoch(text) * 1000


def _with_a_space(text):
    return text.replace("T", " ").replace("Z", "+00:00")
