"""The panes, and the commands that span them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QMenu, QMenuBar, QSplitter, QWidget

from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.build.queue import Entry
from trtstudio.cache.kinds import decode
from trtstudio.cache.manifest import MANIFEST
from trtstudio.errors import InputError
from trtstudio.files import absolute
from trtstudio.folders import default_output_folder
from trtstudio.gui.background import Latest
from trtstudio.gui.builds_pane import BuildsPane
from trtstudio.gui.document import Document, OpenModel
from trtstudio.gui.files_pane import FilesPane
from trtstudio.gui.matrix_dialog import MatrixDialog
from trtstudio.gui.memory import Memory
from trtstudio.gui.messages import show_error
from trtstudio.gui.model_pane import ModelPane
from trtstudio.gui.options_form import OptionsForm
from trtstudio.gui.preset_menu import PresetMenu
from trtstudio.gui.runtime_picker import RuntimePicker
from trtstudio.gui.widgets import add_action, button, column, row, tooltip
from trtstudio.model.sample import write_sample
from trtstudio.model.source import Source
from trtstudio.options.presets import read_text
from trtstudio.text import counted
from trtstudio.validation.sample_files import is_sample_path

_CODE_SUFFIXES = (".py", ".cpp", ".cc", ".h", ".cs", ".pbtxt", ".json", ".sh", ".bat", ".ps1", ".env")


class Workbench(QWidget):
    def __init__(self, parent: QWidget, memory: Memory, python: str | None, out: str | None) -> None:
        super().__init__(parent)
        self._memory = memory
        self.document = document = Document(self, absolute(out or memory.text("folder") or default_output_folder()))
        self.runtime_picker, self.presets = RuntimePicker(document, memory), PresetMenu(document)
        self.problems_link = button("", self._show_first_problem, "link")
        self.compile_all_button = button("Compile all", self.compile_all)
        self.compile_button = button("Compile", self.compile, "primary")
        self.refit_button = button("Refit", self.refit)
        self.speed_button = button("Check and tune…", self.show_speed)
        self.export_button = button("Export…", self.export)
        self.model_pane, self.form, self.files = ModelPane(document), OptionsForm(document), FilesPane(document)
        self.builds = BuildsPane(memory)
        panes = _splitter(Qt.Orientation.Horizontal, {self.model_pane: 245, self.form: 370, self.files: 385})
        rows = _splitter(Qt.Orientation.Vertical, {panes: 810, self.builds: 190})
        self._splitters = {"panes": panes, "rows": rows, "details": self.files.splitter}
        for name, splitter in self._splitters.items():
            splitter.restoreState(memory.blob(name))
        self._toolbar = row(
            self.runtime_picker,
            self.presets,
            None,
            self.problems_link,
            self.refit_button,
            self.speed_button,
            self.export_button,
            self.compile_all_button,
            self.compile_button,
        )
        self.setLayout(column(self._toolbar, rows, margin=8, spacing=8))
        # Only now that it is in place: each change of parent would style all of its rows again.
        self.form.refresh()
        document.models_changed.connect(self._refresh)
        document.findings_changed.connect(self._refresh)
        document.settings_changed.connect(self._show_build_panes)
        self.files.folder_chosen.connect(self._choose_output)
        self.builds.finished.connect(self._build_finished)
        self.compile_button.setFocus()
        document.use_python(python or memory.text("python") or None)

    def add_menus(self, bar: QMenuBar, before: QAction) -> None:
        history = self.document.history
        menus: dict[str, list[tuple[str, str, Callable[[], object]]]] = {
            "&Edit": [
                ("&Undo", "Ctrl+Z", history.undo),
                ("&Redo", "Ctrl+Shift+Z", history.redo),
                ("&Find an option", "Ctrl+F", self._find_option),
                ("&Save as a preset…", "Ctrl+S", self.presets.ask_to_save),
                (
                    "&Paste options from code…",
                    "Ctrl+V",
                    lambda: self.presets.ask_to_import(QApplication.clipboard().text()),
                ),
                ("&Close the model", "Ctrl+W", self.document.close_current),
            ],
            "&Build": [
                ("&Compile", "Ctrl+B", self.compile),
                ("Compile &all", "Ctrl+Shift+B", self.compile_all),
                ("Compile for several &GPUs…", "Ctrl+G", self.compile_for_gpus),
                ("Ca&ncel", "Ctrl+.", self.builds.cancel),
                ("Check and &tune…", "Ctrl+T", self.show_speed),
                ("&Export…", "Ctrl+E", self.export),
                ("&Prune the folder…", "", self.files.file_actions.prune),
                ("What can the &runtime do?", "", self.runtime_picker.show_doctor),
            ],
        }
        for title, entries in menus.items():
            bar.insertMenu(before, menu := QMenu(title, bar))
            for text, keys, action in entries:
                add_action(menu, text, keys, action)

    def open(self, sources: list[Source], *, then_compile: bool = False) -> None:
        """Models, folders, presets and cache files alike; telling which takes a read, so it is done aside."""

        def done(kinds: list[str]) -> None:
            sorting.deleteLater()
            # Samples belong to the model that was dropped with them, so they come last.
            for source, kind in sorted(zip(sources, kinds, strict=True), key=lambda pair: pair[1] == "samples"):
                self._open_one(source, kind)
            if then_compile:
                self.compile()

        sorting = Latest(self)
        sorting.request(lambda _: list(map(_kind, sources)), done)

    def open_sample(self) -> None:
        def write(_: Monitor) -> list[Source]:
            return [Source.of(write_sample())]

        Latest(self).request(write, self.open)

    def compile(self) -> None:
        self.builds.submit(self._jobs([self.document.current] if self.document.current else []))

    def compile_all(self) -> None:
        self.builds.submit(self._jobs(self.document.opened))

    def compile_for_gpus(self) -> None:
        if jobs := self._jobs(self.document.opened):
            MatrixDialog(self, jobs, self.builds, self._memory).open()

    def refit(self) -> None:
        if self.document.refit:
            self.builds.submit([self.document.refit])

    def show_speed(self) -> None:
        from trtstudio.gui.speed_dialog import SpeedDialog

        (self.findChild(SpeedDialog) or SpeedDialog(self, self.document, self.presets.adopt)).show()

    def export(self) -> None:
        """The selected build, or else the one that the form describes, if it has been built."""
        from trtstudio.gui.export_dialog import ExportDialog

        files, plan = self.files, self.document.plan
        audited = files.audited.get(file) if (file := files.selected()) else None
        folders = [audited.build] if audited else []
        folders += [str(one.path.parent) for one in plan.files if one.path.name == MANIFEST] if plan else []
        folder = next((Path(one) for one in folders if one and str(Path(one, MANIFEST)) in files.listing), None)
        ExportDialog(self, self.document, folder).show()

    def shut_down(self) -> None:
        for name, splitter in self._splitters.items():
            self._memory.keep(name, splitter.saveState())
        self.files.stop()
        self.builds.shut_down()
        runners = self.findChildren(Latest)
        for runner in runners:
            runner.cancel()
        for runner in runners:
            runner.close()

    def _open_one(self, source: Source, kind: str) -> None:
        path = source.path
        if path and kind not in ("missing", "samples"):
            self._memory.add_recent("recent", str(path))
        if not path or kind in ("model", "missing"):
            self.document.open(source)
        elif kind == "samples":
            self.document.set_samples([*self.document.sample_paths, str(path)])
            self.form.reveal("inputs")
        elif kind == "preset":
            self.presets.load(path)
        elif kind == "code":
            self.presets.ask_to_import(read_text(path))
        elif kind == "folder":
            self.document.set_folder(path)
            self._make_room_for_files()
        else:
            if not path.is_relative_to(self.document.folder):
                self.document.set_folder(path.parent)
            self.files.tree.select(str(path))
            self._make_room_for_files()

    def _make_room_for_files(self) -> None:
        """Someone who came only to look at a cache needs the room for its long names."""
        self._show_build_panes(bool(self.document.opened or self.document.history.count()))

    def _show_build_panes(self, is_wanted: bool = True) -> None:
        self.form.setVisible(is_wanted)
        self.builds.setVisible(is_wanted or bool(self.builds.queue.entries))

    def _find_option(self) -> None:
        self._show_build_panes()
        self.form.search.setFocus()

    def _jobs(self, models: list[OpenModel]) -> list[Job]:
        # Text that is no value has not reached the settings, so the build would not be what the form shows.
        if self.document.unreadable or not models:
            self._show_first_problem()
            show_error(self, InputError(next(iter(self.document.unreadable.values()), "Open a model first.")))
            return []
        return list(map(self.document.job, models))

    def _choose_output(self, folder: str) -> None:
        self._memory.keep("folder", folder)
        self.document.set_folder(Path(folder))

    def _build_finished(self, entry: Entry) -> None:
        self.document.review()
        self.document.look_for_refit()
        if entry.result and entry.result.files and not self.files.tree.selectedItems():
            self.files.tree.select(str(entry.result.files[-1]))

    def _show_first_problem(self) -> None:
        if findings := self.document.findings:
            self._show_build_panes()
            self.form.reveal(findings[0].option)

    def _refresh(self) -> None:
        document = self.document
        for action in (self.compile_button, self.speed_button):
            action.setEnabled(document.current is not None)
        donor = document.refit.donor if document.refit else None
        self.refit_button.setVisible(donor is not None)
        self.refit_button.setToolTip(
            tooltip(f"{donor.name} has this structure. Give its engine these weights." if donor else "")
        )
        self.compile_all_button.setVisible(len(document.opened) > 1)
        count = sum(finding.severity != "note" for finding in document.findings)
        self.problems_link.setText(counted(count, "problem"))
        self.problems_link.setVisible(bool(count))
        name = f"{document.current.source.name} — " if document.current else ""
        self.window().setWindowTitle(f"{name}TRT Studio".replace("[*]", "[*][*]"))


def _kind(source: Source) -> str:
    if source.path and is_sample_path(source.path):
        return "samples"
    if source.path and source.path.is_dir():
        return "folder"
    try:
        decoded = decode(source)
    except InputError:
        return "missing"
    if decoded and decoded.kind != "subgraph":
        return decoded.kind
    suffix = Path(source.name).suffix.lower()
    return "preset" if suffix == ".toml" else "code" if suffix in _CODE_SUFFIXES else "model"


def _splitter(orientation: Qt.Orientation, shares: dict[QWidget, int]) -> QSplitter:
    splitter = QSplitter(orientation, childrenCollapsible=False, handleWidth=8)
    for widget in shares:
        splitter.addWidget(widget)
    splitter.setSizes([share * 10 for share in shares.values()])
    return splitter
