"""The one table of options. The form, the command line, validation and the reference all read it."""

import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Literal

import msgspec

from trtstudio.errors import InputError
from trtstudio.folders import resource
from trtstudio.text import closest, version_tuple

Value = bool | int | str
Target = Literal["tensorrt", "rtx"]
Provider = Literal["tensorrt", "cuda", "rtx", "session"]
OptionType = Literal[
    "bool", "int", "size", "address", "choice", "text", "file", "files", "folder", "operators", "shapes"
]

TARGETS: tuple[Target, ...] = ("tensorrt", "rtx")
PROVIDER_TITLES: dict[Provider, str] = {
    "tensorrt": "TensorRT provider",
    "cuda": "CUDA provider",
    "rtx": "TensorRT-RTX provider",
    "session": "Session",
}


@dataclass(frozen=True)
class Option:
    key: str
    """Unique in the table; `name` is what the provider calls it."""
    name: str
    provider: Provider
    label: str
    group: str
    type: OptionType
    default: Value
    summary: str
    details: str
    blob: str = ""
    choices: tuple[str, ...] = ()
    minimum: int = 0
    maximum: int = 2**31 - 1
    pattern: str = ""
    example: str = ""
    since: str = ""
    env: str = ""
    needs: tuple[str, ...] = ()
    """It has no effect unless one of these is set."""
    changes_engine: bool = False
    in_file_name: str = ""
    ignored: str = ""
    c_only: bool = False
    derived: bool = False
    """A build sets it itself; the user's value counts only in verbatim mode."""
    at_run_time: bool = False
    """It acts when the application runs the engine, so a build leaves it out."""
    provider_only: bool = False
    """It acts when the RTX provider compiles inside the application, which an offline build does not."""
    runs_code: bool = False
    also_rtx: bool = False
    """A TensorRT provider option that an offline build for the rtx target follows too."""

    def serves(self, target: Target) -> bool:
        if self.key == "device_id" or self.also_rtx:
            return True
        return (self.provider == "rtx") == (target == "rtx")

    def is_missing_in(self, ort_version: str) -> bool:
        return bool(ort_version) and version_tuple(ort_version) < version_tuple(self.since)

    @property
    def reaches_worker(self) -> bool:
        return not (self.c_only or self.at_run_time or self.type == "address")

    @property
    def explanation(self) -> str:
        paragraphs = [self.details, " ".join(self._effects())]
        if self.blob:
            paragraphs.append(f"For a blob: {self.blob}")
        return "\n\n".join(paragraphs)

    def _effects(self) -> list[str]:
        if self.in_file_name:
            engine = "changes the engine" if self.changes_engine else "leaves the engine as it is"
            effects = [f"It {engine}, and shows in the file name as {self.in_file_name}."]
        elif self.changes_engine and self.provider == "tensorrt" and self.type != "shapes":
            effects = ["It changes the engine but not the file name, so the provider's cache keeps the old engine."]
        elif self.changes_engine:
            effects = ["It changes the engine, not the file name."]
        else:
            effects = ["It changes neither the engine nor its file name."]
        facts = {
            f"It needs {' or '.join(self.needs)}.": self.needs,
            f"Ignored: {self.ignored}": self.ignored,
            "Only the C API takes it; Python rejects the key.": self.c_only,
            "TRT Studio's builds set it themselves; your value counts in verbatim mode.": self.derived,
            "It acts when your application runs the engine, so builds leave it out.": self.at_run_time,
            "It acts only when the provider compiles inside your application.": self.provider_only,
            "Builds for the rtx target follow it too.": self.also_rtx,
            "The library is code, and runs with your rights.": self.runs_code,
            f"Since ONNX Runtime {self.since}.": self.since,
            f"Environment variable: {self.env}.": self.env,
        }
        return effects + [sentence for sentence, applies in facts.items() if applies]


@cache
def all_options() -> dict[str, Option]:
    options = {}
    for provider, title in PROVIDER_TITLES.items():
        for name, fields in tomllib.loads(resource(f"options/{provider}.toml").read_text("utf-8")).items():
            is_unique = provider in ("tensorrt", "session") or name.startswith("nv_")
            key = name if is_unique else f"{provider}.{name}"
            default = {"bool": False, "int": 0, "size": 0, "address": 0}.get(fields["type"], "")
            given = {"key": key, "name": name, "provider": provider, "group": title}
            given["default"] = fields.get("choices", [default])[0]
            options[key] = msgspec.convert(given | fields, Option)
    return options


def find_option(key: str) -> Option:
    """By key, or by the provider's own name where only one provider has it."""
    options = all_options()
    if key in options:
        return options[key]
    namesakes = [option for option in options.values() if option.name == key]
    if len(namesakes) == 1:
        return namesakes[0]
    if namesakes:
        keys = " or ".join(option.key for option in namesakes)
        raise InputError(f"Several providers have an option {key!r}.", f"Write {keys}.")
    guess = suggest_key(key)
    raise InputError(
        f"There is no option {key!r}.", f"Did you mean {guess}?" if guess else "`trtstudio options` lists them all."
    )


def suggest_key(word: str) -> str | None:
    options = all_options()
    containing = [key for key in options if len(word) > 3 and word.lower() in key]
    return closest(word, options) or closest(f"trt_{word}", options) or min(containing, key=len, default=None)
