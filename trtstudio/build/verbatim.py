"""Builds with the application's own options, and puts the files where those options say.

The provider runs in an empty mirror of the file system. So it cannot pass off an engine that was already there, and
nothing reaches the real folders until it is whole and proven.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from trtstudio.build.engine_files import require_complete_context, require_complete_engines
from trtstudio.build.job import Recipe, Result
from trtstudio.build.process import WorkerError
from trtstudio.build.provider import ProviderLog, profile_options, run_provider
from trtstudio.build.sessions import session_spec
from trtstudio.build.validator import Validator
from trtstudio.cache import records
from trtstudio.cache.manifest import Proof
from trtstudio.cache.names import ENGINE_SUFFIXES, timing_cache_name
from trtstudio.errors import BuildError, InputError
from trtstudio.files import file_digest, reading, replacing, to_trash
from trtstudio.options.table import Value

_CACHE_PATH, _TIMING_PATH = "trt_engine_cache_path", "trt_timing_cache_path"
_LOADING = (
    "device_id",
    "trt_extra_plugin_lib_paths",
    "trt_onnx_model_folder_path",
    "trt_weight_stripped_engine_enable",
)


@dataclass(frozen=True)
class VerbatimDraft:
    files: dict[Path, Path]
    """Each file in the mirror, by its real path."""
    proof: Proof
    notes: list[str]


class _Mirror:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._anchors: list[str] = []

    def of(self, path: Path) -> Path:
        if path.anchor not in self._anchors:
            self._anchors.append(path.anchor)
        return self._folder.joinpath(str(self._anchors.index(path.anchor)), *path.parts[1:])

    def real_files(self) -> dict[Path, Path]:
        roots = {Path(anchor): self._folder / str(index) for index, anchor in enumerate(self._anchors)}
        return {
            anchor / path.relative_to(root): path
            for anchor, root in roots.items()
            for path in sorted(root.rglob("*"))
            if path.is_file()
        }


def make(validator: Validator) -> VerbatimDraft:
    recipe, workspace, layout = validator.recipe, validator.workspace, validator.recipe.layout
    mirror = _Mirror(workspace.folder / "mirror")
    borrowed = _furnish(mirror, recipe)
    cwd = mirror.of(layout.cwd)
    options = _options(mirror, recipe) | workspace.data_options
    blob, cuda = recipe.model.source.is_blob, recipe.settings.uses_cuda
    session = session_spec(workspace.model_file, options, "tensorrt", blob=blob, cuda=cuda)
    log = run_provider(validator, session, cwd)
    _require_engines(mirror, recipe, log)

    notes, proof = [], None
    context = mirror.of(layout.context_model) if layout.context_model else None
    if context and not log.is_whole:
        notes.append(f"{log.split_text()} The provider's context model for that is wrong, so it was not kept.")
    elif context:
        loading = {key: value for key, value in options.items() if key in _LOADING}
        try:
            spec = session_spec(context, loading, "tensorrt", blob=False, cuda=False)
            proof = validator.validate(spec, workspace.subfolder("elsewhere"))
        except WorkerError as error:
            raise BuildError(
                f"The provider's context model does not work: {error.cause}", "Turn off trt_dump_ep_context_model."
            ) from None
    if proof is None:
        proof = validator.validate(session, cwd)
        if context:
            context.unlink(missing_ok=True)

    # Validation runs the provider again, which may rewrite its files.
    _require_engines(mirror, recipe, log)
    return VerbatimDraft(
        {real: path for real, path in mirror.real_files().items() if real not in borrowed}, proof, notes
    )


def _require_engines(mirror: _Mirror, recipe: Recipe, log: ProviderLog) -> None:
    layout = recipe.layout
    if layout.caches_engines:
        engines = [path for path in mirror.real_files().values() if path.name.endswith(ENGINE_SUFFIXES)]
        require_complete_engines(engines, log.engines)
    elif not log.is_whole:
        raise BuildError(
            f"{log.split_text()} A context model cannot hold that, so no engine would be saved.",
            "Turn on trt_engine_cache_enable.",
        )
    if layout.context_model and log.is_whole:
        require_complete_context(mirror.of(layout.context_model))


def _furnish(mirror: _Mirror, recipe: Recipe) -> set[Path]:
    """Gives the mirror the folders that really exist, and the files that the provider reads."""
    layout = recipe.layout
    wanted = [*layout.created, *([layout.context_model.parent] if layout.context_model else [])]
    for folder in (layout.cwd, *(one for path in wanted for one in (path, path.parent) if one.is_dir())):
        mirror.of(folder).mkdir(parents=True, exist_ok=True)
    borrowed: set[Path] = set()
    copies: dict[Path, Path] = {}
    if layout.timing_folder and (timing := layout.timing_folder / timing_cache_name(recipe.versions.sm)).is_file():
        copies[timing] = timing
    if recipe.model.source.is_blob:
        # Before 1.21, ONNX Runtime looks for a blob's external data only in the working directory.
        copies |= {layout.cwd / name: path for name, path in recipe.model.external_files.items()}
        borrowed |= {layout.cwd / name for name in recipe.model.external_files}
    for place, original in copies.items():
        mirror.of(place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, mirror.of(place))
    return borrowed


def _options(mirror: _Mirror, recipe: Recipe) -> dict[str, Value]:
    options: dict[str, Value] = {}
    for option, value in recipe.settings.chosen:
        if option.type in ("file", "files", "folder") and option.key not in _get_output_paths(recipe):
            value = ";".join(str(recipe.get_snapshot_path(path)) for path in recipe.option_files(option.key))
        if option.reaches_worker:
            options[option.key] = value
    options |= _redirect_output_paths(mirror, recipe)
    return options | (profile_options(recipe.profiles) if recipe.settings.shapes else {})


def _get_output_paths(recipe: Recipe) -> dict[str, Path | None]:
    layout = recipe.layout
    return {
        _CACHE_PATH: layout.engine_folder,
        _TIMING_PATH: layout.timing_folder,
        "trt_ep_context_file_path": layout.context_model,
    }


def _redirect_output_paths(mirror: _Mirror, recipe: Recipe) -> dict[str, Value]:
    """The mirror has no symbolic links, so only a relative path without '..' means the same there."""
    paths = _get_output_paths(recipe)
    given = {key: Path(str(recipe.settings[key])) for key in paths}
    keys = [key for key, path in given.items() if path.anchor or ".." in path.parts]
    if _CACHE_PATH in keys and recipe.layout.timing_folder:
        # It defaults to the cache path as given, which can lead elsewhere than the engines.
        keys.append(_TIMING_PATH)
    redirected = {key: mirror.of(paths[key] or recipe.layout.cwd / "unused") for key in keys}
    for path in redirected.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    return {key: str(path) for key, path in redirected.items()}


def publish(recipe: Recipe, draft: VerbatimDraft) -> Result:
    layout, files = recipe.layout, list(draft.files)
    if path := next(filter(recipe.is_input_file, files), None):
        raise InputError(f"The provider would overwrite {path}, an input of this build.", "Change the path options.")
    notes = draft.notes + _replace_files(draft.files, recipe)
    entry = layout.context_model if layout.context_model in files else None
    return Result(
        recipe.model.name, layout.cwd, False, "tensorrt", files, entry, draft.proof, notes, recipe.identity.shapes
    )


def _replace_files(written: dict[Path, Path], recipe: Recipe) -> list[str]:
    changed = [real for real, path in written.items() if not real.is_file() or file_digest(real) != file_digest(path)]
    replaced = [real for real in changed if real.exists() and real.suffix != ".timing"]
    # The old files all go first: a missing engine is rebuilt, but a new profile beside an old engine is believed.
    for real in replaced:
        to_trash(real)
    for real in sorted(changed, key=lambda path: path.suffix == ".onnx"):
        with reading(written[real]) as file, replacing(real) as out:
            shutil.copyfileobj(file, out)
    for real in written:
        if ".engine" in real.name or real == recipe.layout.context_model:
            records.record(real, recipe.identity)
            if recipe.model.source.path:
                records.record_source(real, recipe.model.source.path)
    return [
        f"{real.name} was already there. It was built afresh, and the old file is in the trash." for real in replaced
    ]
