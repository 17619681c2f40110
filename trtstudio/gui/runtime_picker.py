"""Chooses the runtime, and says what it can do."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QMenu, QPushButton

from trtstudio.build.process import OWN_PYTHON
from trtstudio.gui.document import Document
from trtstudio.gui.memory import Memory
from trtstudio.gui.report import ReportView, paragraph
from trtstudio.gui.widgets import button, column, literal, live_menu, row, tooltip


class RuntimePicker(QPushButton):
    def __init__(self, document: Document, memory: Memory) -> None:
        super().__init__()
        self._document, self._memory = document, memory
        self.setMenu(live_menu(QMenu(self), self._fill))
        document.runtime_changed.connect(self._refresh)

    def use(self, python: str | None) -> None:
        self._memory.keep("python", python or "")
        if python:
            self._memory.add_recent("pythons", python)
        self._document.use_python(python, fresh=True)

    def show_doctor(self) -> None:
        dialog = QDialog(self)
        dialog.setWindowTitle("What this runtime can do")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.resize(640, 380)
        view = _Doctor(self._document)
        again = button("Check again", lambda: self._document.use_python(self._document.python, fresh=True))
        dialog.setLayout(column(view, row(again, None, button("Close", dialog.accept)), margin=12))
        dialog.open()

    def _refresh(self) -> None:
        document = self._document
        state = str(document.runtime) if document.runtime else "not usable" if document.runtime_error else "checking…"
        self.setText(f"Runtime: {literal(state)}  ")
        self.setToolTip(tooltip(document.python or OWN_PYTHON))

    def _fill(self, menu: QMenu) -> None:
        for python in (None, *self._memory.recent("pythons")):
            action = menu.addAction(literal(python or "TRT Studio's own"), partial(self.use, python))
            action.setCheckable(True)
            action.setChecked(python == self._document.python)
        menu.addAction("Your application's Python…", self._browse)
        menu.addSeparator()
        menu.addAction("What can it do?", self.show_doctor)

    def _browse(self) -> None:
        # An environment's python is a link, and following it would lose the environment.
        option = QFileDialog.Option.DontResolveSymlinks
        if python := QFileDialog.getOpenFileName(self, "Choose a Python interpreter", options=option)[0]:
            self.use(python)
            self.show_doctor()


class _Doctor(ReportView):
    def __init__(self, document: Document) -> None:
        super().__init__("What this runtime can do")
        self._state = document
        document.runtime_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.show_report(self._report)

    def _report(self) -> str:
        runtime, error = self._state.runtime, self._state.runtime_error
        if not runtime:
            return paragraph(str(error), "error") if error else paragraph("Loading each provider…", "note")
        parts = [paragraph(runtime.python, "", f"Python {runtime.python_version}"), paragraph(str(runtime))]
        for title, state in runtime.abilities.items():
            tone, word = ("done", "available") if state.available else ("warning", "not available")
            parts += ["<br>", paragraph(state.problem, tone, f"{title.capitalize()}: {word}"), paragraph(state.remedy)]
        return "".join(parts)
