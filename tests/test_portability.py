"""The source avoids what older supported Pythons get wrong."""

import re
from pathlib import Path


def test_no_pattern_has_a_possessive_group():
    """Python before 3.11.5, which Debian 12 has, matches those wrongly. An atomic group does the same, and is sound."""
    sources = (Path(__file__).parents[1] / "console").rglob("*.py")
    assert [path.name for path in sources if re.search(r"\)[*+?]\+", path.read_text())] == []
