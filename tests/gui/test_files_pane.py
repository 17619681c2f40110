import shutil
from pathlib import Path

import pytest

from tests.context_models import ENGINE, ENGINE_PATH, TRUNCATED_ENGINE, write_files
from tests.models import ADD_STATIC
from trtstudio.gui.prune_dialog import PruneDialog


@pytest.fixture
def open_cache(window, drop, wait):
    def run(contents):
        write_files("cache", contents)
        drop(Path("cache").absolute())
        wait(lambda: "workbench" in vars(window) and len(window.workbench.files.audited) == len(contents))
        return window.workbench.files

    return run


def test_prune_dialog_lists_one_escaped_row_per_damaged_file(open_cache, wait):
    name = "a\ntrash  forged"
    pane = open_cache({f"{name}.engine": TRUNCATED_ENGINE, f"{name}.stripped.engine": ENGINE})
    pane.file_actions.prune()
    dialog = pane.findChild(PruneDialog)
    wait(dialog.go.isEnabled)
    assert dialog.listing.toPlainText() == "trash  damaged       a\\ntrash  forged.engine"
    names = {row.name for group in pane.tree.groups.values() for row in group.files.values()}
    assert names == {"a\\ntrash  forged.engine", "a\\ntrash  forged.stripped.engine"}


def test_model_added_to_the_directory_is_traced(open_cache, qtbot):
    pane = open_cache({ENGINE_PATH.name: ENGINE})
    assert [file.verdict for file in pane.audited.values()] == ["orphan"]
    shutil.copy(ADD_STATIC, "cache")
    qtbot.waitUntil(lambda: [file.verdict for file in pane.audited.values()] == ["unverified"], timeout=30_000)
