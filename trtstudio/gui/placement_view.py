"""Which nodes TensorRT takes: a strip of the partitions, and the nodes that it leaves."""

import shutil

from PySide6.QtCore import QProcess, QRectF
from PySide6.QtGui import QColor, QDesktopServices, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from trtstudio.explain.placement import Placement
from trtstudio.gui.document import Document
from trtstudio.gui.theme import colours
from trtstudio.gui.widgets import button, column, label, row

_MOST_LISTED = 12


class _Strip(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[tuple[bool, int]] = []
        self.setFixedHeight(8)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, now = QPainter(self), colours()
        painter.fillRect(self.rect(), QColor(now.accent if self.runs else now.line))
        scale, start = self.width() / max(sum(count for _, count in self.runs), 1), 0
        for is_taken, count in self.runs:
            if not is_taken:
                # One node in thousands must still be seen.
                painter.fillRect(QRectF(start * scale, 0, max(count * scale, 3), self.height()), QColor(now.warning))
            start += count


class PlacementView(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._strip = _Strip()
        self.summary = label(wrap=True)
        self._left = label("", "note", wrap=True)
        self.setLayout(
            column(
                row(label("PLACEMENT", "heading"), None, button("Netron", self._open_netron, "link")),
                self._strip,
                self.summary,
                self._left,
            )
        )
        document.plan_changed.connect(self._refresh)

    def _open_netron(self) -> None:
        """The installed program if there is one. The web page reads a file in the browser, and uploads nothing."""
        model, program = self._document.model, shutil.which("netron")
        if program and model and model.source.path:
            QProcess.startDetached(program, [str(model.source.path)])
        else:
            QDesktopServices.openUrl("https://netron.app")

    def _refresh(self) -> None:
        plan = self._document.plan
        placement: Placement | None = plan.placement if plan else None
        self._strip.runs = placement.runs if placement else []
        self._strip.update()
        if placement:
            self.summary.setText(str(placement))
        else:
            self.summary.setText("Known once the problems are mended." if plan else "Asking the parser…")
        left = placement.left if placement else []
        lines = [f"{node.operator} {node.name!r} {node.reason}" for node in left[:_MOST_LISTED]]
        more = [f"and {len(left) - _MOST_LISTED:,} more"] * (len(left) > _MOST_LISTED)
        self._left.setText("\n".join(lines + more))
        self._left.setVisible(bool(left))
