"""Inputs at a range's min, opt and max: seeded values that suit the model, or a sample resized."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trtstudio.errors import InputError
from trtstudio.model.reader import Model
from trtstudio.model.tensors import TensorInfo
from trtstudio.shapes.profiles import Shape
from trtstudio.shapes.solution import ShapeSolution
from trtstudio.validation.input_roles import InputRoles
from trtstudio.validation.samples import Sample, read_feed

Array = np.ndarray[Any, Any]
Feed = dict[str, Array]


class InputGenerator:
    def __init__(self, model: Model, solution: ShapeSolution) -> None:
        self._model, self._solution, self._roles = model, solution, InputRoles(model)
        for name in solution.ranged_inputs:
            if name not in solution.profiles:
                raise InputError(f"No test values can be made for input {name!r}.", "Give its range with --shape.")

    def get_shapes(self, bound_index: int) -> dict[str, Shape]:
        """Returns each input's shape, or a shape input's values. `bound_index` is 0, 1 or 2 for min, opt or max."""
        ranges = self._solution.ranges
        return {
            info.name: ranges[info.name].shapes[bound_index] if info.name in ranges else info.dims  # type: ignore[misc]
            for info in self._model.inputs
        }

    def list_candidates(self, bound_index: int, sample: Sample | None) -> list[Callable[[], Feed]]:
        """Returns functions that create a feed, to be tried in turn until the model runs on one."""
        # Signed values test more of a model, but a logarithm or a divisor needs positive ones.
        seeded: list[Callable[[], Feed]] = [partial(self._generate_feed, bound_index, flag) for flag in (False, True)]
        return [partial(self._resize_sample, bound_index, sample), *seeded] if sample else seeded

    def _create_feed(self, bound_index: int, create_array: Callable[[TensorInfo, Shape], Any]) -> Feed:
        shapes, feed = self.get_shapes(bound_index), {}
        for info in self._model.inputs:
            if info.name in self._solution.shape_inputs:
                array = shapes[info.name] if info.dims else shapes[info.name][0]
            else:
                array = create_array(info, shapes[info.name])
            feed[info.name] = np.asarray(array).astype(info.dtype, order="C", copy=False)
        return feed

    def _generate_feed(self, bound_index: int, is_positive: bool) -> Feed:
        generator = np.random.default_rng(bound_index)

        def generate_array(info: TensorInfo, shape: Shape) -> Any:
            dtype = np.dtype(info.dtype)
            if info.is_mask and shape:
                # Ones, then padding; every row keeps its first position.
                lengths = generator.integers(shape[-1] // 2, shape[-1], (*shape[:-1], 1), endpoint=True)
                return np.arange(shape[-1]) < np.maximum(lengths, 1)
            if dtype.kind == "f":
                return generator.uniform(0.1, 1, shape) if is_positive else generator.standard_normal(shape, np.float32)
            if dtype.kind != "b" and (table_size := self._roles.get_table_size(info.name)):
                return generator.integers(0, min(table_size, np.iinfo(dtype).max), shape)
            if is_positive and dtype.kind != "b":
                return np.ones(shape, dtype)
            # 0 and 1 are valid for nearly any index or flag; bytes are usually pixels.
            return generator.integers(0, 256 if dtype == np.uint8 else 2, shape, np.uint8)

        return self._create_feed(bound_index, generate_array)

    def _resize_sample(self, bound_index: int, sample: Sample) -> Feed:
        feed = read_feed(sample, self._model)

        def resize_array(info: TensorInfo, shape: Shape) -> Array:
            array = feed[info.name]
            if not array.size:
                return np.zeros(shape, array.dtype)
            row_count = len(array) if shape else 0
            for axis, size in enumerate(shape):
                array = array.take(np.arange(size), axis, mode="wrap")
            if shape and shape[0] > row_count and not info.is_mask:
                self._vary_repeated_rows(array, row_count, info)
            return array

        return self._create_feed(bound_index, resize_array)

    def _vary_repeated_rows(self, array: Array, row_count: int, info: TensorInfo) -> None:
        """With equal rows, an engine that returns one row's result for another would pass."""
        repeat_count = -(-len(array) // row_count)
        is_float, is_tokens = array.dtype.kind == "f", self._roles.get_table_size(info.name)
        has_sequence_axis = array.ndim > 2 or (array.ndim == 2 and not isinstance((info.dims or [None])[-1], int))
        for repeat in range(1, repeat_count):
            rows = array[repeat * row_count : (repeat + 1) * row_count]
            if is_float:
                rows *= 1 - 0.5 * repeat / repeat_count
            if (is_tokens and array.ndim > 1) or (has_sequence_axis and array.dtype.kind in "fu"):
                rows[...] = np.roll(rows, max(repeat * array.shape[-1] // repeat_count, repeat), axis=-1)
