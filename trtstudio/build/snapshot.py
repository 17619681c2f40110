"""Private copies of a job's input files, so that a build reads exactly the bytes that its fingerprint covers."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from trtstudio.build.draft import copy_model
from trtstudio.build.job import PLUGINS, Recipe, Snapshot
from trtstudio.build.monitor import Monitor
from trtstudio.build.validator import Validator, start_validation
from trtstudio.build.workspace import Workspace
from trtstudio.cache.layout import CALIBRATION_TABLE
from trtstudio.errors import InputError
from trtstudio.files import read_file_states
from trtstudio.model.reader import open_model


@contextmanager
def start_from_snapshot(recipe: Recipe, directory: Path, monitor: Monitor) -> Iterator[Validator]:
    """Yields a validator whose recipe and workspace read a snapshot in `directory`."""
    copied = create_snapshot(recipe, directory / "inputs")
    with start_validation(copied, Workspace.prepare(copied.model, directory / "work"), monitor) as validator:
        try:
            yield validator
        finally:
            # A plugin that was rewritten is also the real cause of any failure.
            if copied.snapshot and read_file_states(copied.option_files(PLUGINS)) != copied.snapshot.plugin_states:
                raise recipe.create_changed_error()


def create_snapshot(recipe: Recipe, directory: Path) -> Recipe:
    """Returns `recipe`, reading copies in `directory`. Raises BuildError unless they have its fingerprint."""
    directory.mkdir(0o700)
    try:
        copied = _copy_inputs(recipe, directory)
        # The model was parsed before it was digested, and may have been replaced in between.
        is_same_graph = copied.model.skeleton.SerializeToString() == recipe.model.skeleton.SerializeToString()
        if is_same_graph and copied.identity == recipe.identity:
            return copied
    except (InputError, OSError):
        recipe.require_unchanged()
        raise
    raise recipe.create_changed_error()


def _copy_inputs(recipe: Recipe, directory: Path) -> Recipe:
    source, plugin_states = recipe.model.source, read_file_states(recipe.option_files(PLUGINS))
    model_path = directory / copy_model(recipe, directory)
    model = open_model(replace(source, content=model_path, data_folder=model_path.parent))
    copies = {path: model_path.parent / name for name, path in recipe.model.external_files.items()}
    copies |= {source.path: model_path} if source.path else {}
    sample_paths = [path for sample in recipe.samples for path in sample.files.files]
    for index, path in enumerate(dict.fromkeys([*recipe.option_files(CALIBRATION_TABLE), *sample_paths])):
        (directory / str(index)).mkdir()
        copies[path] = shutil.copyfile(path, directory / str(index) / path.name)
    samples = []
    for sample in recipe.samples:
        files = structs.replace(sample.files, files=tuple(copies[path] for path in sample.files.files))
        if files.compute_digest() != sample.digest:
            raise recipe.create_changed_error()
        samples.append(structs.replace(sample, files=files))
    return replace(recipe, model=model, snapshot=Snapshot(copies, samples, plugin_states))
