"""`readonly`, `clear`, `reset_sql` and `reset_command` for sources on disk."""

import json

import pytest

from tests.records.samples import rows, sql
from tests.support import ago

DEAD_PID = 2**22 + 5
ODD_ID = "a'; touch injected; $(touch injected)"
RETRY = """sed -i "/\\"n\\": $(printf %s "$RUNROLL_ENTRY" | wc -c)/s/processing/$WORD/" q.jsonl"""


def configure(site, settings, path="q.jsonl"):
    entries = [{"id": id, "n": len(id), "status": "processing", "pid": DEAD_PID, "owner": "w1"} for id in (ODD_ID, "b")]
    site.write_lines("q.jsonl", entries)
    site.write("retry.sh", RETRY)
    return site.configure(f'[jobs.mail]\nenv = {{ WORD = "pending" }}\nqueue = {{ path = "{path}", {settings} }}')


def column(site, name):
    return [json.loads(line)[name] for line in site.read("q.jsonl").splitlines()]


def test_a_readonly_source_is_never_changed_and_its_own_command_is_printed(site):
    refused = configure(site, 'readonly = true, reset_command = "sh retry.sh"').run(
        "reset", "mail", "--yes", "--force", "--reason", "x"
    )
    assert (refused.returncode, column(site, "status")) == (3, ["processing"] * 2)
    assert "`readonly = true`" in refused.stdout and "retry.sh" in refused.stdout


def test_reset_command_is_run_for_each_entry_with_its_id_in_a_variable(site):
    configure(site, 'reset_command = "sh retry.sh"')
    assert "sh retry.sh" in site.run("reset", "mail", "--dry-run").stdout
    assert column(site, "status") == ["processing"] * 2
    assert site.run("reset", "mail", "--yes").returncode == 0
    assert (column(site, "status"), (site.folder / "injected").exists()) == (["pending"] * 2, False)


@pytest.mark.parametrize(
    ("command", "said"), [("echo no such job >&2; exit 4", "exited 4 (no such job)"), ("true", "exited 0, but")]
)
def test_a_reset_command_that_changes_nothing_is_a_failure(site, command, said):
    done = configure(site, f'reset_command = "echo >> calls; {command}"').run("reset", "mail", "--yes")
    assert (done.returncode, said in done.stderr, site.read("calls")) == (1, True, "\n")


def test_reset_command_closes_a_manifest(site):
    site.write("runs/r1.json", {"id": "r1", "started_at": ago(60), "status": "running", "pid": DEAD_PID})
    site.configure(
        """[jobs.mail]\nmanifests = { path = "runs/*.json", reset_command = 'rm "runs/$RUNROLL_ENTRY.json"' }"""
    )
    assert (site.run("reset", "mail", "--yes").returncode, site.read("runs/r1.json")) == (0, "")


def test_clear_empties_a_files_fields_too(site):
    configure(site, 'clear = ["owner", "absent"]').run("reset", "mail", "--yes")
    assert (column(site, "status"), column(site, "owner")) == (["pending"] * 2, [None] * 2)


def test_reset_sql_needs_a_database_which_may_be_sqlite(site):
    setting = 'reset_sql = "UPDATE jobs SET status = :status, tries = tries + 1 WHERE id = :id"'
    assert "needs a database" in configure(site, setting).run("reset", "mail", "--yes").stdout
    script = f"CREATE TABLE jobs (id INTEGER PRIMARY KEY, status, pid, tries); INSERT INTO jobs VALUES (7, 'processing', {DEAD_PID}, 1)"
    path = sql(site.folder / "q.db", script)
    configure(site, setting, "q.db").run("reset", "mail", "--to", "done", "--yes")
    assert rows(path, "SELECT status, tries FROM jobs") == [("done", 2)]
