"""Small building blocks. Text always stays plain here: much of it comes from users' files."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeySequence, QPainter
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QLabel,
    QLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QSizePolicy,
    QWidget,
)

if TYPE_CHECKING:
    from PySide6.QtGui import QPaintEvent

Part = QWidget | QLayout | None
"""None is stretchable space."""


def label(text: str = "", tone: str = "", *, wrap: bool = False) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("tone", tone)
    widget.setWordWrap(wrap)
    if wrap:
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        # One long word, such as a path, must not set the pane's width.
        widget.setMinimumWidth(1)
    return widget


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is markup, so it is always made so."""
    import html

    return f"<qt>{html.escape(text).replace(chr(10), '<br>')}</qt>" if text else ""


def literal(text: str) -> str:
    """For buttons and menus, where an ampersand marks a shortcut."""
    return text.replace("&", "&&")


class ElidedLabel(QLabel):
    def __init__(self, text: str = "", tone: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("tone", tone)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(text.replace("\n", " "))
        self.setToolTip(tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(10, self.fontMetrics().height())

    def paintEvent(self, event: "QPaintEvent") -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, self.width() + 1)
        QPainter(self).drawText(self.rect(), self.alignment(), text)


def button(text: str, action: Callable[[], object], kind: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setObjectName(kind)
    widget.setAutoDefault(False)
    widget.clicked.connect(lambda: action())
    if kind == "link":
        widget.setCursor(Qt.CursorShape.PointingHandCursor)
        widget.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    return widget


def menu_button(text: str, fill: Callable[[QMenu], object]) -> QPushButton:
    """Its menu is filled each time that it opens."""
    widget = QPushButton(f"{text}  ")
    widget.setMenu(live_menu(QMenu(widget), fill))
    return widget


def live_menu(menu: QMenu, fill: Callable[[QMenu], object]) -> QMenu:
    menu.setToolTipsVisible(True)
    menu.aboutToShow.connect(lambda: (menu.clear(), fill(menu)))  # type: ignore[func-returns-value]
    return menu


def add_action(menu: QMenu, text: str, keys: str, action: Callable[[], object]) -> None:
    menu.addAction(text, QKeySequence(keys), lambda: action())


def search_box(hint: str, on_change: Callable[[], object]) -> QLineEdit:
    box = QLineEdit(placeholderText=hint, clearButtonEnabled=True)
    box.setAccessibleName(hint)
    box.textChanged.connect(lambda: on_change())
    return box


def _box(direction: QBoxLayout.Direction, parts: tuple[Part, ...], spacing: int, margin: int) -> QBoxLayout:
    layout = QBoxLayout(direction)
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def row(*parts: Part, spacing: int = 6, margin: int = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, spacing, margin)


def column(*parts: Part, spacing: int = 6, margin: int = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, spacing, margin)


def panel(layout: QLayout, name: str = "") -> QFrame:
    frame = QFrame()
    frame.setObjectName(name)
    frame.setLayout(layout)
    return frame


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
