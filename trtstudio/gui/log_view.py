"""A build's log, which may run to 100,000 lines, with a filter."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from trtstudio.gui.theme import code_font
from trtstudio.gui.widgets import button, column, row, search_box

_LINES_A_SLICE = 1000
_LONGEST_LINE = 2000


class LogView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._read = 0
        self.search = search_box("Search the log", self._restart)
        self.text = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setAccessibleName("Log")
        self.text.setFont(code_font())
        self.text.setUndoRedoEnabled(False)
        copy = button("Copy all", lambda: QApplication.clipboard().setText("\n".join(self._lines)), "link")
        self.setLayout(column(row(self.search, copy), self.text, spacing=2, margin=2))
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._catch_up)

    def follow(self, lines: list[str]) -> None:
        """Another thread may go on appending to `lines`."""
        if lines is not self._lines:
            self._lines = lines
            self._restart()

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start(0)

    def _restart(self) -> None:
        self._read = 0
        self.text.clear()
        self._timer.start(0)

    def _catch_up(self) -> None:
        if not self.isVisible():
            self._timer.stop()
            return
        fresh = self._lines[self._read : self._read + _LINES_A_SLICE]
        self._read += len(fresh)
        wanted = self.search.text().lower()
        if shown := [line[:_LONGEST_LINE] for line in fresh if wanted in line.lower()]:
            self.text.appendPlainText("\n".join(shown))
        self._timer.setInterval(0 if len(fresh) == _LINES_A_SLICE else 100)
