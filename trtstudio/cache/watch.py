"""Keeps a folder's listing current."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from trtstudio.cache.scan import Listing, scan

_SETTLE_SECONDS = 0.02
_LOOK_AGAIN_SECONDS = 1.0
# Reading causes events too, so only these are heard, or each scan would cause the next.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]


class FolderWatch(events.FileSystemEventHandler):
    """Calls `on_change` from its own thread, first with what is there and then whenever that differs."""

    def __init__(self, root: Path, on_change: Callable[[Listing], object]) -> None:
        self._root = root
        self._on_change = on_change
        self._stirred = threading.Event()
        self._is_stopping = False
        self._observer: BaseObserver | None = None
        self._thread = threading.Thread(target=self._run, name="folder-watch", daemon=True)
        self._thread.start()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._stirred.set()

    def stop(self) -> None:
        """Does not wait: a scan of a dead network share may never return."""
        self._is_stopping = True
        self._stirred.set()

    def _run(self) -> None:
        listing, watched = None, None
        while not self._is_stopping:
            self._stirred.clear()
            # A folder that is deleted and made again is a new folder, on which the old watch is silent.
            if (identity := self._identity()) != watched or not self._is_watching():
                self._observe(identity is not None)
                watched = identity
            started = time.monotonic()
            latest = scan(self._root, listing)
            cost = time.monotonic() - started
            if latest != listing and not self._is_stopping:
                self._on_change(latest)
            listing = latest
            # Network shares send no events and the system can run out of watches, so we also look unprompted.
            if self._stirred.wait(max(_LOOK_AGAIN_SECONDS, 30 * cost)):
                time.sleep(_SETTLE_SECONDS)
        self._observe(False)

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = self._root.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _is_watching(self) -> bool:
        return self._observer is None or all(emitter.is_alive() for emitter in self._observer.emitters)

    def _observe(self, should_watch: bool) -> None:
        if self._observer:
            self._observer.stop()
            self._observer = None
        if should_watch:
            with contextlib.suppress(OSError):
                observer = Observer()
                observer.schedule(self, str(self._root), recursive=True, event_filter=_CHANGES)
                observer.start()
                self._observer = observer
