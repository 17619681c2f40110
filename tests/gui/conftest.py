import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent

from trtstudio.gui.window import MainWindow


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)


@pytest.fixture
def window(qtbot, tmp_path):
    window = MainWindow(out=str(tmp_path / "out"))
    qtbot.addWidget(window, before_close_func=lambda _: setattr(window, "_may_close", True))
    window.show()
    return window


@pytest.fixture
def drop(window):
    def run(*paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        modifiers = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        window.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, *modifiers))

    return run


@pytest.fixture
def bench(window, drop, wait):
    """The workbench, once the given files are dropped and the model's plan is known."""

    def run(*paths):
        drop(*paths)
        wait(lambda: window.centralWidget() is vars(window).get("workbench") and window.workbench.document.plan)
        return window.workbench

    return run
