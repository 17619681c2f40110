"""What can be done with the selected cache files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QFileDialog, QMenu

from trtstudio.build.monitor import Monitor
from trtstudio.cache.context import Context
from trtstudio.cache.scan import CacheFile
from trtstudio.cache.verdicts import Judgement
from trtstudio.explain import engines
from trtstudio.explain.description import Description
from trtstudio.explain.settle import can_settle, settle
from trtstudio.gui.background import Latest
from trtstudio.gui.messages import confirm, show_error
from trtstudio.gui.prune_dialog import PruneDialog

if TYPE_CHECKING:
    from trtstudio.gui.files_pane import FilesPane

_IS_CODE = "An engine is code, and runs with your rights. Load only engines that you trust."


def reveal(path: Path) -> None:
    folder = next(one for one in (path, *path.parents) if one.is_dir())
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(folder)))


class FileActions(QObject):
    def __init__(self, pane: "FilesPane") -> None:
        super().__init__(pane)
        self._pane = pane
        self._working = Latest(self, show_outdated=True)
        self.loaded: dict[CacheFile, Description] = {}

    def fill(self, menu: QMenu) -> None:
        pane = self._pane
        document, chosen, file = pane.document, pane.tree.selected_files(), pane.selected()
        kind = file.decoded.kind if file and file.decoded else None
        content = file.decoded.content if file and file.decoded else None
        is_embedded = isinstance(content, Context) and content.embedded

        def add(text: str, action: Callable[[], object], is_possible: object = True, lacking: str = "") -> None:
            entry = menu.addAction(text if is_possible or not lacking else f"{text} ({lacking})", action)
            entry.setEnabled(bool(is_possible))

        add("Show in the file manager", lambda: reveal(Path(chosen[0]) if chosen else document.folder))
        add("Copy path", lambda: QApplication.clipboard().setText("\n".join(chosen or [str(document.folder)])))
        menu.addSeparator()
        is_free, has_gpu = not self._working.is_busy, bool(pane.auditor and can_settle(pane.auditor))
        add(
            "Run unverified engines against their models…",
            self._settle,
            has_gpu and is_free,
            "" if has_gpu else "needs a GPU",
        )
        if file and kind in ("engine", "context"):
            has_gpu = bool(document.runtime and document.runtime.gpus)
            add(
                "Load the engine for its details…",
                partial(self._load, file),
                has_gpu and is_free,
                "" if has_gpu else "needs a GPU",
            )
            if kind == "engine":
                add("Wrap in a context model…", partial(self._wrap, file), document.model and is_free, "open its model")
            elif is_embedded:
                add("Extract the engine…", partial(self._convert, file, engines.extract, ".engine"), is_free)
            else:
                add("Embed the engine…", partial(self._convert, file, engines.embed, "_embedded.onnx"), is_free)
        menu.addSeparator()
        add("Move to the trash…", partial(self.prune, chosen), any(location in pane.listing for location in chosen))
        add("Prune the folder…", self.prune, pane.audited)

    def prune(self, locations: list[str] | None = None) -> None:
        PruneDialog(self._pane, self._pane.document.folder, list(self._pane.audited.values()), locations).open()

    def _run(self, doing: str, work: Callable[[Monitor], Any], done: Callable[[Any], object]) -> None:
        self._pane.totals.setText(f"{doing}…")

        def finish(then: Callable[[Any], object], outcome: object) -> None:
            then(outcome)
            self._pane.audit()

        self._working.request(work, partial(finish, done), partial(finish, partial(show_error, self._pane)))

    def _settle(self) -> None:
        auditor, audited = self._pane.auditor, list(self._pane.audited.values())
        if auditor:
            work: Callable[[Monitor], dict[CacheFile, Judgement]] = partial(settle, auditor, audited)
            confirm(self._pane, _IS_CODE, "Run copies", lambda: self._run("Running copies", work, auditor.accept))

    def _load(self, file: CacheFile) -> None:
        work = partial(engines.load_details, file.path, self._pane.document.python)
        done = partial(self.loaded.__setitem__, file)
        confirm(self._pane, _IS_CODE, "Load", lambda: self._run("Loading the engine", work, done))

    def _wrap(self, file: CacheFile) -> None:
        if model := self._pane.document.model:
            embedded = self._pane.document.settings.embeds
            self._convert(file, lambda engine, to: engines.wrap(engine, model, to, embedded=embedded), "_ctx.onnx")

    def _convert(self, file: CacheFile, convert: Callable[[Path, Path], list[Path]], ending: str) -> None:
        proposed = str(file.path.with_name(file.path.stem + ending))
        option = QFileDialog.Option.DontConfirmOverwrite
        if to := QFileDialog.getSaveFileName(self._pane, "Save as a new file", proposed, options=option)[0]:
            self._run(
                "Writing", lambda _: convert(file.path, Path(to)), lambda paths: self._pane.tree.select(str(paths[0]))
            )
