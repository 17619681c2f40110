"""The export formats."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trtstudio.export.commands import write_env, write_perf_test
from trtstudio.export.cpp import write_cpp
from trtstudio.export.csharp import write_csharp
from trtstudio.export.python import write_json, write_python
from trtstudio.export.subject import HEADER, Build, Subject
from trtstudio.export.triton import write_triton
from trtstudio.export.trtexec import write_trtexec
from trtstudio.files import open_output_file, reading
from trtstudio.options.settings import Settings

DEFAULT_SHELL = "powershell" if sys.platform == "win32" else "sh"


@dataclass(frozen=True)
class Format:
    title: str
    write: Callable[[Subject], str]
    file_name: str = ""
    """Empty for a shell script, whose name depends on the shell."""
    knows_rtx: bool = False

    def name_for(self, shell: str) -> str:
        return self.file_name or ("run.sh" if shell == "sh" else "run.ps1")


FORMATS = {
    "python": Format("Python", write_python, "load.py", True),
    "cpp": Format("C++", write_cpp, "trtstudio_session.h", True),
    "csharp": Format("C#", write_csharp, "TrtStudioSession.cs", True),
    "triton": Format("Triton", write_triton, "config.pbtxt"),
    "json": Format("JSON", write_json, "providers.json", True),
    "env": Format("Environment variables", write_env),
    "perf-test": Format("onnxruntime_perf_test", write_perf_test),
    "trtexec": Format("trtexec", write_trtexec),
}


def export(settings: Settings, to: str, build: Build | None = None, shell: str = DEFAULT_SHELL, name: str = "") -> str:
    """With a build, the code that loads it; of `settings`, only what acts at run time then counts.

    Without one, `name` takes the place of the model's in the code's identifiers.
    """
    subject, form = Subject.of(settings, build, shell, name), FORMATS[to]
    if subject.target == "rtx" and not form.knows_rtx:
        subject.notes.append(f"{form.title} cannot express the rtx target. Export to Python, C++, C# or JSON.")
        subject.leave(lambda _: True, "they are for that target")
        return "\n".join(subject.comments("#")) + "\n"
    return form.write(subject)


def save_export(code: str, path: Path) -> None:
    with open_output_file(path, "code export", _is_generated_export) as file:
        file.write(code.encode(errors="surrogateescape"))


def _is_generated_export(path: Path) -> bool:
    with reading(path) as file:
        start = file.read(64).decode(errors="replace").replace("\r\n", "\n")
    return start.startswith((f"# {HEADER}\n", f"// {HEADER}\n", '{\n  "providers": [\n    [\n'))
