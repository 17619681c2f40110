"""Opens the window, or says why it cannot open."""

import ctypes
import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from trtstudio.errors import StudioError

if TYPE_CHECKING:
    from trtstudio.model.source import Source

_PACKAGES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libfontconfig.so.1": "libfontconfig1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
}
_X11_PACKAGES = {
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
}


def obstacle() -> str:
    """Checked first, because Qt aborts the process when its platform plugin does not load."""
    if sys.platform != "linux":
        return ""
    platform = os.environ.get("QT_QPA_PLATFORM") or (
        "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb" if os.environ.get("DISPLAY") else ""
    )
    if not platform:
        return "There is no display to open a window on."
    missing = []
    for library, package in (_PACKAGES | (_X11_PACKAGES if platform == "xcb" else {})).items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(package)
    return f"Qt lacks system libraries. On Debian or Ubuntu: sudo apt install {' '.join(missing)}" if missing else ""


def run(sources: list["Source"], python: str | None, *, out: str | None = None, compile_at_once: bool = False) -> int:
    from trtstudio.gui.app import run_app

    return run_app(sources, python, out, compile_at_once)


def show(args: Namespace) -> int:
    if problem := obstacle():
        raise StudioError(problem, "`trtstudio --help` lists the commands that need no window.")
    if not args.paths:
        return run([], args.python)
    from trtstudio.model.source import Source

    contents = [sys.stdin.buffer.read() if path == "-" else path for path in args.paths]
    return run([Source.of(content, as_blob=args.as_blob) for content in contents], args.python)
