"""Starts the window."""

import gc
import importlib
import signal
import sys
import threading
from types import TracebackType
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from trtstudio.folders import resource
from trtstudio.gui.window import MainWindow

if TYPE_CHECKING:
    from trtstudio.model.source import Source


def make_app() -> QApplication:
    # setStyle would make PySide6 set up QStyle's many enumerations, at every launch.
    app = QApplication([sys.argv[0], "-style", "Fusion"])
    app.setApplicationName("TRT Studio")
    app.setDesktopFileName("trtstudio")
    app.setWindowIcon(QIcon(str(resource("icon.svg"))))
    # Each call from Qt into Python waits this long for a busy background thread; the default of 5 ms adds up.
    sys.setswitchinterval(0.00005)
    # A full collection stops every thread, for 0.1 s in a large folder, so it waits until the user is away.
    gc.set_threshold(*gc.get_threshold()[:2], 10_000)
    app.applicationStateChanged.connect(lambda state: state == Qt.ApplicationState.ApplicationActive or gc.collect())
    QTimer.singleShot(200, lambda: threading.Thread(target=_warm_up).start())
    return app


def _warm_up() -> None:
    """Loads what the first file will need while the user is still choosing it."""
    from trtstudio.options.table import all_options

    for name in ("trtstudio.explain.plan", "trtstudio.explain.folder", "flatbuffers.flexbuffers"):
        importlib.import_module(name)
    all_options()


def run_app(sources: list["Source"], python: str | None, out: str | None, compile_at_once: bool) -> int:
    app = make_app()
    sys.excepthook = _report
    # Python's own handlers never run inside Qt's loop. Workers die with us, and the next build cleans up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    window = MainWindow(python, out)
    window.show()
    window.open(sources, then_compile=compile_at_once)
    return app.exec()


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    from trtstudio.gui.messages import report_exception

    report_exception(kind, error, trace)
