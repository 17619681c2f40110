"""Shows the settings, or a build's loader, as code. It follows the form while it is open."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QComboBox, QDialog, QFileDialog, QPlainTextEdit, QWidget

from trtstudio.errors import StudioError
from trtstudio.export.archive import pack
from trtstudio.export.formats import DEFAULT_SHELL, FORMATS, export, save_export
from trtstudio.export.subject import Build, build_settings
from trtstudio.gui.background import Latest
from trtstudio.gui.document import Document
from trtstudio.gui.highlight import show_code
from trtstudio.gui.messages import show_error
from trtstudio.gui.theme import code_font
from trtstudio.gui.widgets import ElidedLabel, button, column, row
from trtstudio.options.settings import Settings


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, document: Document, build_folder: Path | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(900, 600)
        self._document = document
        self._build: Build | None = None
        self._opening, self._packing = Latest(self), Latest(self)
        self.code = ""
        subjects: dict[str, object] = {f"The build {build_folder.name}": build_folder} if build_folder else {}
        self.subject = self._chooser("What to export", subjects | {"The options in the form": None})
        self.format = self._chooser("Format", {form.title: name for name, form in FORMATS.items()})
        self.route = self._chooser("Loaded from", {"as it was built": None, "from a file": False, "from bytes": True})
        self.shell = self._chooser("Shell", {"sh": "sh", "PowerShell": "powershell"})
        self.shell.setCurrentIndex(self.shell.findData(DEFAULT_SHELL))
        self.preview = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.preview.setFont(code_font())
        self.preview.setAccessibleName("Exported code")
        self.status = ElidedLabel(tone="note")
        self.copy_button = button("Copy", self._copy, "primary")
        self._save_button, self._zip_button = button("Save…", self._save), button("Pack as a zip…", self._ask_for_zip)
        bottom = row(
            self.status, None, self._zip_button, self._save_button, self.copy_button, button("Close", self.accept)
        )
        self.setLayout(
            column(
                row(self.subject, self.format, self.route, self.shell, None), self.preview, bottom, margin=12, spacing=8
            )
        )
        for box in (self.subject, self.route):
            box.currentIndexChanged.connect(self._open_subject)
        for signal in (
            self.format.currentIndexChanged,
            self.shell.currentIndexChanged,
            document.settings_changed,
            document.shapes_changed,
        ):
            signal.connect(self._render)
        self._open_subject()

    def pack(self, archive: Path) -> None:
        if build := self._build:
            arguments = self._settings(), self.format.currentData(), build, archive, self.shell.currentData()
            self.status.setText("Packing…")
            self._packing.request(
                lambda _: pack(*arguments), lambda _: self.status.setText(f"Packed {archive}"), self._show_pack_error
            )

    def _show_pack_error(self, error: StudioError) -> None:
        self.status.setText("")
        show_error(self, error)

    def _chooser(self, name: str, choices: dict[str, object]) -> QComboBox:
        box = QComboBox()
        box.setAccessibleName(name)
        for text, value in choices.items():
            box.addItem(text, value)
        return box

    def _open_subject(self) -> None:
        def done(build: Build | None) -> None:
            self._build = build
            self._render()

        folder, from_bytes = self.subject.currentData(), self.route.currentData()
        self._opening.cancel()
        done(None)
        if folder:
            self._opening.request(lambda _: Build.open(folder, from_bytes), done, self._failed)

    def _settings(self) -> Settings:
        document = self._document
        if self._build:
            # What acts at run time is not part of a build, so the form's choices go into its loader.
            return build_settings(self._build, document.settings)
        settings = document.settings if document.target == "tensorrt" else replace(document.settings, target="rtx")
        # A build would use the ranges that the table shows, proposed or not.
        is_ranged = document.model and not settings.verbatim and not any(o.type == "shapes" for o, _ in settings.chosen)
        return settings.with_shapes(document.shapes.ranges) if document.shapes and is_ranged else settings

    def _render(self) -> None:
        to, shell, wants_build = self.format.currentData(), self.shell.currentData(), bool(self.subject.currentData())
        self.route.setVisible(wants_build)
        self._zip_button.setVisible(wants_build)
        self.shell.setVisible(not FORMATS[to].file_name)
        self.status.setText("")
        try:
            name = self._document.model.name if self._document.model else ""
            is_opening = wants_build and not self._build
            self.code = "" if is_opening else export(self._settings(), to, self._build, shell, name)
        except StudioError as error:
            self.code = ""
            self._failed(error)
        else:
            show_code(self.preview, self.code, FORMATS[to].name_for(shell))
        for action in (self.copy_button, self._save_button, self._zip_button):
            action.setEnabled(bool(self.code))

    def _failed(self, error: StudioError) -> None:
        self.status.setText(str(error))
        if not self.code:
            self.preview.setPlainText(f"{error.cause}\n{error.remedy}".replace(". ", ".\n"))

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.code)
        self.status.setText("Copied.")

    def _save(self) -> None:
        name = FORMATS[self.format.currentData()].name_for(self.shell.currentData())
        if path := QFileDialog.getSaveFileName(self, "Save", name)[0]:
            try:
                save_export(self.code, Path(path))
            except StudioError as error:
                show_error(self, error)
            else:
                self.status.setText(f"Saved {path}")

    def _ask_for_zip(self) -> None:
        if self._build and (
            path := QFileDialog.getSaveFileName(self, "Pack", f"{self._build.folder.name}.zip", "*.zip")[0]
        ):
            self.pack(Path(path))
