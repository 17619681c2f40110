"""Saves, loads, renames and compares presets."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QInputDialog, QMenu, QPushButton

from trtstudio.errors import InputError
from trtstudio.explain.description import Section
from trtstudio.gui.document import Document
from trtstudio.gui.messages import confirm, show_error
from trtstudio.gui.report import ReportView, paragraph, sections_html
from trtstudio.gui.widgets import button, column, literal, live_menu, row, tooltip
from trtstudio.options import presets
from trtstudio.options.presets import Preset
from trtstudio.options.settings import Settings

_FILTER = "Presets (*.toml);;All files (*)"


class PresetMenu(QPushButton):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._name, self._preset = "", Preset()
        self.setMenu(live_menu(QMenu(self), self._fill))
        document.settings_changed.connect(self._refresh)
        self._refresh()

    def load(self, path: Path) -> None:
        try:
            self.adopt(presets.load_preset(path, allow_libraries=True), path.stem)
        except InputError as error:
            show_error(self, error)

    def adopt(self, preset: Preset, name: str) -> None:
        def apply() -> None:
            self._name, self._preset = name, preset
            # A preset that says nothing about shapes leaves the model's as they are.
            self._document.change(
                replace(preset.settings, shapes=preset.settings.shapes or self._document.settings.shapes)
            )
            self._refresh()

        if libraries := presets.libraries(preset.settings):
            text = f"{name} names libraries. They are code, and would run with your rights at the next build:\n\n"
            confirm(self, text + "\n".join(libraries), "I trust them", apply)
        else:
            apply()

    def save(self, path: Path) -> None:
        preset = Preset(self._document.settings, self._preset.why if path.stem == self._name else "")
        try:
            presets.save_preset(preset, path)
        except InputError as error:
            show_error(self, error)
            return
        self._name, self._preset = path.stem, preset
        self._refresh()

    def ask_to_save(self) -> None:
        name, is_accepted = QInputDialog.getText(self, "Save preset", "Name:", text=self._name)
        if is_accepted:
            path = presets.preset_path(name.strip())
            if path.exists() and name != self._name:
                confirm(self, f"There is already a preset {name!r}.", "Replace it", partial(self.save, path))
            else:
                self.save(path)

    def ask_to_import(self, text: str = "") -> None:
        from trtstudio.gui.import_dialog import ImportDialog

        ImportDialog(self, text, lambda preset: self.adopt(preset, "imported")).open()

    def compare(self, path: Path) -> None:
        rows = presets.differences(self._document.settings, presets.load_preset(path, allow_libraries=True).settings)
        dialog, view = QDialog(self), ReportView("Differences")
        dialog.setWindowTitle("Compare")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.resize(560, 320)
        section = Section("Differences", rows, ("Setting", "Now", path.stem))
        view.show_report(lambda: sections_html([section]) if rows else paragraph("They are the same."))
        dialog.setLayout(column(view, row(None, button("Close", dialog.accept)), margin=12))
        dialog.open()

    def _refresh(self) -> None:
        now, saved = self._document.settings, self._preset.settings
        is_changed = (now if saved.shapes else replace(now, shapes={})) != saved
        name = self.fontMetrics().elidedText(self._name or "defaults", Qt.TextElideMode.ElideMiddle, 160)
        self.setText(f"Preset: {literal(name)}{', changed' * is_changed}  ")
        self.setToolTip(tooltip(self._preset.why))

    def _fill(self, menu: QMenu) -> None:
        known = presets.known_presets()
        menu.addAction("Defaults", lambda: self.adopt(Preset(Settings()), ""))
        for name, path in known.items():
            menu.addAction(literal(name), partial(self.load, path)).setToolTip(tooltip(presets.reason_for(path)))
        menu.addSeparator()
        menu.addAction("Save as…", self.ask_to_save)
        menu.addAction("Save to a file…", self._save_to_file)
        menu.addAction("Load a file…", self._load_file)
        menu.addAction("Import from code…", self.ask_to_import)
        own = [name for name, path in known.items() if path == presets.preset_path(name)]
        for title, names, action in (
            ("Compare with", list(known), lambda name: self.compare(known[name])),
            ("Rename", own, self._rename),
            ("Move to the trash", own, presets.delete_preset),
        ):
            inner = menu.addMenu(title)
            inner.setEnabled(bool(names))
            for name in names:
                inner.addAction(literal(name), partial(action, name))

    def _save_to_file(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save preset", f"{self._name or 'preset'}.toml", _FILTER)[0]:
            self.save(Path(path))

    def _load_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load preset", "", _FILTER)[0]:
            self.load(Path(path))

    def _rename(self, old: str) -> None:
        new, is_accepted = QInputDialog.getText(self, "Rename preset", "New name:", text=old)
        if is_accepted and new.strip() != old:
            presets.rename_preset(old, new.strip())
            self._name = new.strip() if self._name == old else self._name
            self._refresh()
