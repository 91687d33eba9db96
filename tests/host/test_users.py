"""Before root becomes another user, it loads all that may be needed afterwards."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import console
from console.host.users import FRONT_ENDS

ROOT = Path(console.__file__).parent
LIST_LOADED_MODULES = """
import sys
from console.host.users import load_everything_needed_later
load_everything_needed_later()
print(*sys.modules)
"""


@pytest.fixture(scope="module")
def loaded():
    done = subprocess.run([sys.executable, "-c", LIST_LOADED_MODULES], capture_output=True, text=True, check=True)
    return set(done.stdout.split())


def our_modules():
    """Return the path of each of our modules outside the front ends, by its name."""
    paths = {}
    for path in ROOT.rglob("*.py"):
        name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
        if not name.startswith(FRONT_ENDS):
            paths[name] = path
    return paths


def imported_by(path):
    """Yield the name of each module that a file imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_every_module_of_ours_is_loaded_but_the_front_ends(loaded):
    assert set(our_modules()) - loaded == set()
    assert "textual" not in loaded


def test_every_module_that_ours_import_late_is_loaded(loaded):
    imported = {name for path in our_modules().values() for name in imported_by(path)}
    assert imported - loaded == set()
