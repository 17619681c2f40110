"""Formatted text: the details of a file, or the outcome of a build. Every value is escaped on the way in."""

import html
import math
from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QEvent
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QTextBrowser

from trtstudio.explain.description import Section
from trtstudio.gui.theme import colours, tone_colour

_MOST_ROWS = 150


class ReportView(QTextBrowser):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setOpenLinks(False)
        self.setTabChangesFocus(True)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self._render: Callable[[], str] = str
        self._html = ""

    def show_report(self, render: Callable[[], str]) -> None:
        """It is a function because the colours change with the theme."""
        self._render = render
        if (text := render()) != self._html:
            self._html = text
            self.setHtml(text)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and hasattr(self, "_html"):
            self.show_report(self._render)


def _escaped(value: object) -> str:
    return html.escape(str(value)).replace("\n", "<br>")


def paragraph(text: str, tone: str = "", lead: str = "") -> str:
    """`lead` is set in bold, in the colour of `tone`; without one, the whole text takes the colour."""
    colour = f"color: {tone_colour(tone)}" if tone else ""
    start = f'<b style="{colour}">{_escaped(lead)}</b>&nbsp; ' if lead else ""
    return f'<p style="margin: 0 0 5px 0; {"" if lead else colour}">{start}{_escaped(text)}</p>'


def sections_html(sections: Sequence[Section]) -> str:
    muted = f'style="color: {colours().muted}"'
    parts = []
    for section in sections:
        rows = ["".join(f"<td {muted}>{_escaped(cell)}</td>" for cell in section.header)] if section.header else []
        for cells in section.rows[:_MOST_ROWS]:
            first = muted if len(cells) == 2 else ""
            rows.append(
                "".join(f"<td {first * (at == 0)}>{_escaped(cell)}&nbsp;</td>" for at, cell in enumerate(cells))
            )
        if len(section.rows) > _MOST_ROWS:
            rows.append(f"<td {muted}>and {len(section.rows) - _MOST_ROWS:,} more</td>")
        table = "".join(f"<tr>{cells}</tr>" for cells in rows)
        parts.append(
            f'<p style="margin: 8px 0 2px 0"><b>{_escaped(section.title)}</b></p><table cellpadding="1">{table}</table>'
        )
    return "".join(parts)


def bars_html(ranges: Sequence[dict[str, Any]]) -> str:
    """Each range on one logarithmic scale, with a mark at its usual size."""
    now, rows = colours(), []
    top = math.log2(max((one["max"] for one in ranges), default=0) * 2 + 2) if all(r["min"] >= 0 for r in ranges) else 0
    for one in ranges[:_MOST_ROWS] if top else ():
        usual = one["max"] if one["opt"] is None else one["opt"]
        low, mark, high = (round(96 * math.log2(value + 1) / top) for value in (one["min"], usual, one["max"]))
        pieces = [
            (low, now.window),
            (mark - low, now.accent),
            (2, now.text),
            (high - mark, now.accent),
            (98 - high, now.window),
        ]
        cells = "".join(f'<td width="{width}%" bgcolor="{colour}"></td>' for width, colour in pieces if width)
        bar = f'<table width="100%" cellspacing="0" style="font-size: 5pt"><tr>{cells}</tr></table>'
        name = _escaped(f"{one['input']}[{one['dim']}]" + f" #{one['profile']}" * bool(one["profile"]))
        rows.append(
            f'<tr><td>{name}</td><td width="55%" valign="middle">{bar}</td><td>{one["min"]} to {one["max"]}</td></tr>'
        )
    return f'<table width="100%" cellpadding="2">{"".join(rows)}</table>'
