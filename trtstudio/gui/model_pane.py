"""The model pane."""

from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QFrame, QRadioButton, QScrollArea

from trtstudio.gui.document import Document
from trtstudio.gui.findings_view import FindingsView
from trtstudio.gui.placement_view import PlacementView
from trtstudio.gui.shapes_table import ShapesTable
from trtstudio.gui.widgets import ElidedLabel, button, clear, column, label, panel, row, tooltip
from trtstudio.model.reader import Model
from trtstudio.text import counted, listed, size_text

_MOST_TENSORS = 12
_MOST_OPERATORS = 60


class ModelPane(QFrame):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.setObjectName("card")
        self._document = document
        self.picker = QComboBox()
        self.picker.setAccessibleName("Open models")
        self.picker.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.picker.activated.connect(lambda index: document.select(document.opened[index]))
        self._close = button("Close", document.close_current, "link")
        self.as_file, self.as_blob = QRadioButton("a file"), QRadioButton("a blob")
        self.as_blob.setToolTip("Your application passes the model as bytes, so the provider sees no file name.")
        for choice in (self.as_file, self.as_blob):
            choice.clicked.connect(self._choose_route)
        self.message = label("", "note", wrap=True)
        self.error = label("", "error", wrap=True)
        self._facts = label("", "note", wrap=True)
        self._tensors = column(spacing=12)
        self._operators = label("", "note", wrap=True)
        self.problems = FindingsView(document)
        self.shapes = ShapesTable(document)
        self.placement = PlacementView(document)
        self._body = panel(
            column(
                column(row(label("Loaded as"), self.as_file, self.as_blob, None), self._facts, self.problems),
                self.shapes,
                self._tensors,
                self.placement,
                column(label("OPERATORS", "heading"), self._operators),
                spacing=14,
            )
        )
        scroll = QScrollArea(widgetResizable=True)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll.setWidget(panel(column(self.message, self.error, self._body, None), "page"))
        self.setLayout(column(row(label("MODEL", "heading"), None, self._close), self.picker, scroll, margin=8))
        document.models_changed.connect(self._refresh)
        document.findings_changed.connect(self._show_findings)
        self._refresh()

    def _refresh(self) -> None:
        current, model = self._document.current, self._document.model
        self.picker.clear()
        names = [opened.source.name for opened in self._document.opened]
        for index, opened in enumerate(self._document.opened):
            source = opened.source
            has_namesake = source.path and names.count(source.name) > 1
            self.picker.addItem(
                f"{source.path.parent.name}/{source.name}" if source.path and has_namesake else source.name
            )
            self.picker.setItemData(index, tooltip(str(source.path or "")), Qt.ItemDataRole.ToolTipRole)
            if opened is current:
                self.picker.setCurrentIndex(index)
        for widget in (self.picker, self._close):
            widget.setVisible(current is not None)
        error = current.error if current else None
        self.error.setText(f"{error.cause}\n\n{error.remedy}" if error else "")
        self.error.setVisible(error is not None)
        self.message.setText("Reading…" if current else "Drop a model here, to compile it or to trace a cache to it.")
        self.message.setVisible(not model and not error)
        self._body.setVisible(model is not None)
        if model:
            self._describe(model)

    def _describe(self, model: Model) -> None:
        (self.as_blob if model.source.is_blob else self.as_file).setChecked(True)
        self.as_file.setEnabled(model.source.path is not None)
        opsets = ", ".join(f"{domain} {version}".removeprefix("ai.onnx ") for domain, version in model.opsets.items())
        external = f" in {listed(model.external_files, 2)}" if model.external_files else ""
        weights = f"{size_text(model.weight_bytes)} of weights{external}"
        self._facts.setText(f"{counted(model.node_count, 'node')}, opset {opsets}, {weights}")
        clear(self._tensors)
        for title, infos in (("INPUTS", model.inputs), ("OUTPUTS", model.outputs)):
            lines = column(label(title, "heading"), spacing=4)
            for info in infos[:_MOST_TENSORS]:
                top = row(ElidedLabel(info.name), None, label(info.dtype, "note"))
                lines.addLayout(column(top, ElidedLabel(info.shape_text, "note"), spacing=0))
            if len(infos) > _MOST_TENSORS:
                lines.addWidget(label(f"and {len(infos) - _MOST_TENSORS:,} more", "note"))
            self._tensors.addWidget(panel(lines))
        counts = (f"{name}\N{NO-BREAK SPACE}{count:,}" for name, count in model.operators.items())
        self._operators.setText(listed(counts, _MOST_OPERATORS))

    def _choose_route(self) -> None:
        if current := self._document.current:
            current.source = replace(current.source, is_blob=self.as_blob.isChecked())
            self._document.reread()

    def _show_findings(self) -> None:
        self.problems.show_findings([finding for finding in self._document.findings if finding.option == "model"])
