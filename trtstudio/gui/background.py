"""Work that runs off the window's thread."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from trtstudio.build.monitor import Monitor
from trtstudio.errors import CancelledError, StudioError

T = TypeVar("T")
_Request = tuple[Callable[[Monitor], Any], Callable[[Any], object], Callable[[StudioError], object] | None]


class Relay(QObject):
    """Carries a value from any thread to `receive`, on the window's thread."""

    _sent = Signal(object)

    def __init__(self, parent: QObject, receive: Callable[[Any], object]) -> None:
        super().__init__(parent)
        self._receive = receive
        self._sent.connect(self._deliver)

    def send(self, value: object) -> None:
        # Wrapped, or Qt would copy a dictionary into one of its own. The window may have closed meanwhile.
        with contextlib.suppress(RuntimeError):
            self._sent.emit(lambda: value)

    def _deliver(self, value: Callable[[], object]) -> None:
        self._receive(value())


class Latest(QObject):
    """Runs one request at a time. Of those that arrive meanwhile, only the newest runs next."""

    def __init__(self, parent: QObject, *, show_outdated: bool = False) -> None:
        """With `show_outdated`, an answer is delivered though a newer request waits, so a stream cannot starve it."""
        super().__init__(parent)
        self._show_outdated = show_outdated
        self._relay = Relay(self, self._finish)
        self._monitor: Monitor | None = None
        self._thread: threading.Thread | None = None
        self._waiting: _Request | None = None

    @property
    def is_busy(self) -> bool:
        return self._monitor is not None

    def request(
        self,
        work: Callable[[Monitor], T],
        done: Callable[[T], object],
        failed: Callable[[StudioError], object] | None = None,
    ) -> None:
        self._waiting = work, done, failed
        if not self.is_busy:
            self._start()

    def cancel(self) -> None:
        self._waiting = None
        if self._monitor:
            self._monitor.cancelled.set()

    def close(self) -> None:
        """Gives a worker time to be killed and its temporary files removed."""
        self.cancel()
        if self._thread:
            self._thread.join(1)

    def _start(self) -> None:
        if request := self._waiting:
            self._waiting, self._monitor = None, Monitor()
            self._thread = threading.Thread(target=self._run, args=(request, self._monitor), daemon=True)
            self._thread.start()

    def _run(self, request: _Request, monitor: Monitor) -> None:
        try:
            self._relay.send((request, request[0](monitor), None))
        except Exception as error:
            self._relay.send((request, None, error))

    def _finish(self, outcome: tuple[_Request, object, Exception | None]) -> None:
        (_, done, failed), result, error = outcome
        was_cancelled = self._monitor is not None and self._monitor.cancelled.is_set()
        is_wanted = not was_cancelled and (self._show_outdated or self._waiting is None)
        self._monitor = None
        self._start()
        if not is_wanted or isinstance(error, CancelledError):
            return
        if error is None:
            done(result)
        elif failed and isinstance(error, StudioError):
            failed(error)
        else:
            raise error
