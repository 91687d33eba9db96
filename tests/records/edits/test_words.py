"""The status word that the `reset` command writes."""

import json
import re
import tomllib

import pytest

from tests.records.edits.queues import FORCE, RESET, job_config, statuses, write_stuck_queue
from tests.records.samples import at, rows, sql


def write_queue(site, *words, name="q.json", settings=None):
    """Write entries with these words, of which the first is `a`."""
    return write_stuck_queue(site, name, dict(zip("abcdefg", words, strict=False)), settings)


def write_table(site, column, *words, more=""):
    values = ", ".join(f"('{id}', {word!r})" for id, word in zip("abcdefg", words, strict=False))
    site.write("job.lock", "")
    site.configure(job_config(f'{{ path = "q.db"{more} }}'))
    return sql(site.folder / "q.db", f"CREATE TABLE q (id, {column}); INSERT INTO q VALUES {values};")


def word_guards(plan):
    return [(each["result"], each["message"]) for each in plan["guards"] if each["name"] == "status word"]


def paste_advice(site, *arguments):
    """Check that the reset is blocked, put its line in the config, and return the settings in that line."""
    done = site.run(*RESET, *FORCE, *arguments)
    assert (done.returncode, "blocked" in done.stdout.splitlines()[0]) == (3, True), done.stdout + done.stderr
    (line,) = re.findall(r"in \[jobs.job\]: (queue = .*)", done.stdout)
    site.path.write_text(re.sub(r"queue = .*", lambda _: line, site.path.read_text()))
    return tomllib.loads(line)["queue"]


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db", "q/{status}/*"])
def test_a_queue_whose_word_is_new_gets_new(site, name):
    path = write_queue(site, "processing", "new", "done", name=name)
    plan = site.json(*RESET)
    assert (statuses(path)["a"], word_guards(plan), site.report().attention) == ("new", [], False)


@pytest.mark.parametrize(
    ("words", "mapped", "to", "written"),
    [
        (["Queued", "Queued", "queued"], "", "pending", "Queued"),
        (["Not Started"], "", "pending", "Not Started"),
        (["todo", "on_hold"], "", "pending", "todo"),
        (["todo"], 'waiting = ["new*", "fresh"]', "pending", "fresh"),
        (["new-2"], 'waiting = ["new*"]', "pending", "new-2"),
        (["published", "ready"], "", "done", "published"),
        (["done"], "ok = [4]", "done", "4"),
    ],
)
def test_the_word_comes_from_the_config_or_the_other_entries(site, words, mapped, to, written):
    path = write_queue(site, "processing", *words, settings=f'{{ path = "q.json", status = {{ {mapped} }} }}')
    assert (word_guards(site.json(*RESET, "--to", to)), statuses(path)["a"]) == ([], written)


@pytest.mark.parametrize(
    ("words", "to", "written"),
    [
        (["processing", "done", "dead", "sent"], "pending", "pending"),
        (["PROCESSING"], "pending", "PENDING"),
        (["Processing"], "pending", "Pending"),
        (["PROCESSING"], "done", "DONE"),
    ],
)
def test_with_no_evidence_the_plan_and_the_audit_say_what_is_assumed(site, words, to, written):
    path = write_queue(site, *words)
    ((result, message),) = word_guards(site.json(*RESET, "--to", to))
    assert (result, message.startswith(f'"{written}" is assumed'), statuses(path)["a"]) == ("pass", True, written)
    assert f'"{written}" was assumed' in site.json("audit")["entries"][0]["result"]


@pytest.mark.parametrize(
    ("words", "to", "word"),
    [
        (["zzz", "zzz", "ready"], "pending", "ready"),
        (['à "voir"'], "pending", 'à "voir"'),
        (["new", "new", "pending"], "pending", "new"),
        (["pending", "available"], "pending", "pending"),
        ([None], "pending", ""),
        (["finished"], "done", "finished"),
        (["done", "published", "published"], "done", "published"),
    ],
)
def test_a_word_that_might_be_it_blocks_until_the_printed_line_is_pasted(site, words, to, word):
    path = write_queue(site, "processing", *words)
    assert paste_advice(site, "--to", to)["status"] == {"ok" if to == "done" else "waiting": [word]}
    assert statuses(path)["a"] == "processing"
    assert (site.run(*RESET, "--to", to).returncode, statuses(path)["a"]) == (0, word)


def test_the_printed_line_keeps_every_other_setting(site):
    site.write("q.json", {"work": [{"n": n, "a lane": "x", "m": {"s": s}} for n, s in enumerate([1, 0])]})
    first = '{ path = "q.json", records = "work", where = { "a lane" = "x" }, fields = { id = "n", status = "m.s" }, status = { running = [1] } }'
    write_stuck_queue(site, "more.json", {"z": "done"}, f'[{first}, "more.json"]')
    before = site.config().job("job").queue
    paste_advice(site)
    after = site.config().job("job").queue
    assert (after[0].status, after[1].written[1]) == ((("running", (1,)), ("waiting", (0,))), before[1].written[1])
    assert site.run(*RESET).returncode == 0
    assert [each["m"]["s"] for each in json.loads(site.read("q.json"))["work"]] == [0, 0]


def test_a_word_is_not_assumed_among_numbers(site):
    write_queue(site, 1, 2, settings='{ path = "q.json", status = { running = [1], ok = [2] } }')
    assert paste_advice(site)["status"]["waiting"] == ["WORD"]


@pytest.mark.parametrize(
    ("column", "others", "to", "written"),
    [
        ("status TEXT NOT NULL DEFAULT 'new'", ["done"], "pending", "new"),
        ("status DEFAULT ('fresh')", [], "pending", "fresh"),
        ('status DEFAULT "todo"', [], "pending", "todo"),
        ("status DEFAULT 'new'", ["pending", "pending", "new"], "pending", "new"),
        ("status DEFAULT 'processing'", ["queued"], "pending", "queued"),
        ("status DEFAULT NULL", [], "pending", "pending"),
        ("status CHECK (status IN ('todo', 'processing', 'complete', 'dead'))", [], "pending", "todo"),
        ("status CHECK (status IN ('todo', 'processing', 'complete', 'dead'))", [], "done", "complete"),
        ("\"Status\", CHECK(\"Status\" in ('new', -- it's first\n 'processing'))", [], "pending", "new"),
        ("status CHECK (status IS NULL OR status = 'queued' OR status = 'processing')", [], "pending", "queued"),
        ("status CHECK (status NOT IN ('new'))", [], "pending", "pending"),
        ("status CHECK (status != 'done' OR status IN ('new'))", [], "pending", "pending"),
    ],
)
def test_a_table_shows_its_word_by_its_default_or_its_check(site, column, others, to, written):
    path = write_table(site, column, "processing", *others)
    assert (site.run(*RESET, "--to", to).returncode, statuses(path)["a"]) == (0, written)


def test_a_default_that_is_a_number_is_written_as_one(site):
    path = write_table(site, "status DEFAULT 0", 1, more=", status = { running = [1] }")
    assert (site.run(*RESET).returncode, rows(path, "SELECT status FROM q")) == (0, [(0,)])


@pytest.mark.parametrize(
    ("column", "others", "word"),
    [
        ("status DEFAULT 'pending'", ["new"], "pending"),
        ("status DEFAULT 'draft' CHECK (status IN ('draft', 'approved', 'processing'))", [], "draft"),
        ("status CHECK (status IN ('spooled', 'processing', 'done'))", [], "spooled"),
        ("status CHECK (status IN ('processing', 'done'))", [], "WORD"),
    ],
)
def test_a_table_whose_evidence_disagrees_blocks(site, column, others, word):
    write_table(site, column, "processing", *others)
    assert paste_advice(site)["status"] == {"waiting": [word]}


@pytest.mark.parametrize(
    ("folders", "word"), [(["new", "tmp"], "new"), (["spool"], None), (["inbox", "pending"], None)]
)
def test_empty_folders_show_the_word(site, folders, word):
    path = write_queue(site, "processing", name="q/{status}/*")
    for folder in folders:
        (site.folder / "q" / folder).mkdir()
    word = word or paste_advice(site)["status"]["waiting"][0]
    assert (site.run(*RESET).returncode, statuses(path), word) == (0, {"a": folders[0]}, folders[0])


def test_a_missing_folder_blocks_the_plan(site):
    write_queue(site, "processing", name="q/{status}/*")
    ((result, message),) = word_guards(site.json(*RESET))
    assert (result, message.partition(";")[0]) == ("blocked", f"there is no folder {site.folder}/q/pending")


@pytest.mark.parametrize("name", ["q.json", "q.jsonl", "q.db"])
def test_another_jobs_entries_show_the_word(site, name):
    entries = [{"id": "a", "job": "job", "status": "processing"}, {"id": "b", "job": "other", "status": "new"}]
    path = write_stuck_queue(site, name, entries)
    assert (site.run(*RESET).returncode, statuses(path, where=(("job", "job"),))) == (0, {"a": "new"})


def test_earlier_lines_in_a_log_of_changes_show_the_word(site):
    lines = [("a", "new"), ("a", "processing"), ("a", "done"), ("b", "new"), ("b", "processing")]
    path = write_stuck_queue(site, "q.jsonl", [{"id": id, "status": status} for id, status in lines])
    assert (site.run(*RESET).returncode, statuses(path)) == (0, {"a": "done", "b": "new"})


@pytest.mark.parametrize(("other", "after"), [("new", "new"), ("ready", "processing")])
def test_the_reset_inside_run_follows_the_same_plan(site, other, after):
    path = write_queue(site, "processing", other)
    site.configure(job_config("q.json") + 'command = "true"\nsafety = "idempotent"')
    site.run("run", "job")
    assert statuses(path)["a"] == after


def test_waiting_is_not_a_known_word_for_a_run(site):
    site.write("m.json", {"status": "waiting", "started_at": at(-(10**6))})
    assert site.configure('[jobs.job]\nmanifests = "m.json"').report().state == "unknown"
