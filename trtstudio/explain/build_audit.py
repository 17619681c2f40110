"""Verdicts for builds, whose manifests record what they were made from."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from trtstudio.build.runtime import Runtime
from trtstudio.cache.errors import is_missing_file_error
from trtstudio.cache.manifest import BUILD_NAME, WEIGHT_LIST, Manifest
from trtstudio.cache.records import list_sources
from trtstudio.cache.scan import CacheFile, Listing
from trtstudio.cache.verdicts import AuditedFile, Judgement
from trtstudio.errors import InputError
from trtstudio.explain.trace import model_label
from trtstudio.files import file_digest, is_inside
from trtstudio.model.reader import Model, open_model
from trtstudio.model.source import Source
from trtstudio.options.versions import Versions
from trtstudio.text import listed


class BuildJudge:
    def __init__(self, models: Sequence[Model], runtime: Runtime, here: Versions | None) -> None:
        self._models = models
        self._ours = {"rtx": {"tensorrt_rtx": runtime.tensorrt_rtx}, "tensorrt": vars(here) if here else {}}
        self._originals: dict[str, Model] = {}

    def find_model(self, digest: str) -> Model | None:
        return self._models_by_digest.get(digest)

    def find_source(self, artifact: Path, digest: str) -> Model | None:
        """A model file that is recorded to use `artifact`, and still has the contents that it was built from."""
        models = map(self._original, list_sources(artifact))
        return next((model for model in models if model and model.digest == digest), None)

    @cached_property
    def _models_by_digest(self) -> dict[str, Model]:
        return {model.digest: model for model in reversed(self._models)}

    def judge(self, file: CacheFile, manifest: Manifest, listing: Listing) -> Iterator[AuditedFile]:
        members = {name: listing.get(f"{file.folder}{os.sep}{name.replace('/', os.sep)}") for name in manifest.files}
        label = manifest.model_path or manifest.identity.model_name
        try:
            digests = {name: _get_digest(member, Path(file.folder, name)) for name, member in members.items()}
        except InputError as error:
            judgement = Judgement("unverified", f"The build was not checked. {error.cause}", label)
        else:
            if altered := [name for name, digest in digests.items() if digest != manifest.files[name]]:
                verb = "is" if len(altered) == 1 else "are"
                judgement = Judgement(
                    "damaged", f"{listed(altered)} {verb} missing, or changed since the build.", label
                )
            else:
                judgement = self._whole_build(manifest, file.path.parent)
        for member in filter(None, (file, *members.values())):
            yield AuditedFile(
                member,
                member.decoded.kind if member.decoded else "manifest" if member.name == WEIGHT_LIST else "model",
                judgement,
                file.folder,
            )

    def _whole_build(self, manifest: Manifest, directory: Path) -> Judgement:
        identity = manifest.identity
        label = manifest.model_path or identity.model_name
        if manifest.proof.status == "failed":
            return Judgement("damaged", f"The build {manifest.proof}.", label)
        engines = [name for name in manifest.files if name.endswith(".engine") and manifest.layout == "context"]
        if linked := [name for name in engines if not is_inside(directory / name, directory)]:
            reason = f"{listed(linked)} is a link out of the build's directory, which the provider refuses."
            return Judgement("unverified", reason, label)
        if differences := identity.misfits(self._ours[identity.target]):
            return Judgement("other-runtime", f"It was made for {'; '.join(differences)}.", label)
        # Unrelated models share names such as model.onnx, so only the recorded path can show that a model changed.
        model = self.find_model(identity.model_digest) or self._original(manifest.model_path)
        if not model or model.digest != identity.model_digest:
            model = self.find_source(directory, identity.model_digest) or model
        if model is None:
            where = f"is no longer at {manifest.model_path}" if manifest.model_path else "was not given"
            return Judgement("orphan", f"The build is whole, but its model {where}.", label)
        if model.digest != identity.model_digest:
            return Judgement(
                "stale", f"It was built from other contents than {model_label(model)} has now.", model_label(model)
            )
        unproven = "" if manifest.proof.status == "proven" else ", and is not proven"
        return Judgement("current", f"It was built from exactly this {model.name}{unproven}.", model_label(model))

    def _original(self, path: str | None) -> Model | None:
        with contextlib.suppress(InputError, OSError, ValueError):
            # A relative path would select any file of that name in the working directory.
            if path and Path(path).is_absolute():
                if path not in self._originals or not self._originals[path].is_unchanged:
                    self._originals[path] = open_model(Source.of(path))
                return self._originals[path]
        return None


def _get_digest(file: CacheFile | None, path: Path) -> str | None:
    """None for a missing file. A listing omits files behind a directory link, so those are read by `path`."""
    try:
        return file.digest if file else file_digest(path)
    except InputError as error:
        if is_missing_file_error(error):
            return None
        raise


def judge_unreadable_builds(files: Sequence[CacheFile]) -> dict[str, AuditedFile]:
    """The files below a manifest that is damaged or not understood share its verdict: only it can vouch for them."""
    judgements = {}
    for file in files:
        if not (file.decoded and file.decoded.kind == "manifest" and file.decoded.problem):
            continue
        if not file.decoded.is_damaged:
            judgements[file.path.parent] = Judgement("unverified", str(file.decoded.problem))
        # Under another name, the directory may hold other caches too.
        elif BUILD_NAME.fullmatch(file.path.parent.name):
            judgements[file.path.parent] = Judgement("damaged", str(file.decoded.problem))
    results = {}
    for file in files if judgements else ():
        directory = next((parent for parent in file.path.parents if parent in judgements), None)
        # A model's copy may be the last one, and nothing shows which other files are the build's.
        kind = "manifest" if file.name == WEIGHT_LIST else file.decoded and file.decoded.kind
        if directory and kind and kind != "model":
            results[file.location] = AuditedFile(file, kind, judgements[directory], str(directory))
    return results
