import pytest

from tests.schedulers.hosts import Host
from tests.schedulers.sandbox import Sandbox


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.fixture
def sandbox():
    made = Sandbox()
    made.shell("rm -f /etc/anacrontab")  # the package's own
    yield made
    made.close()
