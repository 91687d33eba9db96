"""Real PostgreSQL and MariaDB servers of the tests' own: unprivileged, on a socket in a private folder.

One of each serves the whole session. Under xdist the first worker that needs one starts it, and the controller stops it.
"""

import fcntl
import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

from console.model import job
from tests.packages import CACHE, unpacked
from tests.support import wait_for

PACKAGES = ("postgresql", "mariadb-server")
FOLDER_VARIABLE = "TEST_DATABASES_FOLDER"
OWNER_VARIABLE = "TEST_DATABASES_OWNER"
DIALECTS = ("postgres", "mysql")


def begin_session():
    """Name the folder for this session's servers, which xdist's workers inherit. It is made when it is needed."""
    os.environ[FOLDER_VARIABLE] = os.path.join(
        "/tmp", f"runroll-db-{uuid.uuid4().hex[:12]}"
    )  # a socket's path is short
    os.environ[OWNER_VARIABLE] = str(os.getpid())


def end_session():
    """Stop the servers that this session started, and remove their folder."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    for note in folder.glob("*.started"):
        pid, began = json.loads(note.read_text())
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if process.create_time() == began:
                process.send_signal(signal.SIGQUIT if note.stem == "postgres" else signal.SIGKILL)
                wait_for(lambda process=process: process.status() == psutil.STATUS_ZOMBIE)
    shutil.rmtree(folder, ignore_errors=True)


def _end_with_owner():
    """Wait until the session ends, and stop its servers if it was killed before it could."""
    with suppress(psutil.NoSuchProcess):
        owner = psutil.Process(int(os.environ[OWNER_VARIABLE]))
        while os.path.exists(os.environ[FOLDER_VARIABLE]) and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    end_session()


class Server:
    """One server. `ensure` starts it unless this session has done so."""

    def __init__(self):
        self.root = Path(os.environ[FOLDER_VARIABLE])
        self.folder = self.root / self.dialect

    def ensure(self):
        pytest.importorskip(self.driver)
        self.root.mkdir(exist_ok=True)
        with open(self.root / f"{self.dialect}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.root / f"{self.dialect}.started").exists():
                self._start()
        wait_for(self._answers, 90)
        return self

    def _start(self):
        try:
            self.tree = unpacked(PACKAGES)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"Debian's packages of the database servers can't be fetched here: {error}")
        self.folder.mkdir(exist_ok=True)
        account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._put_tree_within_reach()
        libraries = ":".join(map(str, self.tree.glob("usr/lib/*-linux-gnu*")))
        environment = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": libraries, "TMPDIR": str(self.folder)}
        with open(self.root / f"{self.dialect}.log", "w") as log:
            options = {
                "env": environment,
                "cwd": self.folder,
                "stdin": subprocess.DEVNULL,
                "stdout": log,
                "stderr": log,
            }
            made = subprocess.run(self._init_command(), **options, **account)
            assert made.returncode == 0, Path(log.name).read_text()
            server = subprocess.Popen(self._server_command(), **options, **account)
        note = [server.pid, psutil.Process(server.pid).create_time()]
        (self.root / f"{self.dialect}.started").write_text(json.dumps(note))
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        watch = [sys.executable, "-c", f"from {__name__} import _end_with_owner; _end_with_owner()"]
        watcher = subprocess.Popen(watch, cwd=CACHE.parent, start_new_session=True, **quiet)
        server.returncode = watcher.returncode = 0  # they are meant to outlive these objects

    def _put_tree_within_reach(self):
        """Copy the programs to where `nobody` can run them, if the project is in a private folder."""
        if not all(folder.stat().st_mode & 0o001 for folder in self.tree.parents):
            self.tree = Path(shutil.copytree(self.tree, self.folder / "tree", symlinks=True))

    def program(self, pattern):
        """Return a program from the fetched packages or, if this machine has its package already, from there."""
        return str(max(self.tree.glob(pattern), default=None) or max(Path("/").glob(pattern)))

    def _answers(self):
        with suppress(Exception):
            self.connect().close()
            return True
        return False

    @contextmanager
    def new_database(self):
        """Make an empty database, and drop it afterwards."""
        database = Database(self, f"app_{uuid.uuid4().hex[:10]}")
        with closing(self.connect()) as admin:
            admin.cursor().execute(self.create.format(database.name))
            try:
                yield database
            finally:
                database.close()
                admin.cursor().execute(self.drop.format(database.name))


class Postgres(Server):
    dialect, driver, admin = "postgres", "psycopg", "admin"
    create, drop = "CREATE DATABASE {}", "DROP DATABASE IF EXISTS {} WITH (FORCE)"
    words = {"SERIAL": "bigserial PRIMARY KEY", "MOMENT": "timestamptz", "LOCAL": "timestamp"}

    @property
    def socket(self):
        return self.folder / ".s.PGSQL.5432"

    def _init_command(self):
        initdb = self.program("usr/lib/postgresql/*/bin/initdb")
        return [initdb, "-D", "data", "-U", self.admin, "--no-sync", "--no-locale", "-E", "UTF8", "-A", "trust"]

    def _server_command(self):
        (self.folder / "data/pg_hba.conf").write_text("local all admin trust\nlocal all all scram-sha-256\n")
        settings = (
            "listen_addresses=",
            "fsync=off",
            "full_page_writes=off",
            "shared_buffers=32MB",
            "timezone=Asia/Kolkata",
        )
        options = (word for setting in settings for word in ("-c", setting))
        return [
            self.program("usr/lib/postgresql/*/bin/postgres"),
            "-D",
            "data",
            "-k",
            str(self.folder),
            "-p",
            "5432",
            *options,
        ]

    def url(self, name, login, socket=None):
        return f"postgresql://{login}@/{name}?host={quote(str((socket or self.socket).parent))}&port=5432"

    def connect(self, name="postgres"):
        import psycopg

        return psycopg.connect(self.url(name, self.admin), autocommit=True, options="-c timezone=UTC")


class MariaDb(Server):
    dialect, driver, admin = "mysql", "pymysql", "root"
    create, drop = "CREATE DATABASE {}", "DROP DATABASE IF EXISTS {}"
    words = {"SERIAL": "bigint AUTO_INCREMENT PRIMARY KEY", "MOMENT": "timestamp(6) NULL", "LOCAL": "datetime"}
    small = ("--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", "--innodb-use-native-aio=0")

    @property
    def socket(self):
        return self.folder / "socket"

    def _places(self):
        base = Path(self.program("usr/sbin/mariadbd")).parents[1]
        return ["--no-defaults", f"--basedir={base}", f"--datadir={self.folder}/data"]

    def _init_command(self):
        options = ("--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve", *self.small)
        return [self.program("usr/bin/mariadb-install-db"), *self._places(), *options]

    def _server_command(self):
        options = (f"--socket={self.socket}", "--pid-file=pid", "--skip-networking", "--default-time-zone=+05:30")
        no_fsync = (
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-flush-method=nosync",
            "--skip-sync-frm",
            "--debug-no-sync",
        )
        return [self.program("usr/sbin/mariadbd"), *self._places(), *options, *no_fsync, *self.small]

    def url(self, name, login, socket=None):
        return f"mysql://{login}@localhost/{name}?unix_socket={quote(str(socket or self.socket))}"

    def connect(self, name=None):
        import pymysql

        return pymysql.connect(
            unix_socket=str(self.socket),
            user=self.admin,
            database=name,
            autocommit=True,
            init_command="SET time_zone = '+00:00'",
        )


SERVERS = {"postgres": Postgres, "mysql": MariaDb}


class Database:
    """A database of one test's own, and its owner's sessions, which are in UTC though the server is not."""

    def __init__(self, server, name):
        self.server, self.name, self.dialect = server, name, server.dialect
        self.url = server.url(name, server.admin)
        self._sessions = []

    def session(self):
        """Open another session, and return a function that runs SQL in it and returns the rows.

        The types SERIAL, MOMENT and LOCAL stand for each server's own.
        """
        connection = self.server.connect(self.name)
        self._sessions.append(connection)

        def run(statement, *values):
            for word, spelling in self.server.words.items():
                statement = statement.replace(f" {word}", f" {spelling}") if "TABLE" in statement else statement
            with connection.cursor() as cursor:
                cursor.execute(statement, values or None)
                return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

        return run

    def sql(self, statement, *values):
        """Run SQL in the first session, and return the rows."""
        self.sql = self.session()
        return self.sql(statement, *values)

    def insert(self, table, records):
        """Add rows, given as dictionaries with the same keys."""
        row = f"({', '.join(['%s'] * len(records[0]))})"
        values = (value for record in records for value in record.values())
        self.sql(f"INSERT INTO {table} ({', '.join(records[0])}) VALUES {', '.join([row] * len(records))}", *values)

    def new_user(self, password):
        """Make a user with no privileges, and return the name."""
        name = f"user_{uuid.uuid4().hex[:10]}"
        self.sql(f"CREATE USER {name} {'PASSWORD' if self.dialect == 'postgres' else 'IDENTIFIED BY'} '{password}'")
        return name

    def setting(self, records, more=""):
        """Return a source in this database, as a config spells it."""
        return f'{{ database = "{self.url}", records = {json.dumps(records)}{more and ", "}{more} }}'

    def close(self):
        for connection in self._sessions:
            with suppress(Exception):
                connection.close()


@contextmanager
def new_database(dialect):
    """Make an empty database in the session's server of this dialect."""
    with SERVERS[dialect]().ensure().new_database() as database:
        yield database


def source_in(database, role, records, **settings):
    return job.Source(role, database.url, database=job.Database(database.url), records=records, **settings)


def plain(iso_time):
    """Spell a time in UTC as both servers take it."""
    return iso_time.replace("T", " ").rstrip("Z")


@contextmanager
def short_folder():
    """Make a folder whose path is short enough for a socket, and which other users can reach."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
