"""The table of states is complete, and agrees with the manual."""

from pathlib import Path

import pytest

from console.model.records import Outcome
from console.model.states import OUTCOMES, RANK, STATES, State
from console.views.ascii import to_ascii

MANUAL = (Path(__file__).parents[2] / "docs/states.md").read_text()


def documented_states(text):
    """Return the states named in the first column of the text's tables, in order."""
    first_cells = [line.split("|")[1] for line in text.splitlines() if line.startswith("| `")]
    names = [name.strip(" `") for cell in first_cells for name in cell.split(",")]
    return [State(name) for name in names if name in set(State)]


def test_every_state_and_outcome_has_a_row():
    assert list(STATES) == list(State)
    assert set(OUTCOMES) == set(Outcome)


def test_every_state_has_a_row_in_the_manual():
    assert set(documented_states(MANUAL)) == set(State)


def test_the_manual_lists_findings_in_the_order_of_their_rank():
    findings = documented_states(MANUAL.partition("## Findings")[2].partition("\n## ")[0])
    assert len(findings) > 1
    assert findings == sorted(findings, key=RANK.get)


@pytest.mark.parametrize("row", [*STATES.values(), *OUTCOMES.values()])
def test_a_mark_is_one_character_and_has_one_spelling_in_ascii(row):
    assert (len(row.mark), len(row.ascii_mark), row.ascii_mark.isascii()) == (1, 1, True)
    assert to_ascii(row.mark) == row.ascii_mark


@pytest.mark.parametrize("name", sorted(set(map(str, State)) & set(map(str, Outcome))))
def test_a_state_and_an_outcome_of_the_same_name_look_alike(name):
    state, outcome = STATES[State(name)], OUTCOMES[Outcome(name)]
    assert (state.mark, state.tone) == (outcome.mark, outcome.tone)
