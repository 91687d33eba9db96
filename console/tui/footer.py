"""The keys that apply now, along the bottom. Whole entries are dropped to fit, and help and the way out never are."""

from textual.binding import ActiveBinding
from textual.events import Click

from console.tui.canvas import Canvas
from console.tui.keys import BACK, HELP, available_bindings, first_key
from console.views.lines import Line, width_of

NEVER_DROPPED = (BACK.action, "app.quit", HELP.action)


def _entry_line(active: ActiveBinding) -> Line:
    """Draw one footer entry: a key and its label, such as ` l Logs `."""
    return ((f" {first_key(active.binding)}", "key"), (f" {active.binding.description} ", "muted"))


class Footer(Canvas):
    """One row of keys and their labels."""

    DEFAULT_CSS = "Footer { dock: bottom; height: 1; }"
    ground = "bar"

    _shown: tuple[ActiveBinding, ...] = ()

    def on_mount(self) -> None:
        """Redraw whenever the screen's actions may have changed."""
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw(), immediate=True)

    def draw(self, width: int, height: int) -> list[Line]:
        """Return as many entries as fit, dropping the last declared first."""
        entries = [active for active in available_bindings(self.screen) if active.binding.show]
        optional = [active for active in entries if active.binding.action not in NEVER_DROPPED]
        kept = [active for active in entries if active.binding.action in NEVER_DROPPED]
        while optional and sum(width_of(_entry_line(active)) for active in optional + kept) > width:
            optional.pop()
        self._shown = (*optional, *kept)
        return [tuple(span for active in self._shown for span in _entry_line(active))]

    def on_click(self, event: Click) -> None:
        """Press the key whose entry was clicked."""
        edge = 0
        for active in self._shown:
            edge += width_of(_entry_line(active))
            if event.x < edge:
                self.app.simulate_key(active.binding.key)
                return
