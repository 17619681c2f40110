"""The window's state: models, settings and runtime, and the findings and plan that follow from them."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, QTimer, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.build.refit import refit_offer
from trtstudio.build.runtime import Runtime, load_runtime
from trtstudio.build.traps import all_findings
from trtstudio.errors import InputError, StudioError
from trtstudio.explain.plan import Plan, make_plan, recipe_for
from trtstudio.files import absolute
from trtstudio.gui.background import Latest
from trtstudio.model.reader import Model, open_model
from trtstudio.model.source import Source
from trtstudio.options.findings import Finding, Situation, by_severity
from trtstudio.options.rules import check
from trtstudio.options.settings import Settings
from trtstudio.options.table import Target
from trtstudio.shapes.profiles import ShapeRange
from trtstudio.shapes.solution import ShapeSolution
from trtstudio.shapes.solution_cache import get_shape_solution
from trtstudio.validation.samples import load_samples


@dataclass(eq=False)
class OpenModel:
    source: Source
    model: Model | None = None
    error: StudioError | None = None
    shapes: dict[str, ShapeRange] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()


class Document(QObject):
    models_changed = Signal()
    settings_changed = Signal()
    runtime_changed = Signal()
    findings_changed = Signal()
    plan_changed = Signal()
    shapes_changed = Signal()
    folder_changed = Signal()

    def __init__(self, parent: QObject, folder: Path) -> None:
        super().__init__(parent)
        self.opened: list[OpenModel] = []
        self.current: OpenModel | None = None
        self.settings = Settings()
        self.folder = folder
        self.python: str | None = None
        self.assume = ""
        self.runtime: Runtime | None = None
        self.runtime_error: StudioError | None = None
        self.plan: Plan | None = None
        self.shapes: ShapeSolution | None = None
        """None until the current model's ranges are solved."""
        self._pending_samples: tuple[str, ...] = ()
        """Samples that were dropped before any model."""
        self.refit: Job | None = None
        """Set when the folder has a refittable build of this model's structure, with other weights."""
        self.unreadable: dict[str, str] = {}
        """For each editor whose text is no value, what is wrong with it."""
        self.history = QUndoStack(self)
        self._quick_findings: list[Finding] = []
        self._plan_findings: list[Finding] = []
        self._reading, self._probing, self._checking, self._planning, self._matching = (Latest(self) for _ in range(5))
        self._solving = Latest(self)
        self._watcher = QFileSystemWatcher(self)
        self._reread = QTimer(self, singleShot=True, interval=300)
        self._watcher.fileChanged.connect(lambda: self._reread.start())
        self._reread.timeout.connect(self.reread)

    @property
    def model(self) -> Model | None:
        return self.current.model if self.current else None

    @property
    def target(self) -> Target:
        if self.runtime and not self.assume:
            return self.runtime.best_target(self.settings)
        return self.settings.required_target or "tensorrt"

    @property
    def situation(self) -> Situation:
        knows_versions = self.runtime and self.target == "tensorrt"
        versions = (
            self.runtime.versions(self.settings).assuming(self.assume) if self.runtime and knows_versions else None
        )
        return Situation(self.settings, self.target, self.model, versions)

    @property
    def findings(self) -> list[Finding]:
        typed = [Finding("error", key, message) for key, message in self.unreadable.items()]
        state = self.runtime.targets[self.target] if self.runtime else None
        if self.runtime_error:
            typed.append(Finding("error", "target", str(self.runtime_error)))
        elif state and not state.available:
            message = f"This runtime can plan for {self.target}, but not build. {state.problem} {state.remedy}"
            typed.append(Finding("warning", "target", message))
        return by_severity([*typed, *self._quick_findings, *self._plan_findings])

    def job(self, opened: OpenModel) -> Job:
        settings = self.settings if opened is self.current else replace(self.settings, shapes=opened.shapes)
        return Job.of(opened.source, settings, self.folder, self.python, opened.inputs)

    def open(self, source: Source) -> OpenModel:
        opened = next((one for one in self.opened if source.path and one.source.path == source.path), None)
        if opened is None:
            # Shapes from a preset that was loaded first belong to the first model.
            opened = OpenModel(source, shapes={} if self.opened else self.settings.shapes)
            opened.inputs, self._pending_samples = self._pending_samples, ()
            self.opened.append(opened)
        opened.source, opened.model, opened.error = source, None, None
        self.select(opened)
        return opened

    def select(self, opened: OpenModel | None) -> None:
        if opened is not self.current:
            if self.current:
                self.current.shapes = self.settings.shapes
            self.current = opened
            self.settings = replace(self.settings, shapes=opened.shapes if opened else {})
            self.unreadable.pop("shapes", None)
            self.history.clear()
        self._model_changed()
        self.settings_changed.emit()
        self.reread()

    def close_current(self) -> None:
        if self.current:
            self.opened.remove(self.current)
            self.select(self.opened[-1] if self.opened else None)

    def reread(self) -> None:
        if not (opened := self.current):
            return

        def done(model: Model | None, error: StudioError | None = None) -> None:
            opened.model, opened.error = model, error
            if self._watcher.files():
                self._watcher.removePaths(self._watcher.files())
            files = [opened.source.path, *(model.external_files.values() if model else ())]
            if existing := [str(path) for path in files if path and path.is_file()]:
                self._watcher.addPaths(existing[:100])
            self._model_changed()

        self._reading.request(lambda _: open_model(opened.source), done, lambda error: done(None, error))

    def change(self, settings: Settings, what: str = "") -> None:
        """Changes to the same `what` in a row, such as the keystrokes of one value, are undone together."""
        if (settings, settings.c_spellings) != (self.settings, self.settings.c_spellings):
            self.history.push(_Change(self, settings, what))

    @property
    def sample_paths(self) -> tuple[str, ...]:
        return self.current.inputs if self.current else self._pending_samples

    def set_samples(self, paths: Iterable[str]) -> None:
        if self.current:
            self.current.inputs = tuple(dict.fromkeys(paths))
        else:
            self._pending_samples = tuple(dict.fromkeys(paths))
        self.apply(self.settings)

    def set_unreadable(self, key: str, message: str | None) -> None:
        if message != self.unreadable.get(key):
            self.unreadable = {other: text for other, text in (self.unreadable | {key: message}).items() if text}
            self.findings_changed.emit()

    def set_folder(self, folder: Path) -> None:
        self.folder, self.plan = folder, None
        self.folder_changed.emit()
        self.look_for_refit()
        self.review()

    def set_assume(self, assume: str) -> None:
        self.assume = assume
        self._runtime_changed()

    def use_python(self, python: str | None, *, fresh: bool = False) -> None:
        def done(runtime: Runtime | None, error: StudioError | None = None) -> None:
            self.runtime, self.runtime_error = runtime, error
            self._runtime_changed()

        self.python = python
        self._probing.cancel()
        done(None)
        self._probing.request(lambda monitor: load_runtime(python, monitor, fresh=fresh), done, lambda e: done(None, e))

    def review(self) -> None:
        """Findings come at once. The plan may first have to analyse the model, so it follows separately."""
        situation, model, assume = self.situation, self.model, self.assume
        self._solve_shapes()
        if not (self.current and model and self.runtime):
            self._checking.request(lambda _: check(situation), self._checked)
            return
        job = self.job(self.current)

        def plan(monitor: Monitor) -> tuple[Plan, list[Finding]]:
            recipe = recipe_for(job, assume, monitor, model)
            made, quick = make_plan(recipe, monitor, is_assumed=bool(assume)), all_findings(recipe)
            return made, [finding for finding in made.findings if finding not in quick]

        def failed(error: StudioError) -> None:
            self._planned((None, [Finding("warning", "model", f"The files cannot be predicted. {error}")]))

        self._checking.request(
            lambda monitor: all_findings(recipe_for(job, assume, monitor, model)), self._checked, failed
        )
        self._planning.request(plan, self._planned, failed)

    def _solve_shapes(self) -> None:
        settings, model, target, paths = self.settings, self.model, self.target, self.sample_paths

        def solve_ranges(_: Monitor) -> ShapeSolution | None:
            if model is None:
                return None
            given, samples = {}, []
            # The findings report these errors, and the table shows the ranges without that part.
            with contextlib.suppress(InputError):
                given = settings.given_profiles(target)
            with contextlib.suppress(InputError):
                samples = [sample.shapes for sample in load_samples(map(absolute, paths), model)]
            return get_shape_solution(model, given, samples)

        self._solving.request(solve_ranges, self._set_shapes, lambda _: self._set_shapes(None))

    def _set_shapes(self, solution: ShapeSolution | None) -> None:
        self.shapes = solution
        self.shapes_changed.emit()

    def look_for_refit(self) -> None:
        def done(job: Job | None) -> None:
            self.refit = job
            self.findings_changed.emit()

        self._matching.cancel()
        done(None)
        if self.current and (model := self.model):
            job = self.job(self.current)
            self._matching.request(lambda _: refit_offer(job, model), done, lambda _: None)

    def apply(self, settings: Settings) -> None:
        self.settings = settings
        self.settings_changed.emit()
        self.review()

    def _checked(self, findings: list[Finding]) -> None:
        self._quick_findings = findings
        self.findings_changed.emit()

    def _planned(self, outcome: tuple[Plan | None, list[Finding]]) -> None:
        self.plan, self._plan_findings = outcome
        self.plan_changed.emit()
        self.findings_changed.emit()

    def _start_over(self) -> None:
        self._planning.cancel()
        self._planned((None, []))
        self.look_for_refit()
        self.review()

    def _model_changed(self) -> None:
        self._set_shapes(None)
        self.models_changed.emit()
        self._start_over()

    def _runtime_changed(self) -> None:
        self.runtime_changed.emit()
        self._start_over()


class _Change(QUndoCommand):
    def __init__(self, document: Document, settings: Settings, what: str) -> None:
        super().__init__()
        self._document, self._what = document, what
        self._before, self._after = document.settings, settings

    def id(self) -> int:
        return 1

    def mergeWith(self, other: QUndoCommand) -> bool:
        if not (isinstance(other, _Change) and self._what and other._what == self._what):
            return False
        self._after = other._after
        return True

    def redo(self) -> None:
        self._document.apply(self._after)

    def undo(self) -> None:
        self._document.apply(self._before)
