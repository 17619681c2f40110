"""Every removed file is in the trash, and can be restored from it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

import trtstudio
from tests.context_models import TRUNCATED_ENGINE, write_files
from trtstudio.cache import prune
from trtstudio.files import to_trash

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads a freedesktop.org trash")


def read_trash(trash):
    """The content of each trashed file, by the path that it would be restored to."""
    contents = {}
    for info_path in trash.glob("info/*"):
        restore_path = unquote(info_path.read_text().splitlines()[1].removeprefix("Path="))
        contents[restore_path] = (trash / "files" / info_path.stem).read_bytes()
    return contents


def write_damaged_engines(count):
    contents = {str(Path(f"cache/{n}/a.engine").absolute()): TRUNCATED_ENGINE[:99] + b"%d" % n for n in range(count)}
    write_files(".", contents)
    return contents


def test_concurrent_prunes_succeed_and_lose_no_file(home):
    expected = write_damaged_engines(600)
    trtstudio.audit("cache")
    command = [sys.executable, "-m", "trtstudio", "prune", "cache", "--yes", "--json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    outcomes = [json.loads(process.communicate()[0]) for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert sum(len(outcome["files"]) for outcome in outcomes) == len(expected)
    assert read_trash(home / "Trash") == expected


def test_prune_skips_file_that_another_process_removes_first(home, monkeypatch):
    expected, root = write_damaged_engines(2), Path("cache").absolute()
    plan = prune.choose(root, trtstudio.audit(root), prune.Criteria(["damaged"]))

    def lose_race(path):
        to_trash(path)
        to_trash(path)

    monkeypatch.setattr(prune, "to_trash", lose_race)
    assert prune.carry_out(plan) == prune.Pruning([])
    assert read_trash(home / "Trash") == expected


def test_trash_keeps_both_files_when_another_process_takes_the_name_first(home, monkeypatch):
    expected = write_damaged_engines(2)
    first, second = map(Path, expected)
    to_trash(second)
    checked_paths, lexists = {str(first)}, os.path.lexists

    def get_outdated_existence(path):
        """The first check of each path in the trash is answered as it was before the other process's move."""
        is_repeated = os.fsdecode(path) in checked_paths
        checked_paths.add(os.fsdecode(path))
        return is_repeated and lexists(path)

    monkeypatch.setattr(os.path, "lexists", get_outdated_existence)
    to_trash(first)
    assert read_trash(home / "Trash") == expected


def test_trash_name_lookups_do_not_grow_with_files_of_equal_name(monkeypatch):
    lookups, lexists = [], os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: lookups.append(path) or lexists(path))
    for path in write_damaged_engines(100):
        to_trash(Path(path))
    assert 100 <= len(lookups) <= 500


def test_trash_takes_a_name_of_maximum_length(home):
    path = Path("n" * 248 + ".engine").absolute()
    path.write_bytes(b"content")
    to_trash(path)
    assert read_trash(home / "Trash") == {str(path): b"content"}


def test_trash_of_another_volume_stores_a_relative_path(tmp_path, monkeypatch):
    # /proc stands for a home directory on another device; nothing is written to it.
    monkeypatch.setattr("send2trash.plat_other.HOMETRASH_B", b"/proc/Trash")
    monkeypatch.setattr("send2trash.plat_other.find_mount_point", lambda _: bytes(tmp_path))
    write_files(tmp_path, {"cache/a.engine": b"content"})
    to_trash(tmp_path / "cache/a.engine")
    assert read_trash(tmp_path / f".Trash-{os.getuid()}") == {"cache/a.engine": b"content"}
