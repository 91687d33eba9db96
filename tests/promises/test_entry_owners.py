"""An entry is proven dead only by what is known of its own owner, who may be on another host."""

import os
import socket

import pytest

from console.records.owners import process_named
from tests.databases import plain
from tests.support import ago

HERE = socket.gethostname()
DEAD_PID = 2**22 + 5
IDLE = 'process = "no-such-worker"'


@pytest.mark.parametrize(
    ("values", "process"),
    [
        ({"owner": "web1:4411"}, (4411, "web1")),
        ({"owner": " web1.example.com:4411:mail,sms "}, (4411, "web1.example.com")),
        ({"owner": "delayed_job.0 host:web1 pid:4411"}, (4411, "web1")),
        ({"owner": "4411@web1"}, (4411, "web1")),
        ({"pid": "web1:4411"}, (4411, "web1")),
        ({"owner": "web1:8080", "pid": 4411, "host": "target"}, (4411, "web1")),
        ({"owner": 3}, (None, None)),
        ({"owner": "web-12"}, (None, None)),
    ],
)
def test_an_owner_is_read_as_a_process_only_where_it_can_mean_nothing_else(values, process):
    assert process_named(values) == process


CLAIMS = [
    ({"locked_by": f"{HERE}:{DEAD_PID}"}, "", "ready"),
    ({"locked_by": f"{HERE}:{os.getpid()}"}, "", "blocked"),
    ({"locked_by": HERE}, "", "ready"),
    ({"locked_by": f"elsewhere:{DEAD_PID}"}, "one_host = true", "needs_force"),
    ({"locked_by": "elsewhere", "pid": DEAD_PID}, "", "needs_force"),
    ({"locked_by": str(DEAD_PID)}, "", "needs_force"),
    ({"locked_by": "w1"}, "one_host = true", "ready"),
]


@pytest.mark.parametrize(("claim", "setting", "verdict"), CLAIMS)
def test_an_idle_host_proves_nothing_of_a_claim_that_may_be_anothers(site, claim, setting, verdict):
    site.write("q.json", [{"id": "a", "status": "processing", "locked_at": ago(0), **claim}])
    site.configure(f'[jobs.job]\nqueue = "q.json"\n{IDLE}\n{setting}')
    assert site.json("reset", "job", "--dry-run")["verdict"] == verdict


def test_a_servers_claims_are_read_as_owners(database, site):
    database.sql("CREATE TABLE jobs (id SERIAL, status varchar(20), locked_by varchar(99), locked_at MOMENT)")
    owners = [f"{HERE}:{DEAD_PID}", f"elsewhere:{DEAD_PID}", "w1", None]
    database.insert("jobs", [{"status": "processing", "locked_by": by, "locked_at": plain(ago(9))} for by in owners])
    site.configure(f"[jobs.job]\nqueue = {database.setting('jobs')}\n{IDLE}")
    verdicts = [site.json("reset", "job", "--entry", id, "--dry-run")["verdict"] for id in "1234"]
    assert verdicts == ["ready", "needs_force", "needs_force", "needs_force"]
