"""Both packaged executables start here. The console one is also the app's own runtime."""

import ctypes
import os
import sys


def keep_bundled_libraries_from_children() -> None:
    """An application's Python, or the file manager, must load its own libraries and not ours."""
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"
    if sys.platform == "win32":
        os.add_dll_directory(sys.prefix)
        ctypes.windll.kernel32.SetDllDirectoryW(None)
    elif original := os.environ.pop("LD_LIBRARY_PATH_ORIG", ""):
        os.environ["LD_LIBRARY_PATH"] = original
    else:
        os.environ.pop("LD_LIBRARY_PATH", None)


if sys.argv[1:] == ["--worker"]:
    from trtstudio.worker.main import main as work

    work()
else:
    from trtstudio.cli.main import main

    keep_bundled_libraries_from_children()
    sys.exit(main())
