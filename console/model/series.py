"""A series: several reruns that one plan starts, and that run one after another."""

from msgspec import Struct

from console.model.records import Process


class SeriesItem(Struct, frozen=True):
    """One rerun of a series."""

    job: str
    slot: float | None  # None for the work that a plain `rerun` would choose
    overrides: tuple[str, ...] = ()  # the names of the guards that the operator has agreed to force


class SeriesProgress(Struct, frozen=True, omit_defaults=True):
    """How far a series has come."""

    id: int  # of the audit's entry for the action that began it
    action: str
    began: float
    total: int
    driver: Process  # the process that starts each rerun
    done: int = 0
    current: SeriesItem | None = None
    run_id: str | None = None  # of the rerun that is going, or that was started last
    expected_end: float | None = None  # None until the length of a run is known
    exit_code: int | None = None  # None until it is over
    result: str = ""  # once it is over: whole sentences

    @property
    def is_over(self) -> bool:
        """Whether it will start nothing more."""
        return self.exit_code is not None
