"""The files pane: a folder, live, with a verdict on each file and the files that a build would add."""

import contextlib
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QFrame, QMenu, QSplitter

from trtstudio.build.monitor import Monitor
from trtstudio.cache.manifest import MANIFEST
from trtstudio.cache.scan import CacheFile, Listing
from trtstudio.cache.verdicts import AuditedFile
from trtstudio.cache.watch import FolderWatch
from trtstudio.errors import InputError, StudioError
from trtstudio.explain.audit import Auditor
from trtstudio.explain.description import Description, Section
from trtstudio.explain.folder import find_model_files, open_model_files
from trtstudio.explain.inspect import describe
from trtstudio.gui.background import Latest, Relay
from trtstudio.gui.document import Document
from trtstudio.gui.file_actions import FileActions
from trtstudio.gui.file_rows import Group, file_groups
from trtstudio.gui.file_tree import FileTree
from trtstudio.gui.report import ReportView, bars_html, paragraph, sections_html
from trtstudio.gui.widgets import ElidedLabel, button, column, label, live_menu, menu_button, panel, row, search_box
from trtstudio.model.reader import open_model
from trtstudio.model.source import Source
from trtstudio.text import counted, printable, size_text

_AuditOutcome = tuple[Auditor, set[CacheFile], dict[CacheFile, AuditedFile]]


class FilesPane(QFrame):
    folder_chosen = Signal(str)

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.setObjectName("card")
        self.document = document
        self.listing: Listing = {}
        self.audited: dict[CacheFile, AuditedFile] = {}
        self.auditor: Auditor | None = None
        self._model_files: set[CacheFile] = set()
        self._generation = 0
        self._needs_audit = False
        self._watch: FolderWatch | None = None
        self._relay = Relay(self, self._listed)
        self._arranging, self._auditing = Latest(self, show_outdated=True), Latest(self, show_outdated=True)
        self._describing = Latest(self)
        self.tree = FileTree()
        self.details = ReportView("Details of the selected file")
        self.file_actions = FileActions(self)
        self.filter = search_box("Filter by name or verdict", self._arrange)
        self._path = ElidedLabel()
        self.totals = ElidedLabel(tone="note")
        self.splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self.splitter.addWidget(self.tree)
        self.splitter.addWidget(panel(column(self.totals, self.details), "row"))
        self.splitter.setSizes([520, 480])
        top = row(label("FILES", "heading"), self._path, None, button("Change…", self._ask_for_folder, "link"))
        self.setLayout(
            column(top, row(self.filter, menu_button("Actions", self.file_actions.fill)), self.splitter, margin=8)
        )
        menu = live_menu(QMenu(self), self.file_actions.fill)
        self.tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.tree.customContextMenuRequested.connect(lambda at: menu.popup(self.tree.viewport().mapToGlobal(at)))
        self.tree.itemSelectionChanged.connect(self._describe)
        self.tree.settled.connect(self._audit_if_needed)
        document.folder_changed.connect(self._follow_folder)
        document.models_changed.connect(self._new_auditor)
        document.runtime_changed.connect(self._new_auditor)
        document.plan_changed.connect(self._plan_changed)
        self._follow_folder()

    def stop(self) -> None:
        if self._watch:
            self._watch.stop()

    def audit(self) -> None:
        document, listing, auditor, generation = self.document, self.listing, self.auditor, self._generation
        if not (runtime := document.runtime):
            return
        opened, assume = [(one.model, one.source) for one in document.opened], document.assume
        recipe = document.plan.recipe if document.plan and document.plan.files and document.settings.verbatim else None
        known_model_files = self._model_files

        def run_audit(monitor: Monitor) -> _AuditOutcome:
            current, model_files = auditor, find_model_files(listing)
            if current is None or set(model_files) != known_model_files:
                models = []
                for model, source in opened:
                    with contextlib.suppress(InputError):
                        models.append(model or open_model(source))
                paths = {model.source.path for model in models}
                discovered = open_model_files(file for file in model_files if file.path not in paths)
                wanted = recipe.identity if recipe else None
                current = Auditor(models, runtime, assume, monitor=monitor, wanted=wanted, discovered=discovered)
            return current, set(model_files), {audited.file: audited for audited in current.audit(listing)}

        def done(outcome: _AuditOutcome) -> None:
            if generation == self._generation:
                self.auditor, self._model_files, self.audited = outcome
                self._arrange()

        self._auditing.request(run_audit, done, lambda error: self.totals.setText(f"The audit failed: {error}"))

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Where builds go", str(self.document.folder)):
            self.folder_chosen.emit(folder)

    def _follow_folder(self) -> None:
        self.stop()
        folder = self.document.folder
        self._path.setText(
            str(Path("~", folder.relative_to(Path.home())) if folder.is_relative_to(Path.home()) else folder)
        )
        self.listing, self.audited = {}, {}
        self._new_auditor()
        self._arrange()
        self._watch = FolderWatch(folder, lambda listing: self._relay.send((folder, listing)))

    def _listed(self, news: tuple[Path, Listing]) -> None:
        if news[0] == self.document.folder:
            self.listing, self._needs_audit = news[1], True
            self._arrange()

    def _new_auditor(self) -> None:
        self.auditor, self._generation = None, self._generation + 1
        self._auditing.cancel()
        self.audit()

    def _plan_changed(self) -> None:
        if self.document.settings.verbatim:
            self._new_auditor()
        self._arrange()

    def _arrange(self) -> None:
        arguments = self.document.folder, self.listing, self.audited, self.document.plan, self.filter.text()
        self._arranging.request(lambda _: file_groups(*arguments), self._arranged)

    def _arranged(self, groups: dict[str, Group]) -> None:
        self.tree.show_groups(groups)
        count = sum(row.size is not None for group in groups.values() for row in group.files.values())
        size = size_text(sum(group.row.size or 0 for group in groups.values()))
        self.totals.setText(f"{counted(count, 'file')}, {size}  ·  live" if count else "No cache files yet  ·  live")
        self._describe()

    def _audit_if_needed(self) -> None:
        # The audit waits for the tree, so that it never holds up the sight of a new file.
        if self._needs_audit:
            self._needs_audit = False
            self.audit()

    def selected(self) -> CacheFile | None:
        """The one selected file, or the manifest of the one selected build."""
        keys = self.tree.selected_keys()
        return self.listing.get(keys[0]) or self.listing.get(str(Path(keys[0], MANIFEST))) if len(keys) == 1 else None

    def _describe(self) -> None:
        plan, file, keys = self.document.plan, self.selected(), self.tree.selected_keys()
        if file:
            model, profiles = self.document.model, plan.recipe.profiles if plan and plan.files else None
            source = Source.of(file.path)
            self._describing.request(
                lambda _: describe(source, model, profiles),
                lambda description: self._show_file(file, description),
                lambda error: self._show_file(file, None, error),
            )
            return
        self._describing.cancel()
        if planned := next((one for one in plan.files if [str(one.path)] == keys), None) if plan else None:
            facts = [("Put here by", planned.option or "the build's own layout"), ("Written", planned.written)]
            facts += [] if planned.certain else [("Certain", "only after the provider has split the model")]
            sections = [Section("Where and when", facts), Section("What the name says", planned.name_parts)]
            self.details.show_report(
                lambda: (
                    paragraph("", "", planned.path.name)
                    + paragraph(
                        planned.why.capitalize() if planned.why.islower() else planned.why, "expected", "expected"
                    )
                    + sections_html([section for section in sections if section.rows])
                )
            )
        else:
            self.details.show_report(
                lambda: paragraph("Select a file to see what it holds, and why it has its verdict.", "note")
            )

    def _show_file(self, file: CacheFile, description: Description | None, error: StudioError | None = None) -> None:
        audited, loaded = self.audited.get(file), self.file_actions.loaded.get(file)

        def render() -> str:
            parts = [paragraph("", "", printable(file.path.parent.name if file.name == MANIFEST else file.name))]
            if audited:
                parts.append(paragraph(printable(audited.judgement.reason), audited.verdict, audited.verdict))
            elif error:
                parts.append(paragraph(printable(str(error)), "error"))
            if description and description.kind == "profile":
                parts.append(bars_html(description.data["ranges"]))
            return "".join(parts + [sections_html(one.sections) for one in (description, loaded) if one])

        self.details.show_report(render)
