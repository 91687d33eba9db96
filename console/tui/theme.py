"""The three themes, and the styles that text is written in.

An ink is the name of a text style, such as "bold bad". A ground is the name of a background, such as "page".
Grounds are nearly grey on purpose: SSH seldom passes COLORTERM on, and 256 colours turn a tinted grey into navy.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from rich.style import Style
from textual.theme import BUILTIN_THEMES, Theme

DARK, LIGHT, TERMINAL = "dark", "light", "terminal"

# fmt: off
_COLOURS = {
    #             dark       light
    "page":      ("#16171b", "#fbfbfb"),
    "bar":       ("#212329", "#ececee"),
    "selected":  ("#30343f", "#dcdde2"),
    "text":      ("#d3d6de", "#2a2d35"),
    "strong":    ("#f4f5f8", "#0e1014"),
    "muted":     ("#969ba8", "#5b606c"),
    "faint":     ("#6f7482", "#7f8490"),
    "rule":      ("#3a3d47", "#cfd0d5"),
    "accent":    ("#b4a1ff", "#6240d0"),
    "bad":       ("#ff7b86", "#c11f35"),
    "warn":      ("#f0bd62", "#8f5a00"),
    "busy":      ("#6cc7f0", "#086a9c"),
    "good":      ("#86c99a", "#22713c"),
    "bad tint":  ("#48222a", "#fbdde0"),
    "warn tint": ("#40341a", "#faeac6"),
    "busy tint": ("#1a3543", "#d6edf9"),
    "good tint": ("#1e3927", "#d9f0df"),
    "accent tint": ("#2e2b56", "#e4dcfb"),
}
# fmt: on

# The terminal's own colours, which suit whatever its background is.
_TERMINAL_INKS = {
    "text": "",
    "strong": "bold",
    "muted": "",
    "faint": "dim",
    "rule": "dim",
    "accent": "magenta",
    "bad": "red",
    "warn": "yellow",
    "busy": "cyan",
    "good": "green",
}
_LIGHT_BACKGROUNDS = ("7", "15")  # white and bright white
_SYNONYMS = {"calm": "muted", "key": "bold accent", "strong": "bold strong"}


def colour(theme: str, name: str) -> str:
    """Return the hex value of a named colour, such as "bad", in the light theme or, for any other theme, the dark."""
    dark, light = _COLOURS[name]
    return light if theme == LIGHT else dark


@cache
def style(theme: str, ink: str, ground: str = "page") -> Style:
    """Return the Rich style for text in an `ink`, such as "bold bad", on a `ground`: "page", "bar" or "selected".

    An ink is a colour's name, perhaps after `bold`, `chip` for a tinted label, or `edge` for a chip's bracket.
    """
    if ink == "cursor":
        is_row_reversed = theme == TERMINAL and ground == "selected"
        return style(theme, "key") + Style(reverse=not is_row_reversed)
    *modifiers, name = ink.split()
    *implied_modifiers, name = _SYNONYMS.get(name, name).split()
    is_edge = "edge" in modifiers
    is_chip = is_edge or "chip" in modifiers
    is_bold = is_chip or "bold" in modifiers + implied_modifiers
    if theme == TERMINAL:
        colours = _terminal_colours(name, ground, is_chip=is_chip)
    else:
        colours = _painted_colours(theme, name, ground, is_chip=is_chip, is_edge=is_edge)
    return colours + Style(bold=True) if is_bold else colours


def _terminal_colours(name: str, ground: str, *, is_chip: bool) -> Style:
    """Return the style for a named colour in the terminal theme. A chip (a label) or a selected row is reversed."""
    if ground == "selected":
        return Style(color="default", bgcolor="default", reverse=True)
    base = Style(color="default", bgcolor="default", reverse=is_chip or None)
    return base + Style.parse(_TERMINAL_INKS[name])


def _painted_colours(theme: str, name: str, ground: str, *, is_chip: bool, is_edge: bool) -> Style:
    """Return the style for a named colour in the dark or the light theme. A chip (a label) has a tinted background."""
    if is_chip:
        ground = f"{name} tint" if f"{name} tint" in _COLOURS else "selected"
    if is_edge:  # hidden, since the tint already shows where the chip ends
        name = ground
    return Style(color=colour(theme, name), bgcolor=colour(theme, ground))


def _painted_theme(name: str) -> Theme:
    """Return the dark or the light theme."""
    shade = {role: colour(name, role) for role in _COLOURS}
    return Theme(
        name=name,
        dark=name == DARK,
        primary=shade["accent"],
        accent=shade["accent"],
        warning=shade["warn"],
        error=shade["bad"],
        success=shade["good"],
        foreground=shade["text"],
        background=shade["page"],
        surface=shade["bar"],
        panel=shade["selected"],
        variables={
            "block-cursor-background": shade["accent tint"],
            "block-cursor-foreground": shade["strong"],
            "block-cursor-blurred-background": shade["accent tint"],
            "block-cursor-blurred-foreground": shade["strong"],
        },
    )


def _terminal_theme() -> Theme:
    """Return the theme that uses only the terminal's own colours."""
    ansi = BUILTIN_THEMES["ansi-dark"]
    cursors = {"block-cursor-text-style": "reverse", "input-cursor-text-style": "reverse"}
    variables = ansi.variables | cursors
    return replace(ansi, name=TERMINAL, primary="ansi_magenta", accent="ansi_magenta", variables=variables)


def themes() -> list[Theme]:
    """Return the three themes, for Textual's own widgets."""
    return [_painted_theme(DARK), _painted_theme(LIGHT), _terminal_theme()]


def choose_theme(environment: Mapping[str, str] = os.environ) -> str:
    """Return the theme's name: "terminal" under NO_COLOR, else RUNROLL_THEME's, else the best for the terminal."""
    if "NO_COLOR" in environment:
        return TERMINAL
    asked = environment.get("RUNROLL_THEME", "").lower()
    if asked in (DARK, LIGHT, TERMINAL):
        return asked
    has_many_colours = environment.get("COLORTERM") or environment.get("TERM", "").endswith(("256color", "kitty"))
    if not has_many_colours:
        return TERMINAL  # with 16 colours, our greys would all be black
    background = environment.get("COLORFGBG", "").rpartition(";")[2]
    return LIGHT if background in _LIGHT_BACKGROUNDS else DARK
