"""A Dask scheduler and workers as separate processes on loopback. Each has folders of its own."""

import contextlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass
class Started:
    address: str
    certificates: dict
    scheduler: subprocess.Popen
    workers: list

    def compile(self, *arguments, with_certificates=True):
        command = [sys.executable, "-m", "trtstudio", "compile", *arguments, "--out=out", "--json"]
        environment = os.environ | (self.certificates if with_certificates else {})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, "--cluster", self.address], env=environment, **pipes)


def _certificates(folder):
    """The variables and the command of docs/cluster.md."""
    key, certificate = str(folder / "cluster.key"), str(folder / "cluster.pem")
    command = "openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=trtstudio".split()  # noqa: SIM905
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    variables = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        variables |= {f"TLS__{role}__CERT": certificate, f"TLS__{role}__KEY": key}
    return {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in variables.items()}


@contextlib.contextmanager
def local_cluster(folder, resources, *, tls=False, variables=None):
    certificates = _certificates(folder) if tls else {}
    common = ["--protocol", "tls" if tls else "tcp", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    common += ["--no-dashboard", "--scheduler-file", folder / "scheduler.json"]
    with contextlib.ExitStack() as stack:

        def start(name, *arguments):
            (home := folder / name).mkdir()
            environment = os.environ | certificates | {"TRTSTUDIO_HOME": str(home), "TMPDIR": str(home)}
            log = stack.enter_context((home / "log").open("w"))
            command = [sys.executable, "-m", "dask", *arguments, *common]
            process = subprocess.Popen(command, env=environment | (variables or {}), cwd=home, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "scheduler", "--port=0")
        workers = [
            start(f"worker-{at}", "worker", f"--name=worker-{at}", f"--resources={one}", "--nthreads=1", "--no-nanny")
            for at, one in enumerate(resources)
        ]
        logs = [folder / f"worker-{at}/log" for at in range(len(workers))]
        deadline = time.monotonic() + 90
        while not all("Registered to" in log.read_text() for log in logs):
            assert time.monotonic() < deadline, [log.read_text() for log in folder.glob("*/log")]
            time.sleep(0.1)
        yield Started(json.loads((folder / "scheduler.json").read_text())["address"], certificates, scheduler, workers)
