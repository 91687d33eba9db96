import pytest

from tests.backend.sshd import Sshd
from tests.support import Site, ago, daily


@pytest.fixture
def sshd(tmp_path_factory):
    made = Sshd(tmp_path_factory.mktemp("sshd"))
    yield made
    made.close()


@pytest.fixture
def new_site(tmp_path_factory):
    """A function that makes one more site."""
    sites = []

    def make():
        sites.append(Site(tmp_path_factory.mktemp("site")))
        return sites[-1]

    yield make
    for site in sites:
        site.close()


@pytest.fixture
def web(new_site):
    """A host with a job that has failed and left an entry in processing, and a job that is well."""
    site = new_site()
    site.write_lines("blog.jsonl", [{"id": "first", "started_at": ago(600), "ended_at": ago(590), "status": "failed"}])
    site.write_lines("tidy.jsonl", [{"started_at": ago(600), "status": "ok"}])
    site.write("queue.json", [{"id": "a", "status": "processing", "pid": 4_000_000}])
    site.write("blog.log", f"{ago(598)} using hunter2-of-web\n{ago(595)} ERROR refused\n")
    return site.configure(
        f"""
[jobs.blog]
ledger = "blog.jsonl"
queue = "queue.json"
logs = "blog.log"
env = {{ API_TOKEN = "hunter2-of-web" }}
command = "echo ran >> effects # hunter2-of-web"
safety = "idempotent"

[jobs.tidy]
ledger = "tidy.jsonl"
tags = ["chores"]

[jobs.nightly]
schedule = "{daily()}"
command = "echo nightly >> nights; echo said it"
safety = "idempotent"
type = "sequence"
"""
    )
