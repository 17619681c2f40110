"""How a running job reports its progress, and how it is stopped."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from trtstudio.errors import CancelledError, explained

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Monitor:
    phase: Callable[[str], object] = lambda _: None
    log: Callable[[str], object] = lambda _: None
    cancelled: threading.Event = field(default_factory=threading.Event)
    guards: tuple[Callable[[], object], ...] = ()
    """Called while waiting; each stops the job by raising."""

    def check(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError
        for guard in self.guards:
            guard()

    def guarded(self, guard: Callable[[], object]) -> "Monitor":
        return replace(self, guards=(*self.guards, guard))

    def about(self, subject: str) -> "Monitor":
        return replace(self, phase=lambda text: self.phase(f"{subject}: {text}"))

    @contextmanager
    def holding(self, lock_file: Path, waiting_for: str) -> Iterator[None]:
        """Holds a lock against other threads and processes; the wait can be cancelled."""
        from filelock import FileLock, Timeout

        lock = FileLock(lock_file)
        is_announced = False
        with explained(f"lock {lock_file}"):
            while not lock.is_locked:
                self.check()
                try:
                    lock.acquire(POLL_SECONDS)
                except Timeout:
                    if not is_announced:
                        self.phase(f"Waiting for {waiting_for}")
                    is_announced = True
        try:
            yield
        finally:
            lock.release()
