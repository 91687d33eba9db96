import tomllib

import pytest
from click.testing import CliRunner

from console.cli.main import runroll
from console.schedulers import find, history
from tests.schedulers.hosts import Host
from tests.support import Site


class Newcomer(Site):
    """A user with a config that has no jobs, on a host whose schedulers are in a folder."""

    def add(self, *arguments, replies=None, before=()):
        """Run `add` in this process. With `replies`, it has a terminal on which they are typed."""
        self.monkeypatch.setattr("os.isatty", lambda _: replies is not None)
        command = ["--config", str(self.path), *before, "add", *map(str, arguments)]
        return CliRunner().invoke(runroll, command, input="".join(f"{reply}\n" for reply in replies or ()))

    def added(self, *arguments, replies=None):
        """Add a job called `job`, and return its table."""
        done = self.add("job", *arguments, *(() if replies else ["--yes"]), replies=replies and [*replies, "y"])
        assert done.exit_code == 0, (done.output, done.exception)
        self.output = done.output
        text = self.path.read_text().replace(f"{self.folder}/", "")
        return tomllib.loads(text)["jobs"]["job"]


@pytest.fixture
def user(tmp_path, monkeypatch):
    (tmp_path / "host").mkdir()
    (tmp_path / "home").mkdir()
    user = Newcomer(tmp_path / "home").configure("")
    user.host, user.monkeypatch = Host(tmp_path / "host"), monkeypatch
    for module in (find, history):
        monkeypatch.setattr(module, "Machine", lambda: user.host.machine)
    monkeypatch.chdir(user.folder)
    return user
