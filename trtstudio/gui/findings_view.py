"""Findings, each with its fix."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from trtstudio.gui.document import Document
from trtstudio.gui.widgets import button, clear, column, label, literal
from trtstudio.options.findings import Finding, Fix

_SIGNS = {"error": "✕", "warning": "!", "note": "ℹ"}


class FindingsView(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.findings: list[Finding] = []
        self._document = document
        self._lines = column(spacing=2)
        self.setLayout(self._lines)
        self.hide()

    def show_findings(self, findings: list[Finding]) -> None:
        is_same, self.findings = findings == self.findings, findings
        if is_same:
            return
        clear(self._lines)
        for index, finding in enumerate(findings):
            self._lines.addWidget(label(f"{_SIGNS[finding.severity]}  {finding.message}", finding.severity, wrap=True))
            if finding.fix:
                link = button(literal(finding.fix.label), partial(self._fix, index), "link")
                self._lines.addWidget(link, alignment=Qt.AlignmentFlag.AlignLeft)
        self.setVisible(bool(findings))

    def _fix(self, index: int) -> None:
        # Looked up now: an equal finding that arrived later may carry a newer fix.
        if isinstance(fix := self.findings[index].fix, Fix):
            self._document.change(fix.apply(self._document.settings))
