"""Default ranges for the dimensions that the graph leaves free."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from trtstudio.shapes.constraints import Usage
from trtstudio.shapes.profiles import Bounds

Kind = Literal["batch", "tokens", "past", "image", "audio", "frames", "volume", "channels", "other"]
TENSOR_BUDGET_BYTES = 2**30


class Default(NamedTuple):
    bounds: Bounds
    description: str


DEFAULTS: dict[Kind, Default] = {
    "batch": Default((1, 1, 8), "a batch"),
    "tokens": Default((1, 128, 1024), "tokens"),
    "past": Default((0, 64, 1024), "a key-value cache"),
    "image": Default((32, 640, 1920), "an image side"),
    "audio": Default((1, 80_000, 30 * 48_000), "audio samples"),
    "frames": Default((1, 128, 3072), "a sequence of frames"),
    "volume": Default((8, 64, 256), "a volume side"),
    "channels": Default((1, 3, 4), "channels"),
    "other": Default((1, 16, 64), "a size of unknown kind"),
}


@dataclass(frozen=True)
class Occurrence:
    """One input axis that has the dimension."""

    dtype: str
    axis: int
    dims: list[int | None]
    """The input's sizes, with None for each that is free."""


def generate_maximums() -> Iterator[dict[Kind, int]]:
    """Yields ever smaller maximums, for a model whose tensors exceed the budget. The batch shrinks first."""
    maximums = {kind: default.bounds[2] for kind, default in DEFAULTS.items()}
    reductions: list[dict[Kind, int]] = [{}, {"audio": 30 * 16_000}, {"batch": 4}, {"batch": 2}, {"batch": 1}]
    reductions += [{"image": 1344}, {"image": 1024}]
    for reduction in reductions:
        maximums = maximums | reduction
        yield maximums
    for _ in range(5):
        maximums = {kind: size if size <= 32 else size // 2 for kind, size in maximums.items()}
        yield maximums


def classify_dimension(name: str, usages: Collection[Usage], occurrences: list[Occurrence]) -> Kind:
    """The operators that use a dimension decide its kind. Its position and `name` count where they say nothing."""
    name = name.lower()
    has_window = any(usage.startswith("window") for usage in usages)
    is_sequence = any(usage in usages for usage in ("attention", "recurrence", "lookup"))
    has_sequence_name = bool(re.search("seq|token|len|time|frame|node|edge|point|box", name))
    has_image_name = bool(re.search("height|width|^[hw]$", name))
    if not has_window and ("batch" in name or "batch" in usages):
        return "batch"
    is_first_axis = any(item.axis == 0 for item in occurrences)
    if is_first_axis and not (has_window or is_sequence or has_sequence_name or has_image_name):
        return "batch"
    widest = max(occurrences, key=lambda item: len(item.dims))
    if "window_3d" in usages:
        # Three color channels make it a video, whose first such axis is time.
        if widest.dims[1:2] != [3]:
            return "volume"
        return "other" if widest.axis == 2 else "image"
    if "window_2d" in usages:
        return "image"
    free_count = max(widest.dims[1:].count(None) + (widest.axis == 0), 1)
    is_cache_shaped = len(widest.dims) >= 4 or (len(widest.dims) == 3 and "attention" in usages)
    if "concatenation" in usages and not has_window and is_cache_shaped and free_count == 1:
        return "past"
    if any(item.dtype in ("int32", "int64") for item in occurrences):
        return "tokens"
    if "chan" in name or (len(widest.dims) == 4 and free_count == 3 and widest.axis == 1 and not has_image_name):
        return "channels"
    if free_count > 1:
        if has_image_name or len(widest.dims) >= 4 or 3 in (widest.dims[0], widest.dims[-1]):
            return "image"
        return "frames" if has_window or is_sequence or has_sequence_name else "other"
    values_per_step = max(max((size or 1 for size in item.dims), default=1) for item in occurrences)
    is_waveform = values_per_step <= 2 if has_window else values_per_step == 1 and not is_sequence
    return "audio" if is_waveform else "frames"
