"""Packages TRT Studio for this system: python packaging/build.py [FOLDER]. The default folder is dist."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

HERE = Path(__file__).absolute().parent
ICON = HERE.parent / "resources/icon.svg"


def write_icon(path: Path) -> None:
    reader = QImageReader(str(ICON))
    reader.setScaledSize(QSize(256, 256))
    if not reader.read().save(str(path)):
        sys.exit(f"Qt could not convert {ICON}: {reader.errorString()}")


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        write_icon(Path(work, "icon.ico"))
        flags = ["--noconfirm", "--log-level=WARN", f"--workpath={work}", f"--distpath={folder}"]
        subprocess.run([sys.executable, "-m", "PyInstaller", *flags, HERE / "trtstudio.spec"], check=True)
    if sys.platform == "linux":
        shutil.copy(HERE / "trtstudio.desktop", folder / "trtstudio")
        shutil.copy(ICON, folder / "trtstudio/trtstudio.svg")
    print(folder / "trtstudio")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() if sys.argv[1:] else HERE.parent / "dist")
