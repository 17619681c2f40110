"""A real Dask scheduler and two worker processes on loopback, with TLS, building real RTX engines."""

import contextlib
import json
import signal
from pathlib import Path

import psutil
import pytest
from distributed import Client

import trtstudio
from tests import models
from tests.dask_cluster import local_cluster
from tests.models import SCALE, SPLIT
from tests.test_faults import wait_until
from tests.test_snapshot import assert_same_outputs, create_rewriter
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.cluster.client import Connection


@pytest.fixture
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster"), ["sm86=1,sm89=1"] * 2, tls=True) as started:
        yield started


def results(process):
    return [json.loads(line) for line in process.communicate()[0].splitlines()]


def builders(cluster):
    return [child for worker in cluster.workers for child in psutil.Process(worker.pid).children()]


def test_a_matrix_survives_the_death_of_a_worker(cluster):
    matrix = (models.minilm(), models.linear("m/linear.onnx", external="w.bin"), SCALE["v1"], "--sm=86", "--sm=89")
    with cluster.compile(*matrix, "--target=rtx") as process:
        line = next(line for line in process.stderr if line.startswith("model.onnx") and "Building the engine" in line)
        cluster.workers[int(line.split("worker-")[1])].kill()
        built = results(process)
    assert process.returncode == 0 and [one["sm"] for one in built] == [86, 89] * 3
    assert sorted(map(str, Path("out").absolute().iterdir())) == sorted(one["folder"] for one in built)
    audited = trtstudio.audit("out")
    assert len(audited) == 18 and {one.verdict for one in audited} == {"current"}
    assert trtstudio.compile(SCALE["v1"], target="rtx", sm=89, out="out").reused

    next(Path(built[2]["folder"]).glob("*.engine")).write_bytes(b"cut")
    with cluster.compile(*matrix, "--target=rtx") as process:
        assert [one["reused"] for one in results(process)] == [True, True, False, True, True, True]


def test_each_failure_is_explained_and_the_rest_are_built(cluster):
    with cluster.compile(SPLIT, SCALE["v1"], "--as-blob", "--embed", "--sm=89") as process:
        refused, built = results(process)
    with cluster.compile(SCALE["v2"], "--sm=89,90") as process:
        (lacking,) = results(process)
    assert "operator Det" in refused["error"]["cause"]
    assert lacking["error"]["cause"] == "No worker has sm90. The workers offer sm86, sm89."
    assert list(Path("out").absolute().iterdir()) == [Path(built["folder"])]
    with cluster.compile(SCALE["v1"]) as process:
        assert "--sm" in results(process)[0]["error"]["remedy"]
    with cluster.compile(SCALE["v1"], "--sm=89", with_certificates=False) as process:
        assert "certificates" in results(process)[0]["error"]["remedy"]


def test_a_build_ends_with_its_client(cluster):
    with cluster.compile(models.minilm(), "--sm=89") as process:
        next(line for line in process.stderr if "Parsing the model" in line)
        (builder,) = builders(cluster)
        builder.suspend()
        process.kill()
    wait_until(lambda: not builders(cluster))
    with cluster.compile(SCALE["v1"], "--sm=89") as process:
        assert [Path(one["folder"]) for one in results(process)] == list(Path("out").absolute().iterdir())


@pytest.fixture
def plain_cluster(mock_gpu, tmp_path_factory):
    """One worker with the mock's sm90 GPU, which also offers sm89."""
    with local_cluster(tmp_path_factory.mktemp("cluster"), ["sm89=1,sm90=1"]) as started:
        yield started


def test_killed_client_leaves_no_queue(plain_cluster):
    with Client(plain_cluster.address, set_as_default=False) as client:

        def list_queues():
            return client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.extensions["queues"].queues))

        with plain_cluster.compile(SCALE["v1"], "--sm=90") as process:
            next(line for line in process.stderr if "Starting TensorRT" in line)
            process.send_signal(signal.SIGSTOP)
            queue_names = list_queues()
            process.kill()
        assert queue_names
        wait_until(lambda: not list_queues())


def test_cluster_command_uses_one_target(plain_cluster):
    with plain_cluster.compile(SCALE["v1"], "--sm=89,90") as process:
        out, err = process.communicate()
    built, refused = map(json.loads, out.splitlines())
    assert "All 2 builds use the rtx target." in err
    assert built["target"] == "rtx" and "cannot build for sm90" in refused["error"]["cause"]


def test_cluster_gets_the_bytes_that_were_digested(plain_cluster):
    path = models.linear("m.onnx")
    rewriter = create_rewriter(path, models.linear("other.onnx", seed=1).read_bytes(), "Receiving", "Sending")
    job = Job.of(trtstudio.Source.of(path), trtstudio.settings(sm=90), "out")
    with contextlib.closing(Connection(plain_cluster.address)) as connection:
        result = connection.run(job, Monitor(rewriter))
    assert_same_outputs(trtstudio.session(result.folder), path)
