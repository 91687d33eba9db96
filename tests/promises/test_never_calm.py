"""The board is not calm, nor the alarm silent, over a real failure."""

import json
import os
import sys
import time

import pytest

from tests.servers import KEY, check
from tests.support import DAY, Site, ago, daily, daily_slot, utc, wait_for

ALERTS = '[alerts]\nfailure = { command = "cat >> alerts" }'


def rows(*days_and_words):
    """Return a ledger row for each pair of days ago and status."""
    return [{"started_at": utc(daily_slot(days) + 1), "status": word} for days, word in days_and_words]


def with_ledger(site, records, more="", schedule=None):
    site.write_lines("runs.jsonl", records)
    schedule = f'schedule = "{daily()}"' if schedule is None else schedule
    return site.configure(f'[jobs.job]\nledger = "runs.jsonl"\n{schedule}\n{more}', ALERTS)


@pytest.mark.parametrize("kind", ["state", "sequence"])
@pytest.mark.parametrize(
    "edited", [f'schedule = "0{daily()}"', f'schedule = "5{daily()[1:]}"', 'schedule = "every 1d"', ""]
)
def test_editing_a_schedule_closes_no_miss(site, kind, edited):
    with_ledger(site, rows((4, "ok"), (3, "ok")), f'type = "{kind}"').run("notify")
    with_ledger(site, rows((4, "ok"), (3, "ok")), f'type = "{kind}"', edited).run("notify")
    assert [(each["kind"], each["count"]) for each in site.job()["findings"] if each["open"]] == [("missed", 3)]
    assert "recovered" not in site.read("alerts")


def test_editing_an_interval_closes_no_miss(site):
    with_ledger(site, [{"ts": ago(5 * 3600), "status": "ok"}], schedule='schedule = "every 1h"').run("status")
    assert with_ledger(
        site, [{"ts": ago(5 * 3600), "status": "ok"}], schedule='schedule = "every 2h"'
    ).open_kinds() == ["missed"]


def test_a_new_schedule_is_not_held_against_the_time_before_it(site):
    with_ledger(site, rows((1, "ok"), (0, "ok"))).run("status")
    assert with_ledger(site, rows((1, "ok"), (0, "ok")), schedule='schedule = "@hourly"').open_kinds() == []


def test_a_backlog_is_replayed_under_the_schedule_that_it_was_owed_by(site):
    table = '[jobs.job]\ntype = "sequence"\ncommand = "echo $RUNROLL_SLOT >> ran"\nschedule = "%s"'
    site.configure(table % daily()).run_shifted(-2 * DAY, "run", "job")
    site.configure(table % daily(5)).run("run", "job")
    assert (site.read("ran").split(), site.open_kinds()) == ([utc(daily_slot(days)) for days in (2, 1, 0)], [])


LOSSES = {
    "emptied": lambda site: site.write("runs.jsonl", ""),
    "removed": lambda site: (site.folder / "runs.jsonl").unlink(),
    "an older copy": lambda site: site.write_lines("runs.jsonl", rows((1, "ok"))),
    "another file": lambda site: (
        site.write("new.jsonl", ""),
        site.path.write_text(site.path.read_text().replace("runs.", "new.")),
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_losing_the_record_closes_no_failure(site, loss):
    with_ledger(site, rows((1, "ok"), (0, "failed")), schedule="").run("notify")
    LOSSES[loss](site)
    site.run("notify")
    assert ("failed" in site.open_kinds(), "recovered" in site.read("alerts")) == (True, False)
    assert with_ledger(site, [{"ts": ago(0), "status": "ok"}], schedule="").open_kinds() == []


def test_a_failure_whose_record_is_lost_can_be_acknowledged(site):
    with_ledger(site, rows((1, "ok"), (0, "failed")), schedule="").run("status")
    LOSSES["an older copy"](site)
    assert (site.run("ack", "job").returncode, site.open_kinds(), site.open_kinds()) == (0, [], [])


def test_an_emptied_ledger_is_unknown_and_not_missed(site):
    with_ledger(site, rows((1, "ok"), (0, "ok")), f"since = {ago(3 * DAY)}").run("ack", "job")
    site.run("status")
    assert (site.write("runs.jsonl", ""), site.open_kinds())[1] == ["unknown"]


@pytest.mark.parametrize("hole", [[], [(2, "failed")]])
def test_trimming_a_sequences_ledger_closes_no_open_slot(site, hole):
    kinds = with_ledger(
        site, rows((3, "ok"), *hole, (1, "ok"), (0, "ok")), 'type = "sequence"\ncommand = "true"\nsafety = "idempotent"'
    ).open_kinds()
    site.write_lines("runs.jsonl", rows((0, "ok")))
    assert site.open_kinds() == kinds == ["failed" if hole else "missed"]
    assert (site.run("rerun", "job", "--yes", "--wait").returncode, site.open_kinds()) == (0, [])


def test_a_mute_that_outlives_the_history_closes_nothing(site):
    site.configure(
        f'[jobs.job]\nschedule = "{daily()}"\ntype = "sequence"\nkeep_history = "2d"\ncommand = "test -e good"'
    )
    site.run_shifted(-6 * DAY, "ack", "job", "--for", "5.5d")
    site.run_shifted(-6 * DAY, "run", "job")
    site.write("good", "")
    for days in range(5, -1, -1):
        site.run_shifted(-days * DAY, "run", "job")
    assert site.open_kinds() == ["failed"]


def test_ending_a_mute_acknowledges_nothing(site):
    with_ledger(site, rows((0, "ok"))).run("ack", "job", "--for", "1h")
    with_ledger(site, rows((0, "failed"))).run("ack", "job", "--for", "0s")
    assert site.open_kinds() == ["failed"]


@pytest.mark.parametrize(("words", "kinds"), [(("failed", "ok"), []), (("ok", "failed"), ["failed"])])
@pytest.mark.parametrize("length", [10, 20])
def test_order_in_the_file_decides_between_records_with_one_time(site, words, kinds, length):
    when = ago(60)[:length]
    assert with_ledger(site, [{"ts": when, "status": word} for word in words], schedule="").open_kinds() == kinds


@pytest.mark.parametrize(("safety", "kinds"), [("none", ["duplicate"]), ("idempotent", [])])
def test_repeating_an_idempotent_job_is_no_duplicate(site, safety, kinds):
    records = [{"ts": ago(seconds), "run_key": "k", "status": "ok"} for seconds in (600, 60)]
    assert with_ledger(site, records, f'safety = "{safety}"', "").open_kinds() == kinds


def test_a_run_with_no_result_whose_output_never_came_is_a_mismatch(site):
    assert with_ledger(site, [{"ts": utc(daily_slot() + 1)}], 'done_when = { file = "{date}.sql" }').open_kinds() == [
        "mismatch"
    ]


def test_a_job_with_only_logs_is_unknown(site):
    site.write("job.log", "ERROR\n")
    assert site.configure(f'[jobs.job]\nschedule = "{daily()}"\nlogs = "job.log"').open_kinds() == ["unknown"]


@pytest.mark.parametrize(("known", "age", "state"), [(5, 500, "running"), (5, 700, "stale"), (4, 700, "running")])
def test_an_open_run_with_no_proof_of_life_is_never_all_well(site, known, age, state):
    earlier = [{"started_at": ago(DAY - n * 3600), "duration_s": 20, "status": "ok"} for n in range(known)]
    with_ledger(site, [*earlier, {"started_at": ago(age), "status": "running"}], schedule="")
    said = site.run("status").stdout
    assert ("All well" in said, site.job()["state"] in (state, "crashed")) == (
        False,
        True,
    )  # crashed, if the host is newer


@pytest.mark.parametrize(
    ("argv", "state"),
    [
        (["tail", "-f", "%s.log"], "crashed"),
        (["sh", "-c", "tail -f %s; true"], "crashed"),
        (["sh", "%s"], "running"),
        (["sh", "db-%s"], "unproven"),
        (["nice", "sh", "-e", "./%s", "--all"], "running"),
        ([sys.executable, "viewer.py", "%s"], "unproven"),
    ],
)
def test_process_matches_what_runs_the_script_and_not_what_shows_it(site, argv, state):
    name = f"nightly-{os.urandom(4).hex()}.sh"
    for path, text in (
        (name, "sleep 100"),
        (f"db-{name}", "sleep 100"),
        (f"{name}.log", ""),
        ("viewer.py", "import time; time.sleep(100)"),
    ):
        site.write(path, text)
    with_ledger(site, [{"started_at": ago(1), "status": "running"}], f'process = "{name}"', "")
    site.spawn([word.replace("%s", name) for word in argv], stdout=-3)
    job = site.job()
    assert ("unproven" if "no proof" in job["reason"] else job["state"]) == state


def test_a_check_that_is_up_with_an_old_ping_is_silent(site, server):
    site.write("key", KEY)
    server.checks = [check("nightly", "up", ago(3 * DAY))]
    site.configure(
        f'[jobs.job]\nschedule = "{daily()}"\nmonitor_check = "nightly"',
        f'[monitor]\nurl = "{server.url}"\napi_key = {{ file = "key" }}',
    )
    assert site.open_kinds() == ["silent"]


def test_a_ping_that_was_not_delivered_needs_attention_until_one_is(site, server):
    site.write("ping", server.ping_url)
    server.always = 404, "not found"
    site.configure('[jobs.job]\ncommand = "true"\nping_url = { file = "ping" }').run("run", "job")
    assert site.open_kinds() == ["silent"]
    server.always = None
    assert (site.run("run", "job").returncode, site.open_kinds()) == (0, [])


def test_a_rerun_of_an_old_slot_pings_no_success_while_the_latest_has_failed(site, server):
    site.write("ping", server.ping_url)
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\ncommand = "test -e good"\nping_url = {{ file = "ping" }}').run(
        "run", "job"
    )
    site.write("good", "")
    site.run("rerun", "job", "--slot", utc(daily_slot(1)), "--yes", "--force", "--reason", "test", "--wait")
    wait_for(lambda: len(server.pings) > 2)
    assert server.pings == ["start", "1", "log"]


@pytest.mark.parametrize(
    ("broken", "code"),
    [
        ('command = "true"\ntimout = "5m"', 2),
        ('command = "true"\ntimeout = 5m\n', 2),
        ('scheduler = "systemd:gone/x.timer"', 1),
    ],
)
def test_one_broken_job_hides_no_other(site, broken, code):
    site.configure(f'[jobs.job]\ncommand = "false"\n[jobs.broken]\n{broken}', ALERTS).run("run", "job")
    site.run("notify")
    assert (site.run("status").returncode, site.open_kinds("job"), site.open_kinds("broken")) == (
        code,
        ["failed"],
        ["unknown"],
    )
    assert "job: failed" in site.read("alerts") and "broken: unknown" in site.read("alerts")
    assert (site.run("run", "broken").returncode, site.run("doctor").returncode) == (2, code)


@pytest.mark.parametrize("slip", ['[alerts]\nfailur = { command = "true" }', "[monitor]\nurl = 3", "[alert]\nx = 1"])
def test_a_config_mistake_in_alerts_or_monitor_does_not_stop_run(site, slip):
    site.configure('[jobs.job]\ncommand = "echo x > ran"', slip)
    assert (site.run("run", "job").returncode, site.read("ran")) == (0, "x\n")
    assert (site.run("status").returncode, site.job()["state"]) == (2, "ok")


def test_a_config_mistake_that_could_change_what_a_job_does_starts_nothing_and_is_alerted(site):
    site.configure('[jobs.job]\ncommand = "echo x > ran"', f"{ALERTS}\n[default]\nenv = {{ DRY = 1 }}")
    assert [site.run(*command).returncode for command in (("run", "job"), ("rerun", "job", "--yes"), ("notify",))] == [
        2,
        2,
        2,
    ]
    assert (site.read("ran"), "did you mean defaults" in site.read("alerts")) == ("", True)


def fail_twice_then_succeed(site, shift=0):
    """Fail twice, succeed, and then call `notify`, under a clock that is `shift` seconds ahead."""
    (site.folder / "good").unlink(missing_ok=True)
    for _ in range(2):
        site.run_shifted(shift, "run", "job")
    site.write("good", "")
    site.run_shifted(shift, "run", "job")
    site.run_shifted(shift, "notify")


def test_failures_between_two_calls_are_alerted_once_and_at_most_daily(site):
    site.configure('[jobs.job]\ncommand = "test -e good"', ALERTS)
    fail_twice_then_succeed(site)
    fail_twice_then_succeed(site)
    assert site.read("alerts").count("job: 2 runs failed between checks") == 1
    fail_twice_then_succeed(site, DAY)
    site.run_shifted(3 * DAY, "notify")
    assert [line.split()[1] for line in site.read("alerts").splitlines() if line.startswith("job:")] == ["2", "4"]


def test_the_hosts_own_problems_are_alerted_once_and_so_is_their_end(site):
    site.configure("", f"{ALERTS}\n[monitor]\nurl = 3").run("notify")
    site.run("notify")
    site.configure("", ALERTS).run("notify")
    told = [line for line in site.read("alerts").splitlines() if line.startswith("this host")]
    assert ("monitor" in told[0], told[1:]) == (True, ["this host: its problems are gone"])


def test_verify_probes_the_missed_slot(site):
    site.write(utc(daily_slot(1))[:10], "")
    verified = with_ledger(site, rows((1, "ok")), 'done_when = { file = "{date}" }').json("show", "job", "--verify")[
        "verify"
    ]
    assert (verified["slot"], verified["probe"]["done"]) == (utc(daily_slot()), False)


def test_what_verify_finds_holds_for_every_command_until_it_finds_otherwise(site):
    with_ledger(site, rows((0, "ok")), 'done_when = { command = "test -e there" }').run("show", "job", "--verify")
    site.run("notify")
    assert (site.open_kinds(), "mismatch" in site.read("alerts")) == (["mismatch"], True)
    site.write("there", "")
    assert (site.run("show", "job", "--verify").returncode, site.open_kinds()) == (0, [])


def test_doctor_finds_a_ledger_that_is_not_there(site):
    problems = site.configure('[jobs.job]\nledger = "reprot.jsonl"').json("doctor")["problems"]
    assert [each["check"] for each in problems if each["severity"] == "fault"] == ["source"]


def test_a_secret_that_is_a_word_rewrites_no_name(site):
    site.write("q.json", [{"id": "postgres-1", "status": "pending"}])
    site.configure(
        '[jobs.postgres-backup]\nqueue = "q.json"\nenv = { PGPASSWORD = "postgres" }\ncommand = "echo with postgres.; false"'
    )
    assert "with ********." in site.run("run", "postgres-backup").stderr
    assert site.json("show", "postgres-backup")["entries"][0]["id"] == "postgres-1"
    assert (site.run("ack", "postgres-backup").returncode, site.job("postgres-backup")["state"]) == (0, "acked")


def test_an_ack_holds_whatever_its_subject_looks_like(site):
    os.utime(site.write("ping/nightly-database-backup", ""), (time.time() - 9000,) * 2)
    site.configure('[jobs.job]\nheartbeat = { path = "ping/nightly-database-backup", max_age = "1h" }').run(
        "ack", "job"
    )
    assert site.job()["state"] == "acked"


def test_a_url_given_as_a_path_is_refused_without_its_password(site):
    done = site.configure('[jobs.job]\nledger = "https://ops:hunter2x@db/app"').run("status")
    assert (done.returncode, "hunter2x" in done.stdout + done.stderr) == (2, False)


@pytest.mark.parametrize("then", [("reset", "job", "--yes"), ("run", "job")])
def test_the_log_of_a_run_whose_wrapper_was_killed_is_masked(site, then):
    site.configure(
        '[jobs.job]\nenv = { API_TOKEN = "dummy-value-1" }\ncommand = "echo $API_TOKEN; [ -e once ] || { touch once; kill -9 $PPID $$; }"'
    ).run("run", "job")
    site.run(*then)
    assert {path.read_text() for path in (site.folder / "state/logs/job").iterdir()} == {"*" * 13 + "\n"}


def test_a_fault_of_ours_is_one_line_unless_a_traceback_is_asked_for(site):
    script = "import console.cli.main as main; main.runroll = lambda **_: 1 / 0; main.main()"
    plain, debug = (
        site.spawn(
            [sys.executable, "-c", script], stderr=-1, text=True, env=os.environ | {"RUNROLL_DEBUG": flag}
        ).communicate()[1]
        for flag in "01"
    )
    assert ("Traceback (" in plain, "RUNROLL_DEBUG=1" in plain, "Traceback (" in debug) == (False, True, True)


def test_json_is_still_printed_beside_a_typo(site):
    assert (
        json.loads(site.configure("[jobs.job]\nnope = 1").run("status", "--json").stdout)["jobs"][0]["state"]
        == "unknown"
    )


@pytest.mark.parametrize(
    ("variable", "printed", "secret"),
    [
        ("MYSQL_PWD=Tr0ub4dor", "$MYSQL_PWD", "Tr0ub4dor"),
        ("AWS_SECRET_ACCESS_KEY=/k3yK3yK3y/abc", "$AWS_SECRET_ACCESS_KEY", "k3yK3yK3y"),
        ("DATABASE_URL=postgres://ops:s3c@r3tw0rd@db/app", "$DATABASE_URL", "r3tw0rd"),
        ("DB_PASSWORD=tigertiger", "scott/$DB_PASSWORD@orcl", "tigertiger"),
    ],
)
def test_secrets_of_every_usual_form_stay_out_of_mail_and_logs(site, variable, printed, secret):
    site.write(".env", variable)
    said = site.configure(f'[jobs.job]\nenv_file = ".env"\ncommand = "echo {printed}; false"').run("run", "job").stderr
    [log] = (site.folder / "state/logs/job").iterdir()
    assert ("***" in said, secret in said + log.read_text()) == (True, False)


def test_two_configs_share_no_alerts(site):
    other = Site(site.folder)
    other.path = site.folder / "other.toml"
    for each, word in ((site, "ok"), (other, "failed")):
        each.write_lines(f"{word}.jsonl", [{"ts": ago(60), "status": word}])
        each.configure(f'[jobs.job]\nledger = "{word}.jsonl"', ALERTS + ("\n[monitor]" if each is other else ""))
    for each in (site, other) * 2:
        each.run("notify")
    told = site.read("alerts")
    assert (told.count("runroll on"), "both have a job called job" in told, "recovered" in told) == (1, True, False)
