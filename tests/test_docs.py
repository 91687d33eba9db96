"""The manual names everything that the product has, and its examples work."""

import re
from pathlib import Path

import click
import pytest

from console.cli.main import runroll
from console.config import jobs, reader, subtables
from console.model.states import State

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    """Return the text of a page of the manual."""
    return (ROOT / name).read_text()


def examples(name):
    """Return the TOML examples on a page."""
    return re.findall(r"```toml\n(.*?)```", page(name), re.S)


@pytest.mark.parametrize("name", runroll.list_commands(None))
def test_every_command_and_option_is_documented_and_has_an_example(name):
    command = runroll.get_command(None, name)
    (row,) = re.findall(rf"^\| `{name}\b.*\|.*\|.*\|$", page("docs/commands.md").partition("## Exit codes")[0], re.M)
    if "guarded options" in row:
        row += re.search("The guarded options are .*", page("docs/commands.md"))[0]
    assert [
        each.opts for each in command.params if isinstance(each, click.Option) and max(each.opts, key=len) not in row
    ] == []
    assert "runroll" in f"{command.epilog}{command.help}"


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ([*reader.TOP_KEYS, *jobs.JOB_KEYS, *subtables.STEP_KEYS, *subtables.PROBE_KEYS], "docs/configuration.md"),
        ([key for keys in subtables.ROLE_KEYS.values() for key in keys], "docs/reading-files.md"),
        (list(State), "docs/states.md"),
    ],
)
def test_every_key_and_state_is_documented(keys, name):
    assert [key for key in keys if f"`{key}`" not in page(name)] == []


@pytest.mark.parametrize(
    "example", [each for name in ("README.md", "docs/recipes.md", "docs/wrapping.md") for each in examples(name)]
)
def test_the_recipes_load(site, example):
    site.write("config.toml", example)
    assert site.config().jobs


def test_the_readmes_own_job_crashes_resets_and_reruns(site):
    site.write("config.toml", 'state_dir = "state"\n' + examples("README.md")[-1])
    assert (site.run("run", "hello").returncode, site.report("hello").state) == (-9, "crashed")
    assert site.run("reset", "hello", "--yes").returncode == 0
    assert [site.run("rerun", "hello", "--yes", "--wait").returncode for _ in range(2)] == [0, 3]
    assert (site.report("hello").attention, site.report("hello").entries[0].status) == (False, "done")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = (path.parent / target if target else path).read_text()
        headings = {
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in re.findall(r"^#+ (.*)", linked, re.M)
        }
        assert not anchor or anchor in headings
