"""The queue of builds, with the outcome and log of the selected one."""

from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QFrame, QHeaderView, QSplitter, QTabWidget, QTreeWidget, QTreeWidgetItem

from trtstudio.build.job import Job
from trtstudio.build.queue import BuildQueue, Entry
from trtstudio.cluster.connect import Cluster
from trtstudio.errors import StudioError
from trtstudio.files import bytes_digest
from trtstudio.gui.background import Relay
from trtstudio.gui.file_tree import BadgeDelegate
from trtstudio.gui.log_view import LogView
from trtstudio.gui.memory import Memory
from trtstudio.gui.report import ReportView, paragraph
from trtstudio.gui.widgets import button, column, label, panel, row
from trtstudio.text import clock_text

_STATUSES = {"proven": "Proven", "ran": "Built and run, not compared", "not-run": "Built, not run"}


class BuildsPane(QFrame):
    finished = Signal(object)

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.setObjectName("card")
        self._memory = memory
        self._items: dict[Entry, QTreeWidgetItem] = {}
        self._announced: set[Entry] = set()
        self._clusters: list[Cluster] = []
        self.queue = BuildQueue(Relay(self, self._changed).send)
        self.list = QTreeWidget(columnCount=4)
        self.list.setRootIsDecorated(False)
        self.list.setHeaderHidden(True)
        self.list.setAccessibleName("Builds")
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setItemDelegateForColumn(1, BadgeDelegate(self.list))
        self.list.header().setStretchLastSection(False)
        for at, mode in enumerate(("Stretch", "Fixed", "Stretch", "ResizeToContents")):
            self.list.header().setSectionResizeMode(at, QHeaderView.ResizeMode[mode])
        self.list.setColumnWidth(1, self.fontMetrics().horizontalAdvance("cancelled") + 24)
        self.list.currentItemChanged.connect(self._show_selected)
        self.cancel_button = button("Cancel", self.cancel)
        self.outcome, self.log = ReportView("Outcome"), LogView()
        self.tabs = QTabWidget()
        self.tabs.addTab(self.outcome, "Outcome")
        self.tabs.addTab(self.log, "Log")
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(
            panel(column(row(label("BUILDS", "heading"), None, self.cancel_button), self.list, spacing=2))
        )
        splitter.addWidget(self.tabs)
        splitter.setSizes([4500, 5500])
        splitter.setHandleWidth(12)
        self.setLayout(column(splitter, margin=8))
        clock = QTimer(self, interval=500)
        clock.timeout.connect(self._tick)
        clock.start()
        self._show_selected()

    @property
    def selected(self) -> Entry | None:
        return next((entry for entry, item in self._items.items() if item is self.list.currentItem()), None)

    def submit(self, jobs: list[Job], cluster_address: str = "") -> None:
        is_idle, remote = not self.queue.unfinished, None
        if cluster_address:
            self._clusters.append(Cluster(cluster_address, jobs))
            remote = self._clusters[-1].run
        entries = [self.queue.submit(job, remote) for job in jobs]
        if entries and (is_idle or self.selected is None):
            self.list.setCurrentItem(self._items[entries[0]])

    def shut_down(self) -> None:
        self.queue.close()
        self._leave_clusters()

    def _leave_clusters(self) -> None:
        while self._clusters:
            self._clusters.pop().close()

    def cancel(self) -> None:
        """The selected build, or else the one that is running."""
        unfinished = self.queue.unfinished
        if unfinished:
            self.queue.cancel(self.selected if self.selected in unfinished and self.selected else unfinished[0])

    def _tick(self) -> None:
        for entry in self.queue.unfinished:
            if entry.started:
                self._changed(entry)

    def _changed(self, entry: Entry) -> None:
        if entry not in self._items:
            self._items[entry] = QTreeWidgetItem(self.list, [entry.job.title])
        result, is_over = entry.result, entry.finished.is_set()
        key = f"seconds/{bytes_digest(ascii(entry.job.source.path or entry.job.source.name).encode())[:16]}"
        last = f" (last time {self._memory.text(key)})" if self._memory.text(key) and not is_over else ""
        phase = (
            ("Reused. " * result.reused + _STATUSES[result.proof.status]) if result else "" if is_over else entry.phase
        )
        for at, text in enumerate((entry.state, phase, clock_text(entry.elapsed) + last), 1):
            self._items[entry].setText(at, text)
        if is_over and entry not in self._announced:
            self._announced.add(entry)
            if result and not result.reused:
                self._memory.keep(key, clock_text(entry.elapsed))
            if entry.error:
                self.list.setCurrentItem(self._items[entry])
                self.tabs.setCurrentWidget(self.outcome)
            if not self.queue.unfinished:
                self._leave_clusters()
            self.finished.emit(entry)
            if entry.error and not isinstance(entry.error, StudioError):
                raise entry.error
        self._show_selected()

    def _show_selected(self) -> None:
        self.cancel_button.setEnabled(bool(self.queue.unfinished))
        if entry := self.selected:
            self.log.follow(entry.log)
        self.outcome.show_report(partial(_outcome, entry))


def _outcome(entry: Entry | None) -> str:
    if entry is None:
        return paragraph("Press Compile. The defaults give a build that is proven wherever it can be run.", "note")
    if isinstance(entry.error, StudioError):
        return paragraph(entry.error.cause, "error") + paragraph(entry.error.remedy)
    if not (result := entry.result):
        return paragraph(str(entry.error or entry.phase), "note")
    status, _, detail = str(result.proof).partition(": ")
    parts = [paragraph(detail, "done" if result.proven else "warning", status.capitalize())]
    parts += [paragraph(str(result.entry), "", "Open")] if result.entry else []
    return "".join(parts + [paragraph(note, "note") for note in result.notes])
