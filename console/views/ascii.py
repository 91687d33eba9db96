"""Our symbols, for a terminal that shows only ASCII."""

from console.model.states import OUTCOMES, STATES
from console.views.charts import BARS

_REPLACEMENTS = str.maketrans(
    {row.mark: row.ascii_mark for row in STATES.values()}
    | {row.mark: row.ascii_mark for row in OUTCOMES.values()}
    | {"→": ">", "←": "<", "↑": "^", "↓": "v", "─": "-", "│": "|", "\ufffd": "?"}
    | dict(zip(BARS, "_.-=+*", strict=True))
)


def to_ascii(text: str) -> str:
    """Replace each of our symbols with one ASCII character, so that columns stay aligned."""
    return text.translate(_REPLACEMENTS)
