"""Reads settings from pasted code, and shows what it understood before using them."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from trtstudio.errors import StudioError
from trtstudio.explain.description import Section
from trtstudio.export.importer import Imported, import_text
from trtstudio.gui.background import Latest
from trtstudio.gui.report import ReportView, paragraph, sections_html
from trtstudio.gui.theme import code_font
from trtstudio.gui.widgets import button, column, row
from trtstudio.options.presets import Preset, decode_text, differences
from trtstudio.options.settings import Settings

_HINT = (
    "Paste what you have: Python, C++ or C# that sets provider options, the output of get_provider_options() or "
    "GetOptions(), ORT_TENSORRT_ variables, a Triton config or a trtexec line. None of it is run."
)


class ImportDialog(QDialog):
    def __init__(self, parent: QWidget, text: str, adopt: Callable[[Preset], object]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import options")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(860, 560)
        self._adopt = adopt
        self._imported: Imported | None = None
        self._reading = Latest(self)
        self.text = QPlainTextEdit(placeholderText=_HINT, tabChangesFocus=True)
        self.text.setFont(code_font())
        self.text.setAccessibleName("Text to import")
        self.report = ReportView("What was read")
        self.use_button = button("Use these settings", self._use, "primary")
        self.setLayout(
            column(
                self.text, self.report, row(None, button("Cancel", self.reject), self.use_button), margin=12, spacing=8
            )
        )
        self.text.textChanged.connect(self._read)
        self.text.setPlainText(text)
        self._read()

    def _read(self) -> None:
        text = self.text.toPlainText().encode(errors="replace")
        self.use_button.setEnabled(False)
        if text.strip():
            self._reading.request(lambda _: import_text(decode_text(text, "The text")), self._show, self._failed)
        else:
            self._reading.cancel()
            self.report.show_report(str)

    def _show(self, imported: Imported) -> None:
        self._imported = imported
        rows = [(name, value) for name, value, _ in differences(imported.preset.settings, Settings())]
        section = Section(f"Read as {imported.form}", rows or [("Everything is at its default.",)])
        self.report.show_report(
            lambda: "".join(paragraph(note, "warning") for note in imported.notes) + sections_html([section])
        )
        self.use_button.setEnabled(True)

    def _failed(self, error: StudioError) -> None:
        self.report.show_report(lambda: paragraph(error.cause, "error") + paragraph(error.remedy))

    def _use(self) -> None:
        self.accept()
        if self._imported:
            self._adopt(self._imported.preset)
