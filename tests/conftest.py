import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests import databases
from tests.servers import Server
from tests.support import Site

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# `make test &` and nohup ignore these, which every process that a test starts would inherit. A handler is not inherited.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
os.umask(0o022)  # some tests hand the files that they write to a second user


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # which xdist's workers have
        databases.begin_session()
        config.add_cleanup(databases.end_session)


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("RUNROLL_", "SUDO_", "PG")) or name.lower().endswith("_proxy") or name == "NO_COLOR":
            monkeypatch.delenv(name)


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.close()


@pytest.fixture
def server():
    with Server() as made:
        yield made


@pytest.fixture(params=databases.DIALECTS)
def database(request):
    with databases.new_database(request.param) as made:
        yield made


@pytest.fixture
def postgres():
    with databases.new_database("postgres") as made:
        yield made


@pytest.fixture
def mariadb():
    with databases.new_database("mysql") as made:
        yield made
