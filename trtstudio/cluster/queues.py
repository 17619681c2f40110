"""Removes a client's queues from the scheduler, which otherwise keeps those of a killed process for ever."""

import uuid
from typing import Any

from distributed import SchedulerPlugin

_PREFIX = "trtstudio/"


def create_queue_name(client_id: str) -> str:
    return f"{_PREFIX}{client_id}/{uuid.uuid4().hex}"


class QueueCleanupPlugin(SchedulerPlugin):  # type: ignore[misc]
    name = "trtstudio-queue-cleanup"
    idempotent = True

    def remove_client(self, scheduler: Any, client: str) -> None:
        extension = scheduler.extensions["queues"]
        for queue_name in list(extension.queues):
            if str(queue_name).startswith(_PREFIX) and queue_name.split("/")[1] not in scheduler.clients:
                while queue_name in extension.queues:
                    extension.release(name=queue_name)
