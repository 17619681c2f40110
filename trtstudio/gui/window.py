"""The main window. It starts with almost nothing loaded; the workbench comes with the first file."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog, QMainWindow, QMenu

from trtstudio.gui.memory import Memory
from trtstudio.gui.theme import THEMES, apply_theme
from trtstudio.gui.welcome import Welcome
from trtstudio.gui.widgets import add_action, literal, live_menu

if TYPE_CHECKING:
    from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent

    from trtstudio.gui.workbench import Workbench
    from trtstudio.model.source import Source


class MainWindow(QMainWindow):
    def __init__(self, python: str | None = None, out: str | None = None) -> None:
        super().__init__()
        self.memory = Memory()
        self._python, self._out = python, out
        self._may_close = False
        self._apply_theme()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)
        self.setWindowTitle("TRT Studio")
        self.setAcceptDrops(True)
        self.setCentralWidget(Welcome(self, self.memory.recent("recent")))
        self._add_menus()
        if not self.restoreGeometry(self.memory.blob("geometry")):
            self.resize((self.screen().availableSize() - QSize(16, 48)).boundedTo(QSize(1440, 900)))

    @cached_property
    def workbench(self) -> "Workbench":
        from trtstudio.gui.workbench import Workbench

        workbench = Workbench(self, self.memory, self._python, self._out)
        workbench.add_menus(self.menuBar(), self._view_menu.menuAction())
        self.setCentralWidget(workbench)
        return workbench

    def open(self, sources: list["Source"], *, then_compile: bool = False) -> None:
        if sources:
            self.workbench.open(sources, then_compile=then_compile)

    def open_paths(self, *paths: str, as_blob: bool = False) -> None:
        from trtstudio.model.source import Source

        self.open([Source.of(path, as_blob=as_blob) for path in paths])

    def open_sample(self) -> None:
        self.workbench.open_sample()

    def ask_for_models(self, as_blob: bool = False) -> None:
        title = "Open as a blob" if as_blob else "Open"
        paths, _ = QFileDialog.getOpenFileNames(self, title, "", "All files (*);;ONNX models (*.onnx)")
        self.open_paths(*paths, as_blob=as_blob)

    def ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a cache folder"):
            self.open_paths(folder)

    def dragEnterEvent(self, event: "QDragEnterEvent") -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: "QDropEvent") -> None:
        paths = [url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()]
        event.acceptProposedAction()
        # Opening can replace the widget under the drop, so it waits until the event is over.
        QTimer.singleShot(0, self, lambda: self.open_paths(*paths))

    def closeEvent(self, event: "QCloseEvent") -> None:
        workbench = self.workbench if "workbench" in vars(self) else None
        if workbench and workbench.builds.queue.unfinished and not self._may_close:
            from trtstudio.gui.messages import confirm

            event.ignore()
            confirm(self, "A build is still running. Quitting stops it.", "Stop it and quit", self.force_close)
            return
        self.memory.keep("geometry", self.saveGeometry())
        if workbench:
            workbench.shut_down()

    def force_close(self) -> None:
        self._may_close = True
        QTimer.singleShot(0, self, self.close)

    def _add_menus(self) -> None:
        file = self.menuBar().addMenu("&File")
        add_action(file, "&Open…", "Ctrl+O", self.ask_for_models)
        add_action(file, "Open as a &blob…", "Ctrl+Shift+O", partial(self.ask_for_models, True))
        add_action(file, "Open a cache &folder…", "Ctrl+K", self.ask_for_folder)
        live_menu(file.addMenu("Open &recent"), self._fill_recent)
        add_action(file, "Open the &sample", "", self.open_sample)
        file.addSeparator()
        add_action(file, "&Quit", "Ctrl+Q", self.close)
        self._view_menu = live_menu(self.menuBar().addMenu("&View"), self._fill_view)
        add_action(self.menuBar().addMenu("&Help"), "&About", "", self._show_about)

    def _show_about(self) -> None:
        from trtstudio.gui.messages import show_about

        show_about(self)

    def _fill_recent(self, menu: QMenu) -> None:
        for path in self.memory.recent("recent"):
            menu.addAction(literal(path), partial(self.open_paths, path))
        if menu.isEmpty():
            menu.addAction("Nothing yet").setEnabled(False)

    def _fill_view(self, menu: QMenu) -> None:
        for name in THEMES:
            action = menu.addAction(f"&{name} theme", partial(self.choose_theme, name))
            action.setCheckable(True)
            action.setChecked(name == (self.memory.text("theme") or THEMES[0]))

    def choose_theme(self, name: str) -> None:
        self.memory.keep("theme", name)
        self._apply_theme()

    def _apply_theme(self) -> None:
        apply_theme(self.memory.text("theme"))
