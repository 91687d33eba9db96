import sys

import pytest

from console.model.registry import Registry, UnknownNameError


def test_a_module_is_imported_only_when_its_name_is_loaded(tmp_path, monkeypatch):
    (tmp_path / "late_shape.py").write_text("class Circle: pass")
    monkeypatch.syspath_prepend(tmp_path)
    shapes = Registry("shape", {"circle": "late_shape:Circle"})
    assert (list(shapes), "circle" in shapes, "late_shape" in sys.modules) == (["circle"], True, False)
    assert shapes.load("circle").__name__ == "Circle"


def test_an_unknown_name_is_an_error_that_lists_the_known_ones():
    with pytest.raises(UnknownNameError, match="there is no shape called square; there are circle"):
        Registry("shape", {"circle": "late_shape:Circle"}).load("square")
