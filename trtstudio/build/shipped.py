"""Picks, from a folder of builds, the one for the GPU and runtime at hand."""

import os
from dataclasses import dataclass
from pathlib import Path

from trtstudio.build.runtime import Runtime
from trtstudio.cache.manifest import (
    BUILD_NAME,
    ENGINE_CACHE,
    MANIFEST,
    Manifest,
    altered_files,
    read_manifest,
    read_model_name,
)
from trtstudio.errors import BuildError, InputError
from trtstudio.options.settings import Settings
from trtstudio.text import file_slug, listed
from trtstudio.worker.protocol import TF32_OVERRIDE


@dataclass(frozen=True)
class Shipped:
    folder: Path
    manifest: Manifest


def pick_build(folder: Path, name: str | None, runtime: Runtime, settings: Settings) -> Shipped:
    builds = _builds_of_one_model(folder, name)
    if not (gpu := runtime.gpu(settings)):
        raise BuildError("The runtime sees no such GPU.", "Run `trtstudio doctor`.")
    misfits = [_misfit(build.manifest, runtime, settings) for build in builds]
    fitting = [build for build, misfit in zip(builds, misfits, strict=True) if not misfit]
    if not fitting:
        reasons = " ".join(f"{build.folder.name} {misfit}" for build, misfit in zip(builds, misfits, strict=True))
        raise BuildError(
            f"No build in {folder} fits {runtime}. {reasons}", f"Compile the model with --sm {gpu.sm}, in this runtime."
        )

    # A failed build counts only where no other fits, so that the error names its check.
    fitting = [build for build in fitting if build.manifest.proof.status != "failed"] or fitting[:1]
    fitting[0].manifest.proof.require_not_failed(fitting[0].folder)

    def closeness(build: Shipped) -> tuple[bool, ...]:
        identity = build.manifest.identity
        made_for = identity.runtime
        is_same_tf32 = identity.toolchain.get(TF32_OVERRIDE, "") == runtime.tf32_override
        is_same_gpu, is_same_sm = made_for.get("gpu") == gpu.name, made_for.get("sm") == str(gpu.sm)
        return identity.target == "tensorrt", is_same_tf32, is_same_gpu, is_same_sm

    best = max(fitting, key=lambda build: (closeness(build), build.manifest.created))
    # Builds for two cards of one generation are equally good; builds with other settings are the user's to choose.
    rivals = [build for build in fitting if closeness(build) == closeness(best) and not _are_alike(build, best)]
    if rivals:
        names = listed(build.folder.name for build in (best, *rivals))
        raise InputError(f"{names} all fit, and have different settings.", "Name the folder of the one that you want.")
    if altered := altered_files(best.folder, best.manifest):
        raise BuildError(f"In {best.folder}, {listed(altered)} is missing or changed.", "Copy the build again.")
    return best


def _builds_of_one_model(folder: Path, name: str | None) -> list[Shipped]:
    builds = []
    for path in _list_manifests(folder):
        try:
            builds.append(Shipped(path.parent, _read_own_manifest(path)))
        except InputError as error:
            # Skipping a build of the requested model could let an older version of it answer.
            if path.parent == folder or name is None or _may_be_build_of(path.parent, name):
                remedy = error.remedy if path.parent == folder else f"Restore or remove {path.parent}."
                raise InputError(error.cause, remedy) from None
    names = sorted({build.manifest.identity.model_name for build in builds})
    if not names:
        subject = f" of {name}" if name else ""
        raise InputError(
            f"{folder} holds no build{subject}.", "Name a model, or the folder that `compile --out` wrote."
        )
    wanted = [one for one in names if name in (None, one, Path(one).stem)]
    if len(wanted) != 1:
        raise InputError(f"{folder} holds builds of {listed(names, 20)}.", "Choose one with name=.")
    builds = [build for build in builds if build.manifest.identity.model_name == wanted[0]]
    if len({build.manifest.identity.model_digest for build in builds}) > 1:
        raise InputError(
            f"{folder} holds builds of several versions of {wanted[0]}, and nothing says which is meant.",
            "Name one build's folder, or remove the others: `trtstudio audit --model` shows which is current.",
        )
    return builds


def _read_own_manifest(path: Path) -> Manifest:
    """Rejects another build's manifest, which would hide this build's model. A mere rename leaves the files intact."""
    manifest, name = read_manifest(path), path.parent.name
    is_misnamed = BUILD_NAME.fullmatch(name) and not name.endswith(manifest.identity.fingerprint[:10])
    if is_misnamed and altered_files(path.parent, manifest):
        raise InputError(f"{path} does not describe the files beside it.", "Copy the build again.")
    return manifest


def _list_manifests(directory: Path) -> list[Path]:
    if (directory / MANIFEST).is_file():
        return [directory / MANIFEST]
    # A build that cannot be searched, or has lost its manifest, may be the newest.
    unlisted = [path for path in directory.glob("[!.]*/") if BUILD_NAME.fullmatch(path.name) and _may_hold_build(path)]
    return sorted({*directory.glob(f"[!.]*/{MANIFEST}"), *(path / MANIFEST for path in unlisted)})


def _may_hold_build(directory: Path) -> bool:
    patterns = ("*_ctx.onnx", "*.engine", f"{ENGINE_CACHE}/*.engine")
    return not os.access(directory, os.X_OK) or any(any(directory.glob(pattern)) for pattern in patterns)


def _may_be_build_of(build_directory: Path, name: str) -> bool:
    """For a build whose manifest was rejected. True unless all remaining evidence names another model."""
    slugs = {path.name.removesuffix("_ctx.onnx") for path in build_directory.glob("*_ctx.onnx")}
    if match := BUILD_NAME.fullmatch(build_directory.name):
        slugs.add(match["slug"])
    if model_name := read_model_name(build_directory / MANIFEST):
        if name in (model_name, Path(model_name).stem):
            return True
        slugs.add(file_slug(Path(model_name).stem))
    return not slugs or not slugs.isdisjoint({file_slug(name), file_slug(Path(name).stem)})


def _misfit(manifest: Manifest, runtime: Runtime, settings: Settings) -> str:
    identity, versions = manifest.identity, runtime.versions(settings)
    state = runtime.runs_rtx if identity.target == "rtx" else runtime.targets["tensorrt"]
    if not state.available:
        return f"is for the {identity.target} target. {state.problem}"
    misfits = identity.misfits(vars(versions) | {"tensorrt_rtx": runtime.tensorrt_rtx})
    return f"was made for {'; '.join(misfits)}." if misfits else ""


def _are_alike(first: Shipped, second: Shipped) -> bool:
    one, other = (vars(build.manifest.identity) | {"runtime": None, "toolchain": None} for build in (first, second))
    return one == other
