"""Gives a refittable build's engine the weights of a retrained model."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from trtstudio.build.job import Job, Recipe
from trtstudio.build.process import run_worker
from trtstudio.build.validator import Validator
from trtstudio.cache.manifest import MANIFEST, WEIGHT_LIST, Identity, Manifest, altered_files, read_manifest
from trtstudio.cache.payload import save_engine
from trtstudio.errors import InputError
from trtstudio.model.reader import Model
from trtstudio.model.tensors import all_graphs
from trtstudio.model.weights import float_weights, structure_digest, weight_digest
from trtstudio.options.presets import document_settings, libraries
from trtstudio.worker.protocol import Json

# The parser copies their inputs after the first into the layer, even if another node keeps those refittable.
_PARAMETER_OPERATORS = ("Clip", "Resize", "Upsample", "Pad", "Range", "NonMaxSuppression")


@dataclass(frozen=True)
class WeightList:
    structure: str
    digests: dict[str, str]
    original_structure: str = ""
    """The model's own, where the engine was built from a converted copy."""


def list_weights(recipe: Recipe, folder: Path) -> WeightList:
    model, original = recipe.model, recipe.original_model
    digests = {name: weight_digest(weight, model.source) for name, weight in float_weights(model).items()}
    original_structure = structure_digest(original) if original else ""
    weights = WeightList(structure_digest(model), digests, original_structure)
    (folder / WEIGHT_LIST).write_bytes(msgspec.json.encode(weights))
    return weights


def _refittable_builds(folders: list[Path]) -> Iterator[tuple[Path, Manifest, WeightList]]:
    for folder in folders:
        with contextlib.suppress(InputError, OSError, msgspec.DecodeError):
            weights = msgspec.json.decode((folder / WEIGHT_LIST).read_bytes(), type=WeightList)
            if (manifest := read_manifest(folder / MANIFEST)).proof.status != "failed":
                yield folder, manifest, weights


def _newest_first(out: Path) -> list[Path]:
    return [path.parent for path in sorted(out.glob(f"*/{WEIGHT_LIST}"), key=lambda path: -path.stat().st_mtime)]


def _but_for_the_model(identity: Identity) -> Identity:
    # A refit takes every weight from the new conversion, whose structure is compared separately.
    toolchain = {key: value for key, value in identity.toolchain.items() if key != "converter"}
    return replace(
        identity, toolchain=toolchain, model_digest="", model_name="", blob=False, embed=False, conversion=""
    )


def find_donor(recipe: Recipe, structure: str) -> Path | None:
    """A whole build that differs from the one wanted only in its weights."""
    # A stripped engine has no weights to replace, and saving it after a refit would not keep it stripped.
    for folder, manifest, weights in () if recipe.is_stripped else _refittable_builds(_newest_first(recipe.job.out)):
        is_alike = _but_for_the_model(manifest.identity) == _but_for_the_model(recipe.identity)
        if is_alike and weights.structure == structure and not altered_files(folder, manifest):
            return folder
    return None


def refit_job(job: Job, model: Model, donor: Path | None = None) -> Job | None:
    """`job` with the settings of a build that has the model's structure and other weights, if there is one."""
    builds = list(_refittable_builds([donor] if donor else _newest_first(job.out)))
    structure = structure_digest(model) if builds else ""
    for folder, manifest, weights in builds:
        if structure == (weights.original_structure or weights.structure):
            # How strictly to validate is this caller's choice, not that of whoever made the source build.
            settings = replace(document_settings(manifest.settings), target=manifest.identity.target)
            settings = replace(settings, prove=job.settings.prove, tolerance=job.settings.tolerance)
            return replace(job, settings=settings, donor=folder)
    return None


def refit_offer(job: Job, model: Model) -> Job | None:
    """A refit that is worth suggesting: these weights have no such build yet, and no library would be loaded."""
    builds = _refittable_builds(_newest_first(job.out))
    if any(manifest.identity.model_digest == model.digest for _, manifest, _ in builds):
        return None
    offer = refit_job(job, model)
    return offer if offer and not libraries(offer.settings) else None


def _find_roles(model: Model) -> defaultdict[str, set[str]]:
    """How TensorRT's parser uses each tensor: as an `operand`, in a `batch_norm` that it folds, or as a `parameter`."""
    main_graph, roles = model.skeleton.graph, defaultdict[str, set[str]](set)
    initializers = {tensor.name for tensor in main_graph.initializer}
    for output in main_graph.output:
        roles[output.name].add("operand")
    for graph in all_graphs(model.skeleton):
        for node in graph.node:
            role = "parameter" if node.op_type in _PARAMETER_OPERATORS else "operand"
            if node.op_type == "BatchNormalization" and initializers.issuperset(node.input[1:]):
                # The parser's refitter folds them again, but looks for them only in the node's own graph.
                role = "batch_norm" if graph is main_graph else "parameter"
            for index, name in enumerate(node.input):
                roles[name].add(role if index else "operand")
    return roles


def refit_engine(validator: Validator, donor: Path, weights: WeightList, request: Json) -> None:
    recipe, workspace = validator.recipe, validator.workspace
    ((_, manifest, old),) = _refittable_builds([donor])
    if altered_files(donor, manifest) or _but_for_the_model(manifest.identity) != _but_for_the_model(recipe.identity):
        raise InputError(
            f"{donor.name} is damaged, or was made for another runtime or GPU.", "Compile the model instead."
        )
    validator.monitor.phase("Refitting")
    save_engine(donor / manifest.entry, workspace.folder / "donor.engine")
    places, small = {}, workspace.folder / "small-weights"
    with small.open("wb") as file:
        for name, weight in float_weights(recipe.model).items():
            if isinstance(weight.place, bytes):
                places[name] = (weight.dtype, str(small), file.tell(), file.write(weight.place))
            else:
                places[name] = (weight.dtype, str(weight.file or workspace.model_file), *weight.place)
    roles = _find_roles(recipe.model)
    changed = {name: sorted(roles[name]) for name, digest in weights.digests.items() if digest != old.digests.get(name)}
    request = request | {"donor": str(workspace.folder / "donor.engine"), "weights": places, "changed": changed}
    run_worker(recipe.runtime.python, "builder.refit", request, validator.monitor, workspace.folder)
