import trtstudio
from tests.models import SCALE
from trtstudio.gui.matrix_dialog import MatrixDialog


def test_matrix_uses_one_target_and_says_which(mock_gpu, bench, monkeypatch):
    workbench, submitted = bench(SCALE["v1"]), []
    monkeypatch.setattr(workbench.builds, "submit", lambda jobs, address: submitted.extend(jobs))
    workbench.compile_for_gpus()
    dialog = workbench.findChild(MatrixDialog)
    dialog.generations.setText("90")
    assert "1 build for the tensorrt target" in dialog.status.text()
    dialog.generations.setText("89, 90")
    assert "2 builds for the rtx target" in dialog.status.text()
    dialog.go.click()
    assert [job.settings for job in submitted] == [trtstudio.settings(target="rtx", sm=sm) for sm in (89, 90)]
