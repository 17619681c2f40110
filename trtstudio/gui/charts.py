"""Two small charts: bars, and latency against error."""

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from trtstudio.gui.theme import colours
from trtstudio.tune.search import Trial

Bars = dict[str, dict[str, float]]
"""Each group's title, and its labelled values."""
_ROW = 22
_MIDDLE = Qt.AlignmentFlag.AlignVCenter


class BarChart(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.groups: Bars = {}

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, now, top = QPainter(self), colours(), 6
        left, width = self.width() * 0.46, self.width() * 0.54 - 56
        for title, values in self.groups.items():
            painter.setPen(QColor(now.muted))
            painter.drawText(QRectF(8, top, self.width(), _ROW), _MIDDLE, title)
            for name, value in values.items():
                top += _ROW
                length = max(width * value / (max(values.values()) or 1), 1)
                painter.fillRect(QRectF(left, top + 4, length, _ROW - 8), QColor(now.accent))
                painter.setPen(QColor(now.text))
                text = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, int(left - 14))
                painter.drawText(QRectF(8, top, left, _ROW), _MIDDLE, text)
                painter.drawText(QRectF(left + length + 6, top, 60, _ROW), _MIDDLE, f"{value:.3g}")
            top += _ROW + 10


class TrialChart(QWidget):
    """Lower is faster and further left is more exact. The points are numbered like the table's rows."""

    def __init__(self) -> None:
        super().__init__()
        self.trials: list[Trial] = []
        self.winner: Trial | None = None
        self.tolerance = 0.0

    def paintEvent(self, event: QPaintEvent) -> None:
        points = [
            (at, one, one.p50_ms, _decades(one.error or 0)) for at, one in enumerate(self.trials, 1) if one.p50_ms
        ]
        if not points:
            return
        painter, now = QPainter(self), colours()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        area = QRectF(self.rect()).adjusted(52, 28, -24, -44)
        errors = [_decades(self.tolerance), *(point[3] for point in points)]
        low, high = math.floor(min(errors) - 0.1), math.ceil(max(errors) + 0.1)
        slowest = max(point[2] for point in points) * 1.1

        def place(decades: float, latency: float) -> QPointF:
            return area.bottomLeft() + QPointF(
                area.width() * (decades - low) / (high - low), -area.height() * latency / slowest
            )

        def write(at: QPointF, text: str, colour: str = now.muted) -> None:
            painter.setPen(QColor(colour))
            painter.drawText(QRectF(at.x() - 80, at.y() - 10, 160, 20), Qt.AlignmentFlag.AlignCenter, text)

        for latency in (slowest * step / 4 for step in range(5)):
            painter.setPen(QColor(now.line))
            painter.drawLine(place(low, latency), place(high, latency))
            write(place(low, latency) - QPointF(26, 0), f"{latency:.2g}")
        for power in range(low, high + 1):
            write(place(power, 0) + QPointF(0, 12), f"{10.0**power:g}")
        write(area.topLeft() + QPointF(-8, -18), "Latency, ms")
        write(QPointF(area.center().x(), area.bottom() + 32), "Error")
        painter.setPen(QPen(QColor(now.error), 1, Qt.PenStyle.DashLine))
        painter.drawLine(place(errors[0], 0), place(errors[0], slowest))
        write(place(errors[0], slowest) - QPointF(0, 12), "tolerance", now.error)
        for number, trial, latency, decades in sorted(points, key=lambda point: point[1] == self.winner):
            painter.setPen(QColor(now.base))
            painter.setBrush(QColor(now.accent if trial == self.winner else now.error if trial.problem else now.muted))
            painter.drawEllipse(place(decades, latency), 10, 10)
            write(place(decades, latency), str(number), now.base)


def _decades(error: float) -> float:
    return math.log10(max(error, 1e-7))
