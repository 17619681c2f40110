"""Partial files of killed and concurrent writers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from trtstudio.files import replacing, write_whole

KILLED_WRITER = """
import contextlib, os, pathlib, sys
from trtstudio.files import replacing
stack = contextlib.ExitStack()
for index in range(int(sys.argv[1])):
    file = stack.enter_context(replacing(pathlib.Path(f"output/{index}.zip")))
    file.write(b"partial")
    file.flush()
os._exit(9)
"""


@pytest.mark.parametrize("writer_count", [1, 3])
def test_next_write_removes_partial_files_of_killed_writers(writer_count):
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, str(writer_count)]).returncode == 9
    assert sum(path.read_bytes() == b"partial" for path in Path("output").iterdir()) == writer_count
    write_whole(Path("output/0.zip"), b"complete")
    assert [path.name for path in Path("output").iterdir()] == ["0.zip"]


def test_write_keeps_partial_files_of_live_writers():
    with ExitStack() as stack:
        for index in range(40):
            stack.enter_context(replacing(Path(f"output/{index}"))).write(b"%d" % index)
        write_whole(Path("output/0"), b"replaced later")
    assert {path.name: path.read_text() for path in Path("output").iterdir()} == {str(i): str(i) for i in range(40)}


def test_concurrent_writers_never_exchange_contents():
    def write_file(index):
        write_whole(Path(f"output/{index}"), b"%d" % index)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_file, range(400)))
    assert {path.name: path.read_text() for path in Path("output").iterdir()} == {str(i): str(i) for i in range(400)}


def test_write_does_not_list_the_directory(monkeypatch):
    write_whole(Path("output/first"), b"")
    with monkeypatch.context() as patch:
        for name in ("scandir", "listdir"):
            patch.setattr(os, name, lambda *_: pytest.fail("the directory was listed"))
        write_whole(Path("output/second"), b"content")
    assert Path("output/second").read_bytes() == b"content"
