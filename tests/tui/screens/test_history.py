from console.model.records import Outcome, Run
from console.tui.screens.history import duration_trend
from console.views.lines import BLANK


def test_runs_that_ended_before_they_started_draw_no_trend():
    assert duration_trend([Run(Outcome.OK, 100, 99), Run(Outcome.OK, 300, 200)], 60) == BLANK
