"""Regenerates screenshots/ from the demo: `make screenshots`."""

import asyncio
import html
import re
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from console.backend.local import LocalBackend
from console.backend.poller import BoardPoller
from console.config.load import load_config
from console.demo.build import build_demo
from console.demo.fleet import build_fleet_demo
from tests.tui.harness import NARROW, operating

CELL = 12.2  # the width of a character in Rich's SVG
FONTS = "Fira Code, DejaVu Sans Mono, Menlo, Consolas, monospace"
HOST = "web1"

# Each visit has a size, a theme and its stops: the keys to press, the text to wait for, and the picture's name.
VISITS = (
    ((164, 44), "dark", [("", "out of memory", "board"), ("enter", "probed for", "job")]),
    ((120, 34), "dark", [("2 - -", "out of memory", "timeline")]),
    (NARROW, "light", [("", "out of memory", "board-light")]),
    (
        NARROW,
        "dark",
        [
            ("", "out of memory", "board-80x24"),
            ("l", "Follow", "logs"),
            ("escape 3", "PULSE", "heartbeats"),
            ("4", "PROBLEM", "doctor"),
            ("6", "recovered", "recap"),
            ("1 g ?", "Help:", "help"),
            ("escape x", "Changes", "reset"),
            ("escape r", "Changes", "rerun"),
            ("y", "Rerun  ✓ ok", "progress"),
            ("escape 5", "RESULT", "audit"),
        ],
    ),
)


class AnonymousBackend(LocalBackend):
    """The real backend under another host name, since the pictures are published."""

    def board(self, **window):
        board = super().board(**window)
        self.host = board.host
        return replace(board, host=HOST)

    def plan(self, request):
        return replace(super().plan(request), host=HOST)

    def perform(self, confirmed, **options):
        return super().perform(replace(confirmed, host=self.host), **options)


def _place_each_word(text: re.Match) -> str:
    """Give each word of a text element its own position, so that columns line up in any font and any viewer."""
    kind, left, top, words = text[1], float(text[2]), text[3], html.unescape(text[4])
    return "".join(
        f'<text class="{kind}" x="{left + word.start() * CELL:.1f}" y="{top}" '
        f'textLength="{len(word[0]) * CELL:.1f}">{html.escape(word[0])}</text>'
        for word in re.finditer(r"─{1,8}|[^\s─]+", words)
    )


def self_contained(svg: str) -> str:
    """Rewrite Rich's SVG, which loads its font from a CDN, so that it refers to nothing outside itself."""
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.S)
    svg = re.sub(r"terminal-\d+", "t", svg).replace("Fira Code, monospace", FONTS)
    svg = re.sub(r'\s*<clipPath id="t-line-\d+">.*?</clipPath>', "", svg, flags=re.S)
    svg = svg.replace("font-variant-east-asian: full-width", "font-variant-ligatures: none")
    return re.sub(
        r'<text class="(t-r\d+)" x="([\d.]+)" y="([\d.]+)"[^>]*>(.*?)</text>', _place_each_word, svg, flags=re.S
    )


async def take_fleet_screenshot(folder: Path) -> None:
    """Build the fleet demo, and save a picture of its Hosts tab once every host has answered or failed."""
    with tempfile.TemporaryDirectory(prefix="demo-", ignore_cleanup_errors=True) as demo:
        config = load_config(build_fleet_demo(demo))
        poller = BoardPoller(lambda: config, config)
        poller.start()
        async with operating(poller, (110, 20)) as operator:
            await operator.until(lambda: poller.board and not any(host.is_awaited for host in poller.board.hosts))
            await operator.press("8")
            await operator.sees("VERSION", "last seen")
            await operator.pilot.pause(1)
            svg = operator.app.export_screenshot(simplify=True)
            (folder / "fleet.svg").write_text(self_contained(svg), encoding="utf-8")
        poller.stop()
        poller.backend.close()


async def take_screenshots(folder: Path) -> None:
    """Build the demo, make each visit, and save a picture at each stop."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="demo-", ignore_cleanup_errors=True) as demo:
        config = load_config(build_demo(demo))
        for size, theme, stops in VISITS:
            poller = BoardPoller(lambda: config, config, AnonymousBackend)
            poller.start()
            async with operating(poller, size, theme) as operator:
                for keys, text, name in stops:
                    await operator.press(*keys.split())
                    await operator.sees(text)
                    await operator.pilot.pause(1)  # for output and probes, which come a moment later
                    svg = operator.app.export_screenshot(simplify=True)
                    (folder / f"{name}.svg").write_text(self_contained(svg), encoding="utf-8")
            poller.stop()
    await take_fleet_screenshot(folder)


if __name__ == "__main__":
    asyncio.run(take_screenshots(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent / "screenshots"))
