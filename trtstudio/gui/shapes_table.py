"""The ranges of a model's dynamic dimensions, each with its origin."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from trtstudio.errors import InputError
from trtstudio.gui.document import Document
from trtstudio.gui.findings_view import FindingsView
from trtstudio.gui.widgets import button, column, label, row, tooltip
from trtstudio.options.dimensions import set_dimension_bound
from trtstudio.shapes.solution import Dimension
from trtstudio.text import listed

_MAX_VISIBLE_ROWS = 8
_BOUND_COLUMNS = (1, 2, 3)


class ShapesTable(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._dimensions: list[Dimension] = []
        self.table = QTableWidget(0, 5)
        self.table.setAccessibleName("Shape ranges")
        self.table.setHorizontalHeaderLabels(["Dimension", "Min", "Opt", "Max", "Origin"])
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 10)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setMinimumSectionSize(32)
        self.table.setEditTriggers(QTableWidget.EditTrigger.AllEditTriggers ^ QTableWidget.EditTrigger.CurrentChanged)
        self.table.setTabKeyNavigation(False)
        self.table.horizontalHeaderItem(0).setTextAlignment(Qt.AlignmentFlag.AlignLeft)  # type: ignore[union-attr]
        self.table.setWordWrap(False)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.itemChanged.connect(self._apply_edit)
        self.reasons, self._caption = label("", "note", wrap=True), label("", "note", wrap=True)
        self._reset = button("Reset", lambda: document.change(replace(document.settings, shapes={})), "link")
        self.problems = FindingsView(document)
        heading = row(label("SHAPES", "heading"), None, self._reset)
        self.setLayout(column(heading, self.table, self.problems, self.reasons, self._caption))
        document.shapes_changed.connect(self._refresh_table)
        document.findings_changed.connect(self._show_findings)

    def _refresh_table(self) -> None:
        document = self._document
        self._dimensions = dimensions = document.shapes.dimensions if document.shapes else []
        with QSignalBlocker(self.table):
            self.table.setRowCount(len(dimensions))
            for row_index, dimension in enumerate(dimensions):
                self._fill_row(row_index, dimension)
        height = self.table.verticalHeader().defaultSectionSize() * min(len(dimensions), _MAX_VISIBLE_ROWS)
        self.table.setFixedHeight(height + self.table.horizontalHeader().sizeHint().height() + 2)
        self.table.setVisible(bool(dimensions))
        self._reset.setVisible(bool(document.settings.shapes))
        reasons = [f"{item.name}: {item.reason}" for item in dimensions if item.reason and item.origin != "default"]
        self.reasons.setText("\n".join(reasons[:_MAX_VISIBLE_ROWS]))
        self.reasons.setVisible(bool(reasons))
        if not dimensions:
            self._caption.setText("Every input has a fixed shape." if document.shapes else "Solving…")
        elif document.settings.verbatim and not any(item.origin == "user" for item in dimensions):
            self._caption.setText("Verbatim mode passes no ranges until you edit one.")
        else:
            self._caption.setText(
                "The engine is tuned for Opt, and takes nothing outside Min to Max. Drop samples to widen the defaults."
            )
        document.set_unreadable("shapes", None)

    def _fill_row(self, row_index: int, dimension: Dimension) -> None:
        bounds = map(str, dimension.bounds) if dimension.bounds else ("", "", "")
        inputs = listed(dict.fromkeys(name for name, _ in dimension.references))
        font = QFont()
        font.setItalic(dimension.origin != "user")
        for column_index, text in enumerate((dimension.name, *bounds, dimension.origin)):
            if not (item := self.table.item(row_index, column_index)):
                self.table.setItem(row_index, column_index, item := QTableWidgetItem())
            item.setText(text)
            item.setToolTip(tooltip(f"{dimension.name}, in {inputs}\n{dimension.reason}".strip()))
            if column_index in _BOUND_COLUMNS:
                item.setFont(font)
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
            else:
                item.setFlags(Qt.ItemFlag.ItemIsEnabled)

    def _apply_edit(self, item: QTableWidgetItem) -> None:
        document, dimension = self._document, self._dimensions[item.row()]
        if document.shapes is None:
            return
        try:
            settings = set_dimension_bound(
                document.settings, document.shapes, dimension, item.column() - 1, item.text()
            )
        except InputError as error:
            document.set_unreadable("shapes", str(error))
        else:
            document.set_unreadable("shapes", None)
            document.change(settings)

    def _show_findings(self) -> None:
        self.problems.show_findings([finding for finding in self._document.findings if finding.option == "shapes"])
