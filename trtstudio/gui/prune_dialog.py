"""Previews a pruning, and carries it out."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QPlainTextEdit, QWidget

from trtstudio.cache.prune import Criteria, Pruning, carry_out, choose
from trtstudio.cache.verdicts import VERDICTS, AuditedFile
from trtstudio.errors import InputError, StudioError
from trtstudio.gui.background import Latest
from trtstudio.gui.theme import code_font
from trtstudio.gui.widgets import button, column, label, panel, row
from trtstudio.options.values import parse_duration, parse_size
from trtstudio.text import counted, printable, size_text

_MOST_LISTED = 1000


class PruneDialog(QDialog):
    def __init__(self, parent: QWidget, root: Path, audited: list[AuditedFile], locations: list[str] | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Move to the trash")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(760, 440)
        self._root, self._audited, self._locations = root, audited, locations
        self._pruning = Pruning([])
        self._working = Latest(self)
        self.verdicts = {verdict: QCheckBox(verdict) for verdict in reversed(VERDICTS)}
        self.age, self.budget = (
            QLineEdit(placeholderText="any age; or 30d"),
            QLineEdit(placeholderText="no limit; or 10 GB"),
        )
        for verdict, box in self.verdicts.items():
            box.setChecked(verdict in ("damaged", "stale"))
            box.toggled.connect(self._preview)
        for line in (self.age, self.budget):
            line.textChanged.connect(self._preview)
        self.listing = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.listing.setFont(code_font())
        self.summary = label(wrap=True)
        self.go = button("Move to the trash", self._carry_out, "primary")
        limits = row(label("Older than"), self.age, label("Stop once the folder fits in"), self.budget)
        criteria = panel(column(row(*self.verdicts.values(), None), limits))
        bottom = row(self.summary, button("Close", self.reject), self.go)
        bottom.setStretch(0, 1)
        self.setLayout(column(criteria, self.listing, bottom, margin=12, spacing=10))
        criteria.setVisible(locations is None)
        self._preview()

    def _preview(self) -> None:
        self.go.setEnabled(False)
        self._working.cancel()
        try:
            criteria = self._criteria()
        except InputError as error:
            self._failed(error)
        else:
            self._working.request(lambda _: choose(self._root, self._audited, criteria), self._show, self._failed)

    def _criteria(self) -> Criteria:
        if self._locations is not None:
            return Criteria(locations=set(self._locations))
        if not (verdicts := [verdict for verdict, box in self.verdicts.items() if box.isChecked()]):
            raise InputError("No verdict is ticked.", "Tick those that may go.")
        age, budget = self.age.text().strip(), self.budget.text().strip()
        return Criteria(
            verdicts, parse_duration(age) if age else None, parse_size(budget, "The size") if budget else None
        )

    def _show(self, pruning: Pruning) -> None:
        self._pruning = pruning
        lines = [f"keep   {one.file.path.relative_to(self._root)}: {why}" for one, why in pruning.spared[:_MOST_LISTED]]
        lines += [
            f"trash  {one.verdict:<14}{one.file.path.relative_to(self._root)}" for one in pruning.files[:_MOST_LISTED]
        ]
        self.listing.setPlainText("\n".join(map(printable, lines)))
        amount = f"{counted(len(pruning.files), 'file')}, {size_text(pruning.size)}."
        self.summary.setText(amount if pruning.files else "Nothing to move.")
        self.go.setEnabled(bool(pruning.files))

    def _carry_out(self) -> None:
        self.go.setEnabled(False)
        before = self._pruning

        def done(after: Pruning) -> None:
            if len(after.spared) == len(before.spared):
                self.accept()
            else:
                self._show(Pruning([], after.spared))

        self._working.request(lambda _: carry_out(before), done, self._failed)

    def _failed(self, error: StudioError) -> None:
        self.summary.setText(str(error))
