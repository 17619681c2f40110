"""The manual's examples are run, and its trees, links and tables are checked."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.models import H100
from trtstudio.cli.parser import COMMANDS, command_parser
from trtstudio.model.sample import write_sample
from trtstudio.options.presets import known_presets, parse_preset

ROOT = Path(__file__).parent.parent
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


def blocks(page, kind):
    """Each fenced block whose first line matches `kind`, with what follows the kind on that line."""
    return re.findall(rf"(?ms)^```{kind}(.*?)\n(.*?)^```$", PAGES[page])


def pages_with(kind):
    return pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, kind)))


@pytest.fixture
def sample(monkeypatch):
    shutil.copy(write_sample(), "model.onnx")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "110")


@pages_with("console")
def test_commands_print_what_is_shown(page, sample):
    """Each line shown must be printed, with … for any text. A command must succeed, unless `echo $?` follows."""
    text = "".join(block for _, block in blocks(page, "console")).replace("\\\n", "")
    for step in re.split(r"(?m)^\$ (?!echo \$\?)", text)[1:]:
        step, _, status = step.partition("$ echo $?\n")
        command, *shown = step.splitlines()
        done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
        assert done.returncode == int(status or 0), f"{command}\n{done.stdout}{done.stderr}"
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(f"(?m)^{pattern}$", done.stdout), f"{command}\n{line}\n{done.stdout}"


@pages_with("sh")
def test_commands_that_need_other_machines_are_well_formed(page):
    for _, block in blocks(page, "sh"):
        subprocess.run(["bash", "-n"], input=block, text=True, check=True)
        for arguments in re.findall(r"(?m)^trtstudio ([^>\n]*)", block):
            assert command_parser().parse_args(shlex.split(arguments, comments=True)).run


def test_python_examples_run(sample):
    code = "".join(block for needs, block in blocks("docs/api.md", "python") if not needs)
    exec(code, names := {})
    assert names["built"].entry.is_file()


@pages_with("tree")
def test_trees_are_what_the_provider_wrote(page):
    for name, block in blocks(page, "tree"):
        folder = H100 / name.strip()
        assert {folder / line for line in block.split()} == {path for path in folder.rglob("*") if path.is_file()}


def test_the_preset_example_is_read():
    ((_, text),) = blocks("docs/formats.md", "toml")
    assert parse_preset(text, "example").settings["trt_max_workspace_size"] == 2**31


def test_the_option_reference_is_current(cli):
    assert cli("options", "--markdown").out == PAGES["docs/options.md"]


def test_every_command_preset_and_page_is_listed():
    assert [name for name in COMMANDS if f"`{name}" not in PAGES["docs/command-line.md"]] == []
    assert [name for name in known_presets() if f"`{name}`" not in PAGES["docs/exports.md"]] == []
    assert [page for page in PAGES if f"({page})" not in PAGES["README.md"]] == ["README.md"]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / (name or Path(page).name)
        assert path.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
