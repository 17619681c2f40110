"""Queues every open model for several GPU generations, here or on a cluster."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from trtstudio.build.job import Job
from trtstudio.build.matrix import assign_target, choose_target, for_generations
from trtstudio.errors import InputError
from trtstudio.gui.builds_pane import BuildsPane
from trtstudio.gui.memory import Memory
from trtstudio.gui.widgets import button, column, label, row
from trtstudio.options.versions import parse_sm
from trtstudio.text import counted, listed


class MatrixDialog(QDialog):
    def __init__(self, parent: QWidget, jobs: list[Job], builds: BuildsPane, memory: Memory) -> None:
        super().__init__(parent)
        self.setWindowTitle("Compile for several GPUs")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(520)
        self._jobs, self._builds, self._memory = jobs, builds, memory
        self._pairs: list[Job] = []
        self.generations = QLineEdit(memory.text("generations"), placeholderText="86, 89, 120")
        self.address = QLineEdit(memory.text("cluster"), placeholderText="this machine; or tcp://host:8786")
        self.status = label("", "note", wrap=True)
        self.go = button("Compile", self._compile, "primary")
        self.go.setDefault(True)
        fields = column(label(listed(job.source.name for job in jobs), "strong", wrap=True), spacing=8)
        for title, line in (("GPU generations", self.generations), ("Dask cluster", self.address)):
            line.setAccessibleName(title)
            line.setFixedWidth(340)
            fields.addLayout(row(label(title), None, line))
        hint = (
            "86 is RTX 30, 89 RTX 40 and 120 RTX 50. 75 (RTX 20), 80 (A100) and 90 (H100) need the tensorrt target "
            "and that GPU. A cluster gets a copy of each model."
        )
        bottom = row(None, button("Cancel", self.reject), self.go)
        self.setLayout(column(fields, label(hint, "note", wrap=True), self.status, None, bottom, margin=12, spacing=8))
        self.generations.textChanged.connect(self._count)
        self.address.textChanged.connect(self._count)
        self._count()

    def _count(self) -> None:
        try:
            generations = list(map(parse_sm, self.generations.text().replace(",", " ").split()))
            self._pairs = for_generations(self._jobs, generations) if generations else []
            target_text = ""
            if self.address.text().strip() and not self._jobs[0].settings.required_target:
                target_text = ", all for the one target that suits the workers"
            elif self._pairs:
                target = choose_target(self._pairs)
                self._pairs = [assign_target(job, target) for job in self._pairs]
                target_text = f" for the {target} target"
            count_text = counted(len(self._pairs), "build")
            self.status.setText(f"{count_text}{target_text}. Those already in the folder are reused.")
        except InputError as error:
            self._pairs = []
            self.status.setText(str(error))
        self.go.setEnabled(bool(self._pairs))

    def _compile(self) -> None:
        address = self.address.text().strip()
        self._memory.keep("generations", self.generations.text())
        self._memory.keep("cluster", address)
        self._builds.submit(self._pairs, address)
        self.accept()
