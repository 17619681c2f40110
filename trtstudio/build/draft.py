"""A build that is made and proven, and not yet published."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trtstudio.build.job import Recipe
from trtstudio.build.sessions import session_spec
from trtstudio.cache.manifest import Identity, Manifest, Proof
from trtstudio.options.settings import Settings
from trtstudio.options.table import Value, all_options
from trtstudio.options.values import split_list
from trtstudio.worker.protocol import Json


@dataclass(frozen=True)
class Draft:
    layout: Literal["context", "model-and-cache"]
    entry: str
    load_options: dict[str, Value]
    placement: dict[str, int]
    proof: Proof = field(default_factory=lambda: Proof("not-run"))
    notes: list[str] = field(default_factory=list)


def model_copy(recipe: Recipe) -> Path:
    """The provider hashes the file's name, so the copy keeps it; a folder of its own keeps any name apart from ours."""
    return Path("model", recipe.model.source.hashed_name or f"{recipe.slug}.onnx")


def copy_model(recipe: Recipe, folder: Path) -> Path:
    entry = model_copy(recipe)
    for name, content in {entry.name: recipe.model.source.content, **recipe.model.external_files}.items():
        destination = folder / entry.parent / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            destination.write_bytes(content)
        else:
            shutil.copyfile(content, destination)
    return entry


def load_options(build: Draft | Manifest, folder: Path) -> dict[str, Value]:
    """With the paths that are stored relative to the build made absolute."""
    options = dict(build.load_options)
    for key, value in options.items():
        if all_options()[key].type == "folder":
            options[key] = str(folder / str(value))
        elif all_options()[key].type == "files":
            options[key] = ";".join(str(folder / path) for path in split_list(value, ";"))
    return options


def run_time_options(settings: Settings, *, with_addresses: bool) -> dict[str, Value]:
    """What a build leaves out, and a session made from it still needs."""
    return {
        option.key: value
        for option, value in settings.chosen
        if (
            with_addresses and not option.c_only
            if option.type == "address"
            else option.at_run_time or option.provider == "cuda"
        )
    }


def load_spec(recipe: Recipe, build: Draft | Manifest, folder: Path, extra: dict[str, Value] | None = None) -> Json:
    return build_spec(recipe.identity, build, folder, {"device_id": recipe.settings["device_id"]} | (extra or {}))


def build_spec(identity: Identity, build: Draft | Manifest, folder: Path, extra: dict[str, Value]) -> Json:
    is_model = build.layout == "model-and-cache"
    options, cuda = load_options(build, folder) | extra, identity.cuda_fallback
    blob = identity.blob if is_model else identity.refits_at_load
    return session_spec(folder / build.entry, options, identity.target, blob=blob, cuda=is_model and cuda)
