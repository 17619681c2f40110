import json
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests import models
from tests.models import SCALE, SPLIT

pytestmark = pytest.mark.gpu

TIMES_FIVE = [5, 10, 15, 20, 25, 30]
START = """
import json, sys, numpy as np, trtstudio
from concurrent.futures import ThreadPoolExecutor
X = np.arange(1, 7, dtype=np.float32).reshape(1, 3, 2)
answer = lambda session, x=X: session.run(None, {"X": x})[0].ravel().tolist()
"""


@pytest.fixture
def run_export(runtime, tmp_path_factory):
    def run(script, ending=""):
        code = f"""
import runpy, sys, numpy as np
names = runpy.run_path(sys.argv[1])
session = {ending or 'names["session"]'}
shape = session.get_inputs()[0].shape
print(session.run(None, {{"X": np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)}})[0].ravel().tolist())
"""
        command = [runtime.python, "-I", "-c", code, Path(script).absolute()]
        return json.loads(subprocess.check_output(command, cwd=tmp_path_factory.mktemp("elsewhere")).splitlines()[-1])

    return run


@pytest.mark.parametrize("embed", [[], ["--embed"]], ids=["path", "embedded"])
def test_exported_python_runs_unchanged_from_another_directory(build, cli, run_export, embed):
    folder = build(SCALE["v2"], *embed, "--out", 'it\'s "é" out')["folder"]
    for route in ("file", "bytes"):
        Path("load.py").write_text(cli("export", folder, "--to=python", "--from", route).out)
        assert run_export("load.py") == TIMES_FIVE
    cli("export", folder, "--to=python", "--zip=ship.zip")
    shutil.rmtree(folder)
    with zipfile.ZipFile("ship.zip") as archive:
        archive.extractall("shipped")
    assert run_export(next(Path("shipped").glob("*/load.py"))) == TIMES_FIVE


def test_an_exported_preset_runs(cli, run_export):
    Path("load.py").write_text(cli("export", "fast-inference", "--to=python").out)
    assert run_export("load.py", f"names['create_session']({str(SCALE['v2'])!r})") == TIMES_FIVE


def test_the_export_of_a_split_model_compiles_nothing(build, cli, run_export):
    folder = Path(build(SPLIT)["folder"])
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    Path("load.py").write_text(cli("export", folder, "--to=python").out)
    assert run_export("load.py") and {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_five_threads_and_five_processes_cause_one_compile(program):
    code = f"""{START}
phases = []
ask = lambda _: trtstudio.session(sys.argv[1], out="out", progress=phases.append)
with ThreadPoolExecutor(5) as pool:
    answers = list(map(answer, pool.map(ask, range(int(sys.argv[2])))))
print(json.dumps([phases.count("Starting TensorRT"), answers]))
"""
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(lambda threads: program(code, SCALE["v2"], threads), [5, 1, 1, 1, 1, 1]))
    assert sum(compiles for compiles, _ in outcomes) == 1
    assert [one for _, answers in outcomes for one in answers] == [TIMES_FIVE] * 10


def test_five_threads_run_one_session_and_a_new_blob_gets_its_own_engine(program):
    code = f"""{START}
first, second = (trtstudio.session(open(path, "rb").read()) for path in sys.argv[1:])
def work(thread):
    return sum(answer(second, x) == (x * 5).ravel().tolist() for x in (X + thread * 1000 + n for n in range(200)))
with ThreadPoolExecutor(5) as pool:
    print(json.dumps([answer(first), list(pool.map(work, range(5))), first.get_providers()[0]]))
"""
    assert program(code, SCALE["v1"], SCALE["v2"]) == [[2, 4, 6, 8, 10, 12], [200] * 5, "TensorrtExecutionProvider"]


def test_a_shape_outside_the_ranges_leaves_a_shared_build_whole(program):
    code = f"""{START}
session = trtstudio.session(sys.argv[1], out="out")
answers = answer(session, np.tile(np.eye(2, dtype=np.float32), (9, 1, 1)))
print(json.dumps([answers, sorted({{one.verdict for one in trtstudio.audit("out")}})]))
"""
    assert program(code, models.dynamic_split("split.onnx")) == [[16] * 9, ["current"]]


def test_a_shipped_folder_serves_the_build_that_fits(build, program):
    folder = Path(build(SCALE["v2"])["folder"])
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["identity"]["runtime"]["sm"] = "75"
    (other := Path("out/another")).mkdir()
    (other / "manifest.json").write_text(json.dumps(manifest))
    Path("out").rename("shipped")
    assert program(f"{START}print(answer(trtstudio.session('shipped')))") == TIMES_FIVE


def test_a_cluster_proves_a_build_on_its_card(runtime, application, tmp_path_factory):
    from tests.dask_cluster import local_cluster

    sm, folder = runtime.gpus[0].sm, tmp_path_factory.mktemp("cluster")
    with (
        local_cluster(folder, [f"sm{sm}=1"], variables={"TRTSTUDIO_PYTHON": runtime.python}) as cluster,
        cluster.compile(SCALE["v2"], f"--sm={sm}") as process,
    ):
        result = json.loads(process.communicate()[0])
    assert result["proven"] and result["target"] == "tensorrt"
    assert application(result["entry"], {"X": [[[1, 2], [3, 4], [5, 6]]]}) == TIMES_FIVE
