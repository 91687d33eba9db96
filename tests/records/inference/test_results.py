"""How a run went, read with only a path, whatever its fields are called."""

import json
import time

import pytest

from console.model.records import TimeWindow
from console.records.statuses import StatusMapping
from tests.records.samples import NAMES, T0, at, outcomes, read_entries, read_runs, states_of, statuses, write

every_format = pytest.mark.parametrize("name", NAMES)

WORDS = {
    "failed": """failed at fetch: ValueError|SOFT_FAIL|Error!|uploadFailed|completed_with_errors|ok: 2 failed|not ok|KO
        |partial|Fehlgeschlagen|nicht erfolgreich|échec|Erreur réseau|fallido|Falha|失败|未成功|異常終了|エラー|Ошибка
        |не выполнено|❌|🔴 down|503|404 Not Found|timed out|FAILED: 0 rows written|errors: 0 failed: 2|error: no such file""",
    "ok": """Erfolgreich|réussi|Éxito|concluído|成功|已完成|正常終了|Успешно|✅|✔️ OK|200|204 No Content|PASS|no_changes
        |completed successfully|ok (12 rows)|success: 5 files, 0 errors|no errors|run_completed|sent""",
    "running": "Started execution|läuft|en cours|运行中|実行中|выполняется|⏳|run_started",
    "skipped": "übersprungen|omitido|跳过|Übersprungen: Fehler gestern",
    "unknown": "fetch_done|success: false|io_blocked|0|1|302|warning|ok but odd|bereit",
    None: "beendet|terminé|run_finished",
}


@pytest.mark.parametrize("phase", WORDS)
def test_a_status_is_read_in_other_spellings_and_languages(phase):
    words = [word.strip() for word in WORDS[phase].split("|")]
    assert {word: StatusMapping(()).phase(word) for word in words} == dict.fromkeys(words, phase)


def test_an_entry_or_a_manifest_is_not_taken_for_done_on_a_word_that_may_be_half_way():
    for role in ("queue", "manifests"):
        assert {StatusMapping((), role).phase(word) for word in ("sent", "uploaded", "processed")} == {"unknown"}
    assert StatusMapping((), "queue").phase("not done") == "unknown"


FAILURES = [
    {"errors": ["listing page never loaded"]},
    {"fetchErrorCount": 2},
    {"n_failed": "3"},
    {"halted": True},
    {"timedOut": "true"},
    {"abort_reason": "budget"},
    {"returncode": 2},
    {"exitStatus": 137},
    {"http_status": 502},
    {"upload_ok": False},
    {"conclusion": "failure"},
    {"db": {"status": "error"}},
    {"mirror": "timeout"},
    {"what": "ValueError: no rows"},
    {"level": "ERROR"},
    {"error": "disk full"},
    {"stats": {"feeds": {"errors": 1}}},
    {"steps": [{"name": "upload", "status": "failed"}, {"name": "tidy", "status": "ok"}]},
    {"consecutive_failures": 1, "total_runs": 90},
    {"failed_at": at(9)},
    {"completed": "false"},
    {"exit_reason": "timeout"},
    {"signal": "SIGKILL"},
    {"oops": "disk full"},
    {"config_error": "no key"},
    {"max_retries_exceeded": "true"},
    {"failed_file": "a.csv"},
    {"results": ["ok", "failed"]},
    {"Fehleranzahl": 4},
    {"abgebrochen": "ja"},
    {"erreurs": ["réseau"]},
    {"código_salida": 1},
    {"falhas": 1},
    {"错误数": 1},
    {"エラー": "接続できません"},
    {"ошибки": ["нет диска"]},
]
HARMLESS = [
    {"errors": [], "error_count": 0, "halted": False, "fetch_errors": {"a": 0}},
    {"error": "none", "exception": "", "Fehler": "keine", "stderr": "42% done"},
    {"max_errors": 5, "on_error": "fail", "timeout": 30, "config": {"status": "failed"}},
    {"last_error": "disk full", "previous_status": "failed", "last_failure_at": at(-9000)},
    {"error_log": "/var/log/errors.log", "mean_abs_error": 0.4, "error_rate": 0.01},
    {"title": "Error handling in Go", "trend": "down", "table": "failed_jobs", "blocked": 1500},
    {"warnings": ["slow"], "message": "3 failed earlier, all retried", "llm_enabled": False},
    {"total_runs": 90, "failure_count": 3},
    {"response_ms": 503, "area_code": 415, "results": 404, "result": 500, "risk_level": "critical"},
    {"failed": "0/5", "stop_reason": "end_turn", "input": {"status": "failed"}},
    {"steps": [{"name": "upload", "status": "failed"}, {"name": "upload", "status": "ok"}]},
    {"attempts": [{"status": "error"}, {"status": "ok"}]},
]


def as_stored(record, name):
    """Return a record as a format holds it: a flat one has JSON text for lists and objects."""
    is_flat = not name.endswith(("json", "jsonl"))
    return {k: json.dumps(v) if is_flat and isinstance(v, list | dict) else v for k, v in record.items()}


@every_format
def test_a_failure_in_any_field_outranks_a_good_word(tmp_path, name):
    def outcome(number, fields):
        records = [{"ts": at(0), "status": "ok"}, as_stored({"ts": at(9), "status": "ok"} | fields, name)]
        return outcomes(read_runs(write(tmp_path / str(number) / name, records)))[-1][1]

    wrong = [each for n, each in enumerate(FAILURES) if outcome(n, each) != "failed"]
    assert wrong + [each for n, each in enumerate(HARMLESS, 100) if outcome(n, each) != "ok"] == []


@every_format
@pytest.mark.parametrize("rare", [{"boom": "FAILED"}, {"Ausnahme": {"text": "kaputt"}}, {"aborted": "yes"}])
def test_a_field_that_only_the_failing_row_has_is_found_far_from_any_sample(tmp_path, name, rare):
    records = [{"job": "sync" if n != 700 else "blog", "ts": at(n), "status": "ok"} for n in range(1500)]
    records[700] = as_stored(records[700] | rare, name)
    reading = read_runs(write(tmp_path / name, records), span=TimeWindow(T0 + 1490 * 60))
    assert outcomes(reading) == [(700, "failed")]


@every_format
@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        ("x", "ok", "failed"),
        ("Ergebnis", "erfolgreich", "fehlgeschlagen"),
        ("résultat", "✅", "❌"),
        ("状态", "成功", "失败"),
        ("wasSuccessful", True, False),
        ("éxito", 1, 0),
        ("returnCode", 0, 3),
        ("code", 0, 2),
        ("statusCode", 200, 500),
        ("event", "run_completed", "run_failed"),
    ],
)
def test_a_column_is_the_result_by_its_name_or_its_values(tmp_path, name, key, good, bad):
    records = [{"ts": at(n), "rows": 7, key: value} for n, value in enumerate([good, bad, good])]
    assert outcomes(read_runs(write(tmp_path / name, records))) == [(0, "ok"), (1, "failed"), (2, "ok")]


@pytest.mark.parametrize(
    ("key", "values"),
    [("trend", ["up", "down"]), ("market", ["closed", "open"]), ("action", ["buy", "skip"]), ("success", [12, 0])],
)
def test_data_that_only_sounds_like_a_status_is_none(tmp_path, key, values):
    records = [{"ts": at(n * 1440), key: value} for n, value in enumerate(values)]
    assert outcomes(read_runs(write(tmp_path / "r.csv", records))) == [(0, "ran"), (1440, "ran")]


@pytest.mark.parametrize(("failed_at", "outcome"), [(-60, "ok"), (60, "failed")])
def test_a_state_file_goes_by_the_later_of_its_last_success_and_failure(tmp_path, failed_at, outcome):
    (path := tmp_path / "s.json").write_text(
        json.dumps({"last_success": at(0), "last_failure": at(failed_at), "last_error": "no disk"})
    )
    assert outcomes(read_runs(path)) == [(0, outcome)]


def test_a_nested_status_is_found(tmp_path):
    records = [{"meta": {"when": at(n)}, "status": {"word": word}} for n, word in enumerate(["ok", "error"])]
    assert outcomes(read_runs(write(tmp_path / "r.jsonl", records))) == [(0, "ok"), (1, "failed")]


@every_format
def test_a_later_row_with_no_error_closes_a_failure_that_was_only_an_error(site, name):
    records = [{"began": at(day * 1440), "problem": text} for day, text in enumerate(["", "disk full", "", ""])]
    job = {"job": f'schedule = "0 8 * * *"\ntimezone = "UTC"\nledger = "{write(site.folder / name, records)}"'}
    assert states_of(site, job, "--at", at(1500)) == {"job": "failed"}
    assert states_of(site, job, "--at", at(4400)) == {"job": "ok"}


def test_the_next_line_of_a_failed_run_does_not_close_it(tmp_path):
    records = [{"ts": at(0), "level": "error", "msg": "no disk"}, {"ts": at(4), "level": "info", "msg": "bye"}]
    assert "ok" not in dict(outcomes(read_runs(write(tmp_path / "r.jsonl", records)))).values()


@pytest.mark.parametrize(
    ("rows", "field"),
    [
        ([{"result": 1}, {"result": 0}], "result"),
        ([{"status": "ok"}, {"status": "ok", "code": 3}], "code"),
        ([{"status": "completed", "conclusion": "action_required"}], "conclusion"),
        ([{"status": "ok", "mirror": word} for word in ("ok", "ok", "wobbly")], "mirror"),
        ([{"status": "ok", "checks_passed": flag} for flag in (1, 0)], "checks_passed"),
        ([{"n": 1}] * 3 + [{"n": 0, "vika": "yhteys katkesi"}], "vika"),
        ([{"funziona": flag} for flag in (True, True, False)], "funziona"),
        ([{"funziona": flag} for flag in (True, True, False, False, False)], "funziona"),
        ([{"n": 1}] * 3 + [{"n": 0, "vika": "yhteys katkesi"}] * 4, "vika"),
        ([{"viat": []}] * 3 + [{"viat": ["yhteys katkesi"]}], "viat"),
        ([{"matokeo": word} for word in ("imefaulu", "imefaulu", "imeshindwa")], "matokeo"),
        ([{"matokeo": word} for word in ["imefaulu"] * 2 + ["imeshindwa"] * 9], "matokeo"),
        ([{"niðurstaða": "mistókst"}], "niðurstaða"),
        ([{"परिणाम": "विफल"}], "परिणाम"),
        ([{"status": "ok", "rsync_kode": code} for code in (0, 0, 23)], "rsync_kode"),
    ],
)
def test_what_may_be_a_result_and_cannot_be_read_is_asked_about(tmp_path, rows, field):
    path = write(tmp_path / "r.jsonl", [{"ts": at(n)} | row for n, row in enumerate(rows)])
    report = read_runs(path).report
    assert [(each.name, each.looks_like) for each in report.fields.unplaced] == [(field, "result")]
    assert "with this line in place of the job's ledger" in report.problems[0]
    assert read_runs(path, ignore=(field,)).report.problems == ()


def test_in_an_unlisted_language_even_a_word_that_never_changes_is_asked_about(tmp_path):
    records = [{"wakati": at(n * 1440), "chanzo": f"x{n}", "matokeo": "imeshindwa"} for n in (0, 2, 4)]
    (field,) = read_runs(write(tmp_path / "r.csv", records)).report.fields.unplaced
    assert (field.name, field.choices[0].value) == ("matokeo", {"status": "matokeo"})


@pytest.mark.parametrize(
    ("key", "words"),
    [("weather", "sunny sunny sunny rain"), ("shop", "north north north"), ("shop", "north south north south")],
)
def test_words_that_are_only_data_are_not_asked_about(tmp_path, key, words):
    records = [{"ts": at(n * 1440), key: word} for n, word in enumerate(words.split())]
    assert read_runs(write(tmp_path / "r.csv", records)).report.problems == ()


def test_every_field_is_accounted_for(tmp_path):
    record = {"began": at(0), "Ergebnis": "odd", "rows": 4, "stats": {"errors": 0, "bytes": 9}}
    account = read_runs(write(tmp_path / "r.jsonl", [record])).report.fields
    used = {each.name: each.used_as for each in account.used}
    assert used == {"began": "start", "Ergebnis": "status", "stats.errors": "result"}
    assert account.ignored == ("rows", "stats.bytes")
    assert [(each.examples, each.choices[0].value) for each in account.unplaced] == [(("odd",), {"failed": ["odd"]})]


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db"])
def test_a_queue_whose_status_has_another_name_is_read_and_reset(site, name):
    entries = [{"id": "a", "Zustand": "wartend"}, {"id": "b", "Zustand": "läuft"}, {"id": "c", "Zustand": "erledigt"}]
    path = write(site.folder / name, entries)
    site.configure(f'[jobs.job]\nqueue = "{name}"')
    assert site.run("reset", "job", "--yes", "--force", "--reason", "test").returncode == 0
    assert statuses(read_entries(path)) == [("a", "wartend"), ("b", "wartend"), ("c", "erledigt")]


@pytest.mark.parametrize(("failure", "state"), [({"errors": ["no disk"]}, "ran"), ({"status": "failed"}, "failed")])
def test_a_state_file_that_is_overwritten_with_no_error_closes_only_an_error(site, failure, state):
    job = {"job": 'ledger = "state.json"'}
    site.write("state.json", {"ts": time.time() - 600} | failure)
    assert states_of(site, job) == {"job": "failed"}
    site.write("state.json", {"ts": time.time() - 60} | dict.fromkeys(failure))
    assert states_of(site, job) == {"job": state}
