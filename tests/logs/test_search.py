import pytest

from console.logs.lines import SCAN_SIZE
from console.logs.log import FileLog
from console.logs.search import ErrorQuery, TextQuery, search


@pytest.fixture
def matching_lines(tmp_path):
    def matching_lines(data, query, start=0, stop=None, **options):
        (tmp_path / "a.log").write_text(data)
        with FileLog(str(tmp_path / "a.log")) as log:
            return [line.text for line in search(log, query, start, stop, **options)]

    return matching_lines


@pytest.mark.parametrize(
    ("text", "line", "matches"),
    [
        ("error", "An ERROR, an error", True),
        ("Error", "an error", False),
        ("Error", "ValueError", True),
        ("a.c", "abc", False),
        ("[x] (", "ls [X] (y)", True),
        ("échec", "ÉCHEC total", True),
        ("Échec", "échec", False),
        ("日本", "in 日本語", True),
        ("error: disk", "\x1b[31mERROR\x1b[0m: disk full", True),
        ("31m", "\x1b[31mred", False),
        ("--", "a \x1b[1m--\x1b[0m b", True),
    ],
)
def test_text_is_literal_and_ignores_case_unless_it_has_a_capital(matching_lines, text, line, matches):
    assert matching_lines(f"before\n{line}\nafter\n", TextQuery(text)) == [line] * matches


@pytest.mark.parametrize("back", [False, True])
@pytest.mark.parametrize("shift", [0, 1, 5, 8, 12, 14])
def test_a_match_across_two_chunks_is_found_once(matching_lines, back, shift):
    data = ("." * 63 + "\n") * (SCAN_SIZE // 64 - 1) + "." * (63 - shift) + "\nneedle needle\n" + "hay\n" * 500
    assert matching_lines(data, TextQuery("needle"), back=back) == ["needle needle"]


def test_only_between_the_offsets_and_in_either_order(matching_lines):
    data = "x1\nx2\nx3\nx4"
    assert matching_lines(data, TextQuery("x"), 3, 9) == ["x2", "x3"]
    assert matching_lines(data, TextQuery("x"), 3, back=True) == ["x4", "x3", "x2"]


def test_a_match_deep_in_a_huge_line_gives_only_its_piece(matching_lines):
    (piece,) = matching_lines("x" * 1_000_000 + "needle" + "x" * 1_000_000, TextQuery("needle"))
    assert "needle" in piece
    assert len(piece) < 40_000


def test_progress_is_reported_and_can_cancel(matching_lines):
    fractions = []

    def progress(fraction):
        fractions.append(fraction)
        if fraction >= 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        matching_lines("hay\n" * SCAN_SIZE, TextQuery("needle"), progress=progress)
    assert fractions == [0, 0.25, 0.5]


def test_a_line_that_only_mentions_errors_is_not_one(matching_lines):
    errors = [
        "[ERROR] x",
        "\x1b[31mFATAL\x1b[0m",
        "KeyError: 'a'",
        "java.io.IOException",
        "Traceback (most recent call last):",
        "sh: 1: foo: not found",
        "Killed",
        "open [/srv/out] failed",
        "done: 10 errors",
        '{"level":"error"}',
        "error: 0x1f is no address",
    ]
    others = ["0 errors", "errors=0 failed=0", '{"error": null}', "no errors", "see error.log", "GET /error", "terror"]
    assert matching_lines("\n".join(others + errors + others), ErrorQuery()) == errors
