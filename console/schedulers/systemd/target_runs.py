"""The runs of a target, put together from those of its services. systemd logs nothing that links them."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from console.model.records import FAILURES, Outcome, Run
from console.model.scheduler import TargetService

LONGEST_PAUSE = 10  # seconds in which no service is at work, within one start of the target

_Round = dict[TargetService | None, Run]  # the runs that came one after another. None stands for the target itself


def target_runs(reached: Sequence[Run], by_service: Mapping[TargetService, Sequence[Run]]) -> list[Run]:
    """Return a run for each start of a target. `reached` holds what its manager logged of the target itself.

    A target is reached only after its oneshots, so they also make a run without it: while they are going, if one
    fails, and if one is started by hand after a failure.
    """
    runs: list[Run] = []
    latest: dict[TargetService, Run] = {}  # of the services that every start of the target runs again
    for each in _rounds(reached, by_service):
        has_target = None in each
        services = {service: run for service, run in each.items() if service and (has_target or not service.may_stay)}
        latest |= {service: run for service, run in services.items() if not service.may_stay}
        is_complete = services.keys() == by_service.keys()
        is_news = any(run.outcome in (*FAILURES, Outcome.RUNNING) for run in services.values())
        follows_failure = bool(services and runs) and runs[-1].outcome in FAILURES
        if has_target or is_news or follows_failure:
            runs.append(_as_one_run(each, latest | services, is_complete=is_complete))
    return runs


def _rounds(reached: Sequence[Run], by_service: Mapping[TargetService, Sequence[Run]]) -> Iterator[_Round]:
    """Group the runs by time. A pause, or a second run of any unit, begins the next group."""
    events: list[tuple[TargetService | None, Run]] = [(None, run) for run in reached]
    events += [(service, run) for service, runs in by_service.items() for run in runs]
    current: _Round = {}
    busy_until = 0.0
    for service, run in sorted(events, key=lambda event: event[1].time):
        if current and (service in current or run.time > busy_until + LONGEST_PAUSE):
            yield current
            current, busy_until = {}, 0
        current[service] = run
        busy_until = max(busy_until, _busy_until(service, run))
    if current:
        yield current


def _busy_until(service: TargetService | None, run: Run) -> float:
    """Return until when other units may have been waiting for this run."""
    if service is None or not service.oneshot:
        return run.time
    if run.outcome is Outcome.RUNNING:
        return float("inf")
    return run.ended or run.time


def _as_one_run(each: _Round, results: Mapping[TargetService, Run], *, is_complete: bool) -> Run:
    """Return one run for a round. `results` has the latest run of each service, and the worst of them decides."""
    target = each.get(None)
    started = min(run.time for run in each.values())
    ended = max(run.ended or run.time for service, run in each.items() if service or len(each) == 1)
    run = Run(Outcome.RAN, started, ended, duration=ended - started, origin="scheduler")
    outcomes = {result.outcome for result in results.values()}
    if Outcome.RUNNING in outcomes:
        return replace(run, outcome=Outcome.RUNNING, ended=None, duration=None)
    if failed := {service.name: result for service, result in results.items() if result.outcome in FAILURES}:
        first = next(iter(failed.values()))
        reason = ": ".join(filter(None, (f"{', '.join(failed)} failed", first.reason)))
        return replace(run, outcome=first.outcome, exit_code=first.exit_code, reason=reason)
    if target and target.outcome in (Outcome.FAILED, Outcome.SKIPPED) and target.id is None:  # it was not reached
        return replace(run, outcome=target.outcome, reason=target.reason)
    if is_complete and outcomes <= {Outcome.OK, Outcome.SKIPPED}:
        return replace(run, outcome=Outcome.OK if Outcome.OK in outcomes else Outcome.SKIPPED)
    return run
