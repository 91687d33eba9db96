"""What the console needs to know of the actions: their keys, and which to offer for a job. No planner is loaded."""

from collections.abc import Mapping
from functools import cache
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from console.actions.options import Option, parse_options
from console.actions.options import OptionError as OptionError
from console.actions.protocol import ActionKey, Suggestion
from console.actions.registry import ACTIONS, load_action
from console.model.board import JobSummary
from console.model.plan import Request


class KeyedAction(NamedTuple):
    """An action's name, paired with one of the console keys that ask for that action."""

    name: str
    key: ActionKey

    @property
    def form(self) -> list[Option]:
        """The options that the console asks for before it plans the action."""
        return [option for option in load_action(self.name).options if option.label]

    @property
    def takes_several_jobs(self) -> bool:
        """Whether it acts on every marked job, and not just the selected one."""
        return load_action(self.name).takes_several_jobs

    @property
    def asks_first(self) -> bool:
        """Whether its plan is shown and confirmed."""
        return load_action(self.name).asks_first

    def is_suggested(self, job: JobSummary, entries: tuple[str, ...]) -> bool:
        """Return whether the footer should offer this key for a job, with these queue entries selected."""
        if entries and self.key.takes_entry:
            return True
        return any(suggestion.key == self.key for suggestion in load_action(self.name).suggest(job))

    def request(self, job: str, entries: tuple[str, ...], slot: float | None, since: float | None = None) -> Request:
        """Return the request that this key makes, with these entries or this slot selected, on a board from `since`."""
        return Request(
            self.name,
            job,
            entries=entries if self.key.takes_entry else (),
            slot=slot if self.key.takes_slot else None,
            since=since if self.key.takes_window else None,
            **self.key.options,
        )

    def complete(self, request: Request, typed: Mapping[str, str | None], zone: str) -> Request:
        """Return the request with what was typed in its form, by field. Raises OptionError for a wrong value."""
        return replace(request, **parse_options(self.form, typed, zone))


@cache
def keyed_actions() -> dict[str, KeyedAction]:
    """Map each console key, like "x", to its action. The footer's keys come first, in the footer's order."""
    actions = [KeyedAction(name, key) for name in ACTIONS for key in load_action(name).keys]
    actions.sort(key=lambda action: action.key.footer_position or inf)
    return {action.key.key: action for action in actions}


def suggestions_for(job: JobSummary) -> list[Suggestion]:
    """Return what every action suggests for a job, in the order of their keys."""
    keys = list(keyed_actions())
    suggestions = [suggestion for name in ACTIONS for suggestion in load_action(name).suggest(job)]
    return sorted(suggestions, key=lambda suggestion: keys.index(suggestion.key.key))


def action_title(request: Request) -> str:
    """Return the title of the key that makes such a request, like "Mark done"."""
    keys = load_action(request.action).keys
    matching = [key for key in keys if all(getattr(request, name) == value for name, value in key.options.items())]
    return max(matching, key=lambda key: len(key.options)).title
