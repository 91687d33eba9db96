"""Help, and mistakes in typing a command."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stauts", "there is no command called stauts; did you mean status?"),
        ("wibble", "there is no command called wibble; `runroll --help` lists them"),
        ("status --readonly", "--readonly goes before the command's name"),
    ],
)
def test_a_likely_mistake_gets_a_message_that_says_how_to_fix_it(site, arguments, message):
    done = site.run(*arguments.split())
    assert (done.returncode, done.stderr) == (2, f"runroll: {message}\n")


def test_help_cuts_no_summary_short_and_every_command_takes_h(site):
    assert "back to pending, and close its manifest." in " ".join(site.run("-h").stdout.split())
    assert site.run("reset", "-h").stdout.startswith("Usage: runroll reset")
