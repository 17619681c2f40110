"""The timing cache that all builds on one kind of GPU share."""

import contextlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtstudio.build.job import Recipe
from trtstudio.cache.engine import read_header
from trtstudio.cache.names import timing_cache_name
from trtstudio.errors import InputError
from trtstudio.files import write_whole
from trtstudio.folders import cache_folder
from trtstudio.model.wire import Span
from trtstudio.text import file_slug


@contextmanager
def shared_timing_cache(recipe: Recipe, folder: Path) -> Iterator[Path]:
    """A copy in `folder` to work on: the provider writes in place, so a killed build would leave half a cache."""
    runtime = recipe.identity.runtime
    name = timing_cache_name(recipe.versions.sm)
    kind = f"{file_slug(runtime['gpu'])}-{runtime['tensorrt']}-{runtime['cuda']}"
    # TensorRT refuses a cache that was measured in the other compatibility mode.
    shared = cache_folder() / "timing" / (kind + "+" * bool(recipe.settings["trt_engine_hw_compatible"])) / name
    if _is_whole(shared):
        shutil.copyfile(shared, folder / name)
    yield folder / name
    if _is_whole(folder / name):
        with contextlib.suppress(InputError):
            write_whole(shared, (folder / name).read_bytes())


def _is_whole(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            header = read_header(file, Span(0, size))
    except OSError:
        return False
    # Only 8.6's header is known, so one that cannot be read is trusted unless it is clearly short.
    return size > 0 if header is None else size >= (header.declared_size or size + 1)
