"""Message boxes. The empty window does without this module, and starts sooner."""

import platform
import sys
import traceback
from collections.abc import Callable
from types import TracebackType

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox, QWidget

from trtstudio.errors import StudioError
from trtstudio.version import __version__


def message_box(parent: QWidget | None, text: str, icon: QMessageBox.Icon = QMessageBox.Icon.Warning) -> QMessageBox:
    box = QMessageBox(icon, "TRT Studio", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def show_error(parent: QWidget | None, error: StudioError) -> None:
    message_box(parent, f"{error.cause}\n\n{error.remedy}".strip()).open()


def confirm(parent: QWidget, text: str, yes: str, then: Callable[[], object]) -> None:
    box = message_box(parent, text, QMessageBox.Icon.Question)
    box.addButton(yes, QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda: then())
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.open()


def show_about(parent: QWidget) -> None:
    text = f"TRT Studio {__version__}\n\nCompiles ONNX models with TensorRT, and explains the caches."
    message_box(parent, text, QMessageBox.Icon.Information).open()


def report_exception(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    parent = QApplication.activeWindow() or next(iter(QApplication.topLevelWidgets()), None)
    if isinstance(error, StudioError):
        show_error(parent, error)
        return
    report = f"TRT Studio {__version__}, Python {platform.python_version()}, {platform.platform()}\n"
    report += "".join(traceback.format_exception(kind, error, trace))
    if sys.stderr:
        sys.stderr.write(report)
    # An error in painting comes again with every repaint.
    if isinstance(QApplication.activeModalWidget(), QMessageBox):
        return
    text = f"TRT Studio met an error that it did not expect: {error}\n\nYour builds and presets are safe."
    box = message_box(parent, text, QMessageBox.Icon.Critical)
    box.setDetailedText(report)
    box.addButton(QMessageBox.StandardButton.Close)
    copy = box.addButton("Copy report", QMessageBox.ButtonRole.ActionRole)
    copy.clicked.connect(lambda: QApplication.clipboard().setText(report))
    box.open()
