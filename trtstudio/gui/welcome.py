"""The empty window."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QWidget

from trtstudio.folders import resource
from trtstudio.gui.widgets import ElidedLabel, button, column, label, literal, panel, row

if TYPE_CHECKING:
    from trtstudio.gui.window import MainWindow


class Welcome(QWidget):
    def __init__(self, window: "MainWindow", recent: list[str]) -> None:
        super().__init__()
        icon = label()
        icon.setPixmap(QIcon(str(resource("icon.svg"))).pixmap(64, 64))
        lines = [
            icon,
            label("Drop an ONNX model here", "title"),
            label("Or drop a cache folder, to see which of its files can be trusted.", "note"),
        ]
        for line in lines:
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        actions = row(
            None,
            button("Open a model…", window.ask_for_models, "primary"),
            button("Open a cache folder…", window.ask_for_folder),
            button("Try the sample", window.open_sample),
            None,
        )
        recents = column(*([label("RECENT", "heading")] if recent else []), spacing=3)
        for path in map(Path, recent):
            name = self.fontMetrics().elidedText(path.name, Qt.TextElideMode.ElideMiddle, 260)
            link = button(literal(name), partial(window.open_paths, str(path)), "link")
            recents.addLayout(row(link, ElidedLabel(str(path.parent), "note"), None))
        recent_panel = panel(recents)
        recent_panel.setFixedWidth(520)
        zone = column(None, *lines, label(), actions, label(), row(None, recent_panel, None), None, spacing=10)
        self.setLayout(column(panel(zone, "dropzone"), margin=28))
