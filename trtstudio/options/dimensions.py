"""Changes settings by dimension: inputs that share a dimension's name change together."""

from trtstudio.errors import InputError
from trtstudio.options.settings import Settings
from trtstudio.shapes.profiles import ShapeRange, parse_shape
from trtstudio.shapes.solution import Dimension, ShapeSolution


def set_dimension_bound(
    settings: Settings, solution: ShapeSolution, dimension: Dimension, bound_index: int, text: str
) -> Settings:
    """Returns `settings` with one bound of `dimension` changed. `bound_index` is 0, 1 or 2 for min, opt or max."""
    sizes, ranges = parse_shape(text), solution.ranges | settings.shapes
    # An input with a derived dimension keeps following the others, unless it already has a range of the user's.
    derived_inputs = {name for item in solution.dimensions if item.is_derived for name, _ in item.references}
    references = [item for item in dimension.references if item[0] in settings.shapes or item[0] not in derived_inputs]
    changes: dict[str, ShapeRange] = {}
    for name, axis in references or dimension.references:
        old_range = changes.get(name) or ranges.get(name)
        if axis is None or old_range is None or axis >= len(old_range.min):
            changes[name] = ShapeRange(sizes, sizes, sizes)
        elif len(sizes) == 1:
            shapes = list(old_range.shapes)
            shapes[bound_index] = (*shapes[bound_index][:axis], *sizes, *shapes[bound_index][axis + 1 :])
            changes[name] = ShapeRange(*shapes)
        else:
            raise InputError(f"{dimension.name} is one dimension.", "Give one number.")
    return settings.with_shapes(changes)
