"""A cluster that is connected to when its first job runs. Dask is an extra, so it is imported only then."""

import importlib.util
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trtstudio.build.job import Job, Result
from trtstudio.build.matrix import assign_target, choose_target
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import IS_PACKAGED
from trtstudio.errors import InputError
from trtstudio.options.table import Target

if TYPE_CHECKING:
    from trtstudio.cluster.client import Connection


class Cluster:
    def __init__(self, address: str, jobs: Sequence[Job]) -> None:
        """`jobs` are those of one command, which share a target."""
        self._address, self._jobs = address, jobs
        self._target: Target | None = None
        self._lock = threading.Lock()
        self._connection: Connection | InputError | None = None

    def connect(self) -> "Connection":
        """A failure is remembered, so that a queue of jobs waits for it once."""
        with self._lock:
            if self._connection is None:
                try:
                    self._connection = _connect(self._address)
                except InputError as error:
                    self._connection = error
        if isinstance(self._connection, InputError):
            raise self._connection
        return self._connection

    def get_target(self) -> Target:
        connection = self.connect()
        with self._lock:
            self._target = self._target or choose_target(self._jobs, connection.list_runtimes)
            return self._target

    def run(self, job: Job, monitor: Monitor) -> Result:
        monitor.phase("Connecting to the cluster")
        return self.connect().run(assign_target(job, self.get_target()) if len(self._jobs) > 1 else job, monitor)

    def close(self) -> None:
        if self._connection and not isinstance(self._connection, InputError):
            self._connection.close()


def _connect(address: str) -> "Connection":
    if not importlib.util.find_spec("distributed"):
        how = "Use a TRT Studio that pip installed" if IS_PACKAGED else "Install TRT Studio"
        raise InputError("A cluster needs Dask, which is not installed.", f"{how} with its cluster extra.")
    from trtstudio.cluster.client import Connection

    return Connection(address)
