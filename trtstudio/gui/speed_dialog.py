"""Check, compare and tune, for the model and settings in the window."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QStackedWidget, QWidget

from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.errors import InputError, StudioError
from trtstudio.explain.description import Section
from trtstudio.gui.background import Latest, Relay
from trtstudio.gui.charts import BarChart, TrialChart
from trtstudio.gui.document import Document
from trtstudio.gui.report import ReportView, paragraph, sections_html
from trtstudio.gui.widgets import ElidedLabel, button, column, label, panel, row
from trtstudio.options.presets import Preset, preset_path, save_preset_under_unused_name
from trtstudio.options.values import parse_duration
from trtstudio.tune.bench import Comparison, bench
from trtstudio.tune.check import Check, check
from trtstudio.tune.search import DEFAULT_TOLERANCE, Trial, Tuning, trials_section, tune

_HELP = {
    "Check": "builds the model and lists each output's error against the CPU, and where FP16 would overflow.",
    "Compare": "times the form's settings against the defaults: latency, start-up, memory and size.",
    "Tune": "searches for the fastest settings within the tolerance. It goes on where it last stopped.",
}


class SpeedDialog(QDialog):
    def __init__(self, parent: QWidget, document: Document, adopt: Callable[[Preset, str], object]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Accuracy and speed")
        self.resize(1000, 520)
        self._document, self._adopt = document, adopt
        self._tuned: Tuning | None = None
        self._working = Latest(self)
        self.status = ElidedLabel(tone="note")
        self._phases, self._trials = Relay(self, self.status.setText), Relay(self, self._show_trials)
        self.budget, self.cold = QLineEdit("10min"), QCheckBox("Time cold starts too")
        self.budget.setAccessibleName("Time budget")
        self.budget.setFixedWidth(70)
        self.report, self.bars, self.points = ReportView("Results"), BarChart(), TrialChart()
        self._charts = QStackedWidget()
        for chart in (self.bars, self.points):
            self._charts.addWidget(chart)
        self.starts = [
            button("Check", self.check),
            button("Compare", self.compare),
            button("Tune", self.tune, "primary"),
        ]
        self._stop, self._use = button("Stop", self.stop), button("Use the best settings", self._use_best, "primary")
        top = row(*self.starts[:2], self.cold, None, label("Time budget"), self.budget, self.starts[2])
        results = row(self.report, self._charts, margin=8)
        results.setStretch(0, 6)
        results.setStretch(1, 5)
        bottom = row(self.status, None, self._stop, self._use, button("Close", self.reject))
        self.setLayout(column(top, panel(results, "card"), bottom, margin=12, spacing=8))
        self.finished.connect(self.stop)
        self._idle()
        self.report.show_report(lambda: "".join(paragraph(text, "", name) for name, text in _HELP.items()))

    @property
    def is_busy(self) -> bool:
        return self._stop.isVisibleTo(self)

    def check(self) -> None:
        self._run(check, self.show_check)

    def compare(self) -> None:
        cold = self.cold.isChecked()
        self._run(lambda job, monitor: bench(job, {}, monitor, cold=cold), self.show_comparison)

    def tune(self) -> None:
        budget, allowed = self.budget.text(), self._document.settings.tolerance
        self.points.tolerance = DEFAULT_TOLERANCE if allowed is None else allowed
        self._run(lambda job, monitor: tune(job, parse_duration(budget), monitor, self._trials.send), self.show_tuning)

    def stop(self) -> None:
        self._working.cancel()
        self._idle()

    def show_check(self, checked: Check) -> None:
        tone = {True: "done", False: "error", None: "warning"}[checked.passed]
        tone = "error" if checked.needs_action else tone
        self._show(checked.summary, tone, checked.sections, None, checked.range_text)

    def show_comparison(self, compared: Comparison) -> None:
        builds = compared.builds
        self.bars.groups = {
            "Median latency, ms": {build.name: build.latency.p50_ms for build in builds},
            "Start-up, s": {f"{b.name}, {level}": value for b in builds for level, value in b.start_up_seconds.items()},
            "GPU memory, MB": {build.name: build.latency.gpu_bytes / 1e6 for build in builds},
            "Size on disk, MB": {build.name: build.bytes / 1e6 for build in builds},
        }
        self._show("", "", compared.sections, self.bars)

    def show_tuning(self, tuned: Tuning) -> None:
        self._tuned, self.points.tolerance = tuned, tuned.tolerance
        save_preset_under_unused_name(tuned.preset, preset_path(tuned.folder.name))
        self._show_trials(tuned.trials, tuned)
        self._use.show()

    def _show_trials(self, trials: list[Trial], tuned: Tuning | None = None) -> None:
        self.points.trials, self.points.winner = trials, tuned.winner if tuned else None
        saved = f"Its build is kept, and its settings are saved as the preset {tuned.folder.name}." if tuned else ""
        self._show(
            tuned.summary if tuned else "", "done", [trials_section(trials, self.points.winner)], self.points, saved
        )

    def _show(self, headline: str, tone: str, sections: list[Section], chart: QWidget | None, rest: str = "") -> None:
        self.report.show_report(lambda: paragraph(headline, tone) + paragraph(rest) + sections_html(sections))
        self._charts.setVisible(chart is not None)
        if chart:
            self._charts.setCurrentWidget(chart)
            chart.update()

    def _run(self, work: Callable[[Job, Monitor], Any], show: Callable[[Any], object]) -> None:
        document = self._document
        if not document.current or document.unreadable:
            self._failed(InputError(next(iter(document.unreadable.values()), "No model is open.")))
            return
        job = document.job(document.current)

        def done(result: object) -> None:
            self._idle()
            show(result)

        for start in self.starts:
            start.setEnabled(False)
        self._stop.show()
        self._use.hide()
        self._working.request(lambda monitor: work(job, replace(monitor, phase=self._phases.send)), done, self._failed)

    def _idle(self) -> None:
        for start in self.starts:
            start.setEnabled(True)
        for widget in (self._stop, self._use, *([] if self.points.trials or self.bars.groups else [self._charts])):
            widget.hide()
        self.status.setText("")

    def _failed(self, error: StudioError) -> None:
        self._idle()
        self._show(error.cause, "error", [], None, error.remedy)

    def _use_best(self) -> None:
        if self._tuned:
            self._adopt(self._tuned.preset, self._tuned.folder.name)
            self.accept()
