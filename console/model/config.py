"""Everything that a config file says."""

from msgspec import Struct
from msgspec.structs import replace

from console.model.errors import UsageError
from console.model.hosts import Host, RemoteJobError, remote_name, split_name
from console.model.job import Job, Route, Secret
from console.model.scheduler import Problem


class Monitor(Struct, frozen=True):
    """A Healthchecks server that can be asked what it has heard from the jobs."""

    url: str
    api_key: Secret


class Config(Struct, frozen=True):
    """The top-level settings, the jobs, and the mistakes that were found among them."""

    path: str | None = None  # None when there is no file, and the jobs were all discovered
    state_dir: str = ""  # the current user's; each job has its own user's
    state_dir_setting: str | None = None  # as written
    window: float = 86400
    readonly: bool = False
    discover: bool = False
    ignore: tuple[str, ...] = ()
    max_parallel: int = 1
    silence: Route | None = None
    failure: Route | None = None
    monitor: Monitor | None = None
    ssh_command: tuple[str, ...] = ("ssh",)
    hosts: tuple[Host, ...] = ()
    jobs: tuple[Job, ...] = ()
    names: tuple[str, ...] = ()  # of every job in the file, also those that were not loaded
    left_out: tuple[Job, ...] = ()  # when one job was loaded: the others, with only the keys that lead to secrets
    queue_jobs: tuple[Job, ...] = ()  # all that have a queue, left out or not, since any may share one
    chained_jobs: tuple[Job, ...] = ()  # the loaded jobs that have `after`, and all before them, left out or not
    problems: tuple[Problem, ...] = ()  # what discovery could not read, and mistakes outside the jobs' tables
    mistakes: tuple[str, ...] = ()
    unusable: str | None = None  # a mistake that could change what any job does, so that nothing may be started

    @property
    def all_routes(self) -> dict[str, Route]:
        """Every route for alerts, by a name like "failure" or "blog.failure". The config's own come first."""
        routes = {kind: route for kind, route in (("silence", self.silence), ("failure", self.failure)) if route}
        return routes | {f"{job.name}.{kind}": route for job in self.jobs for kind, route in job.alerts}

    def job(self, name: str) -> Job:
        """Return the job with this name. Raise UsageError, with the nearest spelling, if there is none."""
        for job in self.jobs:
            if job.name == name:
                return job
        if host := self.host_of(name):
            raise RemoteJobError(host, name)
        from difflib import get_close_matches

        near = get_close_matches(name, [job.name for job in self.jobs], n=1)
        hint = f"did you mean {near[0]}?" if near else "`runroll status` lists them"
        if self.hosts and not near:
            hint += f", and another host's is written like {remote_name(self.hosts[0].name, name)}"
        raise UsageError(f"there is no job called {name}; {hint}")

    def host_of(self, name: str) -> Host | None:
        """Return the host of a job like `web1:blog`, or None for one of ours. Raise UsageError for an unknown host."""
        wanted = split_name(name)[0]
        if not wanted:
            return None
        for host in self.hosts:
            if host.name == wanted:
                return host
        raise UsageError(f"there is no host called {wanted}; add [hosts.{wanted}] to the config, or --host {wanted}")

    def with_only(self, name: str) -> "Config":
        """Return the config with just one job or, for another host's, just that host. Raise UsageError if unknown."""
        if host := self.host_of(name):
            return replace(self, jobs=(), hosts=(host,))
        return replace(self, jobs=(self.job(name),), hosts=())
