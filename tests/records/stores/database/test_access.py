"""Logging in to a database server, with the privileges that the manual gives, and keeping its password secret."""

import os
import re
from pathlib import Path

import pytest

from console.config.reader import read_config
from console.text.sanitizing import redact
from tests.records.samples import needs_root, public_folder
from tests.support import Site

MANUAL = Path(__file__).parents[4] / "docs" / "databases.md"
PASSWORD = "s3cret/pass word"
IN_URL = "s3cret%2Fpass%20word"
QUEUE = "CREATE TABLE jobs (id SERIAL, status varchar(20), pid int, payload text, locked_by text, locked_at MOMENT)"


def make_queue(database):
    database.sql(QUEUE)
    database.insert(
        "jobs",
        [
            {"status": "processing", "pid": 2**22 + 5, "locked_by": f"localhost:{2**22 + 5}"},
            {"status": "pending", "pid": None, "locked_by": None},
        ],
    )


def reader_of(database):
    """Make a queue and a user who may read it, and return that user."""
    make_queue(database)
    user = database.new_user(PASSWORD)
    database.sql(f"GRANT SELECT ON jobs TO {user}")
    return user


def test_the_manuals_privileges_are_enough_and_looking_has_no_more(database, site):
    make_queue(database)
    title = {"postgres": "PostgreSQL", "mysql": "MySQL and MariaDB"}[database.dialect]
    script = re.search(rf"```sql\n-- {title}\n(.*?)```", MANUAL.read_text(), re.S)[1]
    for statement in (
        re.sub(r"--.*", "", script)
        .replace("app", database.name)
        .replace("runroll_", f"{database.name}_")
        .split(";")[:-1]
    ):
        database.sql(statement)
    for role in ("look", "reset"):
        site.write(role, database.server.url(database.name, f"{database.name}_{role}:choose-one"))
    site.configure('[jobs.mail]\nqueue = { database = { file = "look" }, records = "jobs" }')
    assert site.job("mail")["state"] == "stuck"
    assert "has no UPDATE on" in site.run("reset", "mail", "--yes").stdout
    site.configure(
        '[jobs.mail]\nqueue = { database = { file = "look" }, reset_database = { file = "reset" }, records = "jobs" }'
    )
    done = site.run("reset", "mail", "--yes")
    assert database.sql("SELECT DISTINCT status, locked_by FROM jobs") == [("pending", None)], done


def test_a_secret_url_comes_from_a_variable_or_the_jobs_env_file_and_is_never_shown(database, site):
    url = database.server.url(database.name, f"{reader_of(database)}:{IN_URL}")
    site.write("good.env", f"QUEUE={url}")
    site.write("bad.env", f"QUEUE={url.replace(IN_URL, 'wrong-password')}")
    queue = 'queue = { database = { env = "QUEUE" }, records = "jobs" }'
    site.configure(
        f'[jobs.a]\n{queue}\n[jobs.b]\nenv_file = "good.env"\n{queue}\n[jobs.c]\nenv_file = "bad.env"\n{queue}'
    )
    assert "$QUEUE is not set" in site.job("a")["findings"][0]["message"]
    environment = os.environ | {"QUEUE": url}
    assert {job["name"]: job["state"] for job in site.json("status", env=environment)["jobs"]} == {
        "a": "stuck",
        "b": "stuck",
        "c": "unknown",
    }
    shown = [site.run(*command, env=environment) for command in (["show", "a", "--json"], ["show", "c"], ["doctor"])]
    assert not re.search("s3cret|wrong-password", "".join(each.stdout + each.stderr for each in shown))


def write_client_files(database, user, home):
    if database.dialect == "postgres":
        service = f"[app]\nhost={database.server.folder}\nport=5432\nuser={user}\ndbname={database.name}\n"
        files = {".pgpass": f"*:*:*:{user}:{PASSWORD}\n", ".pg_service.conf": service}
        url = f"postgresql://?service=app&host={database.server.folder}"
    else:
        files = {
            ".my.cnf": f"!include {home}/more.cnf\n[client]\nuser = {user}\n",
            "more.cnf": f'[client]\npassword="{PASSWORD}"\n',
        }
        url = database.server.url(database.name, "").replace("@", "")
    for name, text in files.items():
        (home / name).write_text(text)
        (home / name).chmod(0o600)
    return url


def test_the_clients_own_files_give_the_login(database, site):
    url = write_client_files(database, reader_of(database), site.folder)
    site.configure(f'[jobs.mail]\nqueue = {{ database = "{url}", records = "jobs" }}')
    (job,) = site.json("status", env=os.environ | {"HOME": str(site.folder)})["jobs"]
    assert job["state"] == "stuck", job


@needs_root
def test_root_resets_as_the_jobs_user(database):
    make_queue(database)
    with public_folder() as folder:
        site = Site(folder).configure(f'[jobs.mail]\nuser = "nobody"\nqueue = {database.setting("jobs")}')
        done = site.run("reset", "mail", "--yes")
        assert database.sql("SELECT DISTINCT status FROM jobs") == [("pending",)], done


@pytest.mark.parametrize("records", ["jobs", "SELECT * FROM jobs"])
def test_row_security_that_hides_rows_is_unknown_and_not_empty(postgres, site, records):
    user = reader_of(postgres)
    postgres.sql("ALTER TABLE jobs ENABLE ROW LEVEL SECURITY")
    site.write("url", postgres.server.url(postgres.name, f"{user}:{IN_URL}"))
    site.configure(f'[jobs.mail]\nqueue = {{ database = {{ file = "url" }}, records = "{records}" }}')
    job = site.job("mail")
    assert (job["state"], "row-level security" in job["findings"][0]["message"]) == ("unknown", True)
    postgres.sql(f"ALTER ROLE {user} BYPASSRLS")
    assert site.job("mail")["state"] == "stuck"


@pytest.mark.parametrize(
    ("setting", "mistake"),
    [
        ('{ database = "postgresql://ops:hunter22@db/app" }', "has a password"),
        ('["q.json", { database = "mysql://ops:hun/ter22@db/app" }]', "has a password"),
        ('{ database = "postgresql://db/app?password=hunter22" }', "has a password"),
        ('{ database = "redis://db/0" }', "starts with postgresql://"),
        ('{ database = "mysql://db/app", path = "q.db" }', "has both path and database"),
        ('{ records = "jobs" }', "needs path or database"),
        ('{ database = "mysql://db/app", format = "csv" }', "takes no format"),
        ('{ path = "q.db", reset_sql = "DELETE FROM jobs WHERE id = \':id\'" }', "outside any quotes"),
        ('{ path = "q.db", reset_sql = "SELECT f(:id::int, :when)" }', ":when is not a parameter"),
        ('{ path = "q.db", reset_command = "x", clear = "a" }', "keep one or the other"),
    ],
)
def test_a_mistake_in_the_config_is_named_without_any_password(site, setting, mistake):
    (message,) = read_config(str(site.configure(f"[jobs.mail]\nqueue = {setting}").path)).mistakes  # nothing connects
    assert (mistake in message, "ter22" in message) == (True, False)


def test_a_databases_user_is_shown_unless_a_password_follows():
    assert (
        redact("postgresql://ops@db/app mysql://ops:pw@db/app https://token@h/")
        == "postgresql://ops@db/app mysql://***@db/app https://***@h/"
    )
