import shutil
from pathlib import Path

from PySide6.QtWidgets import QApplication

from tests.models import SAMPLES
from trtstudio.gui.window import MainWindow


def test_window_restores_the_settings_of_format_1(qtbot, home):
    (home / "config").mkdir()
    shutil.copy(SAMPLES / "format-1/window.ini", home / "config")
    qtbot.addWidget(window := MainWindow())
    assert window.height() == 560 and QApplication.palette().window().color().lightness() < 100
    assert window.memory.recent("recent") == ["/srv/shop/linear.onnx"]
    assert window.workbench.document.folder == Path("/srv/shop/builds")
