import json
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLabel, QMessageBox, QPushButton

import trtstudio
from tests import models
from tests.models import ADD_DYNAMIC, H100, SCALE, SPLIT
from trtstudio.gui.export_dialog import ExportDialog
from trtstudio.gui.import_dialog import ImportDialog
from trtstudio.gui.matrix_dialog import MatrixDialog
from trtstudio.gui.messages import report_exception
from trtstudio.gui.prune_dialog import PruneDialog
from trtstudio.gui.speed_dialog import SpeedDialog
from trtstudio.gui.window import MainWindow

LEFT = Qt.MouseButton.LeftButton


def shown(workbench):
    """Each file's name and badge, as the tree has them."""
    tree = workbench.files.tree
    groups = map(tree.topLevelItem, range(tree.topLevelItemCount()))
    items = (group.child(at) for group in groups for at in range(group.childCount()))
    return {item.text(0): item.text(1) for item in items}


def press(parent, text):
    (button,) = (one for one in parent.findChildren(QPushButton) if one.text() == text and one.isVisibleTo(parent))
    button.click()


def editor(workbench, key):
    workbench.form.reveal(key)
    return workbench.form.rows[key].editor.control


def choose(workbench, key, value):
    box = editor(workbench, key)
    box.setCurrentIndex(box.findData(value))
    box.activated.emit(box.currentIndex())


def problems(workbench, key):
    return " ".join(finding.message for finding in workbench.form.rows[key].problems.findings)


def test_drop_edit_compile_and_see_the_engine_appear(qtbot, bench, wait):
    workbench = bench(models.minilm())
    choose(workbench, "target", "rtx")
    qtbot.keyClicks(editor(workbench, "nv_max_workspace_size"), "2 GiB")
    wait(lambda: shown(workbench).get("model_rtx.engine") == "expected")
    qtbot.mouseClick(workbench.compile_button, LEFT)
    wait(lambda: shown(workbench) == dict.fromkeys(["model_ctx.onnx", "model_rtx.engine", "manifest.json"], "current"))
    (manifest,) = Path("out").glob("*/manifest.json")
    assert json.loads(manifest.read_text())["identity"]["options"] == {"nv_max_workspace_size": 2**31}
    wait(lambda: "model_ctx.onnx" in workbench.builds.outcome.toPlainText())

    log = workbench.builds.log
    workbench.builds.tabs.setCurrentWidget(log)
    qtbot.keyClicks(log.search, "== building")
    wait(lambda: log.text.toPlainText() == "== Building the engine")


def test_several_models_are_queued_and_a_bad_one_is_explained(bench, wait):
    Path("bad.onnx").write_text("version https://git-lfs")
    workbench = bench(Path("bad.onnx").absolute(), SCALE["v1"], SCALE["v2"])
    workbench.compile_all_button.click()
    wait(lambda: [entry.state for entry in workbench.builds.queue.entries] == ["failed", "done", "done"])
    workbench.model_pane.picker.activated.emit(0)
    wait(lambda: "git lfs pull" in workbench.model_pane.error.text())


def test_problems_appear_as_one_types_and_a_click_mends_them(qtbot, bench, wait):
    workbench, key = bench(SPLIT), "trt_op_types_to_exclude"
    workbench.document.set_assume("ort=1.32.0")
    qtbot.keyClicks(editor(workbench, key), "det")
    wait(lambda: "Did you mean Det?" in problems(workbench, key))
    press(workbench.form.rows[key], "Use Det")
    assert editor(workbench, key).text() == "Det"
    wait(lambda: not problems(workbench, key) and "4 of 5" in workbench.model_pane.placement.summary.text())


def test_text_that_is_no_value_stops_a_compile(qtbot, bench):
    workbench = bench(SCALE["v1"])
    choose(workbench, "target", "rtx")
    qtbot.keyClicks(editor(workbench, "nv_max_workspace_size"), "2 lots")
    assert "Give a size" in problems(workbench, "nv_max_workspace_size")
    workbench.compile()
    assert workbench.builds.queue.entries == []


def test_expected_files_follow_the_form_and_undo(qtbot, bench, wait):
    workbench = bench(ADD_DYNAMIC)
    workbench.document.set_assume("ort=1.17.1,cuda=11080,tensorrt=8.6,sm=90")
    for key in ("verbatim", "trt_engine_cache_enable", "trt_fp16_enable"):
        editor(workbench, key).click()
    name = "TensorrtExecutionProvider_TRTKernel_graph_add_7618053185438879642_0_0{}_sm90.engine"
    wait(lambda: shown(workbench).get(name.format("_fp16")) == "expected")
    workbench.document.history.undo()
    wait(lambda: name.format("") in shown(workbench) and len(shown(workbench)) == 2)
    assert not editor(workbench, "trt_fp16_enable").isChecked()
    workbench.document.history.redo()
    assert editor(workbench, "trt_fp16_enable").isChecked()


def test_search_and_changed_only(qtbot, bench):
    workbench = bench(SCALE["v1"])
    form = workbench.form
    choose(workbench, "target", "tensorrt")
    qtbot.keyClicks(form.search, "also called embedded engine")
    assert [key for key, row in form.rows.items() if not row.isHidden()] == ["trt_dump_ep_context_model"]
    form.search.clear()
    form.changed_only.click()
    assert [key for key, row in form.rows.items() if not row.isHidden()] == ["target"]


def test_one_cell_sets_every_input_that_shares_the_dimension(bench, wait):
    workbench = bench(ADD_DYNAMIC)
    table = workbench.model_pane.shapes.table
    wait(table.rowCount)
    assert [table.item(at, 0).text() for at in range(table.rowCount())] == ["rows", "cols"]
    table.item(1, 3).setText("99")
    assert {name: one.max for name, one in workbench.document.settings.shapes.items()} == dict.fromkeys(
        "XYZ", (1, 64, 99)
    )


def test_a_model_that_is_saved_again_makes_its_build_stale(bench, wait):
    trtstudio.compile(models.linear("m.onnx"), target="rtx", out="out")
    workbench = bench(Path("m.onnx").absolute())
    wait(lambda: "current" in shown(workbench).values())
    models.linear("m.onnx", seed=1)
    wait(lambda: "stale" in [group.row.badge for group in workbench.files.tree.groups.values()])


def test_a_killed_worker_leaves_the_window_up(window, bench, wait):
    workbench = bench(models.minilm())
    choose(workbench, "target", "rtx")
    workbench.compile()
    (entry,) = workbench.builds.queue.entries
    wait(lambda: entry.phase in ("Parsing the model", "Building the engine"))
    for child in psutil.Process().children():
        child.kill()
    wait(lambda: "was killed" in workbench.builds.outcome.toPlainText())
    assert window.isVisible() and list(Path("out").iterdir()) == []


def test_closing_during_a_build_asks_first(window, bench, wait):
    workbench = bench(models.minilm())
    workbench.compile()
    assert not window.close()
    press(window.findChild(QMessageBox), "Stop it and quit")
    wait(lambda: not window.isVisible())
    assert workbench.builds.queue.entries[0].state == "cancelled"


def test_selection_and_expansion_survive_changes_and_prune_previews(bench, wait, trashed):
    for name in ("dynamic_grown", "static_file"):
        shutil.copytree(H100 / name / "cache", "theirs", dirs_exist_ok=True)
    (profile,) = Path("theirs").absolute().glob("*.profile")
    workbench = bench(ADD_DYNAMIC, profile)
    files, tree = workbench.files, workbench.files.tree
    wait(lambda: "2 to 6" in files.details.toPlainText() and "says nothing about" in files.details.toPlainText())
    (other,) = tree.findItems("add (no known model)", Qt.MatchFlag.MatchExactly)
    other.setExpanded(False)
    (cut,) = H100.glob("cut_engine/cache/*")
    shutil.copy(cut, "theirs")
    wait(lambda: shown(workbench)[cut.name] == "damaged")
    assert tree.selected_keys() == [str(profile)] and not other.isExpanded()

    files.file_actions.prune()
    dialog = files.findChild(PruneDialog)
    wait(dialog.go.isEnabled)
    assert cut.name in dialog.listing.toPlainText() and trashed() == []
    dialog.go.click()
    wait(lambda: cut.name not in shown(workbench))
    assert trashed() == [cut.name]
    files.filter.setText("profile unverified")
    wait(lambda: list(shown(workbench)) == [profile.name])


def test_a_dropped_preset_that_names_a_library_needs_consent(bench, drop, wait):
    workbench = bench(SCALE["v1"])
    Path("p.toml").write_text('[options]\ntrt_extra_plugin_lib_paths = "<b>x.so"')
    drop(Path("p.toml").absolute())
    wait(lambda: workbench.findChild(QMessageBox))
    assert workbench.document.settings.options == {}
    press(workbench.findChild(QMessageBox), "I trust them")
    assert workbench.document.settings.options == {"trt_extra_plugin_lib_paths": "<b>x.so"}


def test_pasted_code_reaches_the_form_and_the_export_follows_it(bench, wait):
    workbench = bench(SCALE["v1"])
    workbench.export()
    dialog = workbench.findChild(ExportDialog)
    workbench.presets.ask_to_import("trtexec --fp16")
    use = workbench.findChild(ImportDialog).use_button
    wait(use.isEnabled)
    use.click()
    assert editor(workbench, "trt_fp16_enable").isChecked()
    for index in reversed(range(dialog.format.count())):
        dialog.format.setCurrentIndex(index)
        assert "fp16" in dialog.preview.toPlainText().lower()
    dialog.copy_button.click()
    assert '"trt_fp16_enable": True' in QApplication.clipboard().text()


def test_a_build_is_exported_and_packed(bench, wait):
    workbench = bench(SCALE["v1"])
    workbench.compile()
    wait(lambda: "current" in shown(workbench).values())
    workbench.export()
    dialog = workbench.findChild(ExportDialog)
    wait(lambda: "scale_ctx.onnx" in dialog.code)
    dialog.pack(Path("ship.zip").absolute())
    wait(Path("ship.zip").exists)


def test_names_stay_plain_text(bench):
    workbench = bench(models.rename(models.linear("<b>m.onnx"), "x", "<img src=x>"))
    labels = [one for one in workbench.findChildren(QLabel) if "<img" in one.text()]
    assert labels and all(one.textFormat() == Qt.TextFormat.PlainText and "<img" not in one.toolTip() for one in labels)


@pytest.mark.parametrize(
    "content", [b"\xff\0\1[[[", b"[General]\ngeometry=7\nrecent=@Point(1 2)\npanes=x\ntheme=@ByteArray(1)"]
)
def test_garbled_settings_give_the_defaults(qtbot, home, wait, content):
    (home / "config").mkdir()
    (home / "config/window.ini").write_bytes(content)
    for expected in ([], [str(SCALE["v1"])]):
        qtbot.addWidget(window := MainWindow())
        assert window.memory.recent("recent") == expected
        window.open_paths(str(SCALE["v1"]))
        wait(lambda: window.workbench.document.model)
        window.close()


def test_an_unexpected_error_offers_a_report(window):
    report_exception(ValueError, ValueError("<odd>"), None)
    box = QApplication.activeModalWidget()
    press(box, "Copy report")
    assert "ValueError: <odd>" in QApplication.clipboard().text()


def test_the_open_models_are_queued_for_several_gpus(qtbot, bench, wait):
    workbench = bench(SCALE["v1"], ADD_DYNAMIC)
    workbench.compile_for_gpus()
    dialog = workbench.findChild(MatrixDialog)
    qtbot.keyClicks(dialog.generations, "86, ada")
    assert "'ada' is not a GPU generation" in dialog.status.text() and not dialog.go.isEnabled()
    dialog.generations.setText("86, 89")
    dialog.go.click()
    wait(lambda: [entry.state for entry in workbench.builds.queue.entries] == ["done"] * 4)
    assert workbench.builds.list.topLevelItem(3).text(0) == "add_dynamic.onnx for sm89"


def test_check_names_the_node_that_overflows(bench, wait):
    graph = "g (float[8] x) => (float[8] y) { y = Mul (x, k) }"
    workbench = bench(models.write("m.onnx", graph, k=np.float32(1e6)))
    workbench.show_speed()
    dialog = workbench.findChild(SpeedDialog)
    press(dialog, "Check")
    wait(lambda: "leave FP16's range is Mul 'y'" in dialog.report.toPlainText())
    assert not dialog.is_busy


def test_a_search_finds_the_providers_options_without_a_gpu(qtbot, bench):
    workbench = bench(ADD_DYNAMIC)
    qtbot.keyClicks(workbench.form.search, "trt_fp16_enable")
    assert workbench.form.rows["trt_fp16_enable"].isVisible()


def test_opening_a_model_does_not_orphan_the_engines_of_the_folders_own(window, drop, wait):
    shutil.copytree(H100 / "dynamic_explicit", "app")
    shutil.copy(ADD_DYNAMIC, "app")
    drop(Path("app").absolute())
    wait(lambda: "workbench" in vars(window) and window.workbench.files.audited)
    files = window.workbench.files
    assert not window.workbench.form.isVisible()
    drop(SCALE["v1"])
    wait(lambda: window.workbench.document.plan and files.auditor)
    assert window.workbench.form.isVisible() and {one.verdict for one in files.audited.values()} == {"unverified"}
