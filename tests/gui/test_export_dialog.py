"""Saving and exporting in the window."""

from pathlib import Path

import pytest
from PySide6.QtWidgets import QFileDialog, QMessageBox, QPushButton

from tests import models
from trtstudio.gui.export_dialog import ExportDialog


def click_button(dialog, text):
    next(button for button in dialog.findChildren(QPushButton) if button.text() == text).click()


@pytest.mark.parametrize("action", ["Save preset", "Save…", "Pack as a zip…"])
def test_save_keeps_foreign_file_and_replaces_own_file(window, bench, wait, monkeypatch, action):
    workbench = bench(models.linear("model.onnx"))
    workbench.compile()
    wait(lambda: any(file.verdict == "current" for file in workbench.files.audited.values()))
    workbench.export()
    dialog = workbench.findChild(ExportDialog)
    wait(lambda: "model_ctx.onnx" in dialog.code)
    path = Path("destination.zip").absolute()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))

    def save_file():
        workbench.presets.save(path) if action == "Save preset" else click_button(dialog, action)

    save_file()
    wait(path.exists)
    first_inode = path.stat().st_ino
    save_file()
    wait(lambda: path.stat().st_ino != first_inode)

    path.write_text("the user's own")
    save_file()
    wait(lambda: window.findChild(QMessageBox) or path.read_bytes() != b"the user's own")
    assert path.read_bytes() == b"the user's own" and "not replaced" in window.findChild(QMessageBox).text()
