from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from console.logs.lines import line_at
from console.logs.log import FileLog
from console.tui.logs.window import LogWindow, RowPosition


@given(
    heights=st.lists(st.sampled_from([1, 1, 2, 3, 25]), min_size=1, max_size=30),
    moves=st.lists(st.sampled_from([1, 1, -1, 9, -9]), max_size=20),
)
def test_the_screen_is_always_full_and_shows_the_cursor(tmp_path, heights, moves):
    (tmp_path / "a.log").write_text("".join(f"{height:02}\n" for height in heights))
    rows = [RowPosition(3 * number, row) for number, height in enumerate(heights) for row in range(height)]
    with FileLog(str(tmp_path / "a.log")) as log:
        window = LogWindow(log, partial(line_at, log), lambda line: int(line.text))
        window.height = 10
        for by in moves:
            before, at_end = window.cursor, window.is_at_end()
            window.move(by)
            shown = [RowPosition(each.line.start, each.row) for each in window.visible_rows()]
            assert shown == rows[rows.index(shown[0]) :][:10]
            assert len(shown) == min(10, len(rows))
            assert window.cursor in shown
            assert window.cursor > before or at_end if by > 0 else window.cursor < before or before == rows[0]
