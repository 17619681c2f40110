"""Moves files to a freedesktop.org trash.

Send2Trash locates the trash here, but does not do the move. It tests "name 1", "name 2" and so on, and then renames:
that takes quadratic time for files of equal name, and lets two processes overwrite each other's file.
"""

import errno
import os
import secrets
import shutil
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from send2trash import plat_other  # type: ignore[attr-defined]

_INFO_SUFFIX = ".trashinfo"
_MAX_NAME_BYTES = 255 - len(_INFO_SUFFIX)


def move_to_trash(path: Path) -> None:
    path = Path(os.path.realpath(path.parent), path.name)
    home_trash = Path(os.fsdecode(plat_other.HOMETRASH_B))
    home_device = next(parent for parent in (home_trash, *home_trash.parents) if parent.exists()).stat().st_dev
    if path.parent.stat().st_dev == home_device:
        _move_entry(path, home_trash, path)
    else:
        mount_point = plat_other.find_mount_point(bytes(path.parent))
        _move_entry(path, _find_volume_trash(mount_point), path.relative_to(os.fsdecode(mount_point)))


def _find_volume_trash(mount_point: bytes) -> Path:
    try:
        return Path(os.fsdecode(plat_other.find_ext_volume_trash(mount_point)))
    except FileExistsError:
        # Another process created the directory first.
        return Path(os.fsdecode(plat_other.find_ext_volume_trash(mount_point)))


def _move_entry(path: Path, trash: Path, restore_path: Path) -> None:
    for directory in (trash, trash / "files", trash / "info"):
        directory.mkdir(0o700, parents=True, exist_ok=True)
    name = _reserve_name(trash, path.name)
    info_path, destination = trash / "info" / (name + _INFO_SUFFIX), trash / "files" / name
    try:
        deletion_date = datetime.now().isoformat(timespec="seconds")
        info_path.write_text(f"[Trash Info]\nPath={quote(bytes(restore_path))}\nDeletionDate={deletion_date}\n")
        try:
            path.rename(destination)
        except OSError as error:
            # A bind mount has the same device number, but cannot be renamed across.
            if error.errno != errno.EXDEV:
                raise
            shutil.move(path, destination)
    finally:
        if not os.path.lexists(destination):
            info_path.unlink(missing_ok=True)


def _reserve_name(trash: Path, original_name: str) -> str:
    """Creating the info file exclusively is the specification's lock on a name."""
    name = original_name
    while True:
        if len(os.fsencode(name)) <= _MAX_NAME_BYTES and not os.path.lexists(trash / "files" / name):
            try:
                (trash / "info" / (name + _INFO_SUFFIX)).touch(0o600, exist_ok=False)
            except FileExistsError:
                pass
            else:
                return name
        # A character is at most 4 bytes, so this is always within _MAX_NAME_BYTES.
        original = Path(original_name)
        name = f"{original.stem[:40]}.{secrets.token_hex(6)}{original.suffix[:16]}"
