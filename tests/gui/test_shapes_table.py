from pathlib import Path

import numpy as np
import pytest

from tests import model_kinds


def read_rows(workbench):
    table = workbench.model_pane.shapes.table
    rows = ([table.item(row, column).text() for column in range(5)] for row in range(table.rowCount()))
    return {name: cells for name, *cells in rows}


@pytest.mark.parametrize("order", ["together", "model first", "samples first"])
def test_dropped_samples_widen_the_ranges_and_show_their_origin(window, bench, drop, wait, order):
    Path("samples").mkdir()
    np.save("samples/wide.npy", np.zeros((1, 3, 64, 2400), np.float32))
    model, samples = model_kinds.write_unet("m.onnx"), Path("samples").absolute()
    if order == "samples first":
        drop(samples)
        wait(lambda: window.workbench.document.sample_paths)
    workbench = bench(samples, model) if order == "together" else bench(model)
    if order == "model first":
        drop(samples / "wide.npy")
    wait(lambda: read_rows(workbench).get("width") == ["32", "640", "2400", "sample"])
    assert [cells[3] for cells in read_rows(workbench).values()] == ["default", "model", "default", "sample"]
    assert workbench.document.folder.name == "out"


def test_dropped_sample_of_another_model_is_named(bench, wait):
    np.savez("other.npz", ids=np.ones((1, 4), int))
    workbench = bench(model_kinds.write_unet("m.onnx"), Path("other.npz").absolute())
    wait(lambda: any("other.npz has no array named 'image'" in item.message for item in workbench.document.findings))


def test_derived_dimension_follows_an_edit_and_a_bad_edit_is_explained(bench, wait):
    workbench = bench(model_kinds.write_decoder("m.onnx"))
    table = workbench.model_pane.shapes.table
    wait(table.rowCount)
    table.item(list(read_rows(workbench)).index("tokens"), 1).setText("2")
    wait(lambda: read_rows(workbench)["tokens"][::3] == ["2", "user"] and read_rows(workbench)["total"][0] == "2")
    table.item(list(read_rows(workbench)).index("tokens"), 3).setText("100")
    wait(lambda: any("Valid sizes" in item.message for item in workbench.model_pane.shapes.problems.findings))
