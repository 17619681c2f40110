"""Shape ranges and optimization profiles, and their syntax."""

import re
from dataclasses import dataclass

from trtstudio.errors import InputError

Shape = tuple[int, ...]
Bounds = tuple[int, int, int]
BOUND_NAMES = ("min", "opt", "max")
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


@dataclass(frozen=True)
class ShapeRange:
    min: Shape
    opt: Shape
    max: Shape

    @classmethod
    def parse(cls, text: str) -> "ShapeRange":
        """`MIN:OPT:MAX`, or one shape for all three."""
        shapes = [parse_shape(part) for part in text.split(":")]
        if len(shapes) not in (1, 3) or len({len(shape) for shape in shapes}) > 1:
            raise InputError(
                f"{text!r} is not a shape range.", "Give MIN:OPT:MAX, each with every dimension, like 1x1:8x128:32x512."
            )
        return cls(*(shapes * 3)[:3])

    @classmethod
    def of(cls, bounds: list[Bounds]) -> "ShapeRange":
        return cls(*(tuple(dim[which] for dim in bounds) for which in range(3)))

    @property
    def shapes(self) -> tuple[Shape, Shape, Shape]:
        return self.min, self.opt, self.max

    @property
    def bounds(self) -> list[Bounds]:
        return list(zip(self.min, self.opt, self.max, strict=True))

    def contains(self, shape: Shape) -> bool:
        pairs = zip(self.bounds, shape, strict=False)
        return len(shape) == len(self.min) and all(low <= size <= high for (low, _, high), size in pairs)

    def __str__(self) -> str:
        return ":".join(map(format_shape, self.shapes))


Profiles = dict[str, list[ShapeRange]]
"""For each input, its range in each optimization profile."""


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def parse_shape(text: str) -> Shape:
    """Accepts negative numbers, which the values of a shape input can be."""
    dims = re.split(r"\s*[xX×]\s*", text.strip())
    if not all(re.fullmatch(r"-?[0-9]{1,10}", dim) and INT32_MIN <= int(dim) <= INT32_MAX for dim in dims):
        raise InputError(f"{text!r} is not a shape.", "Write whole numbers below 2³¹ joined by x, like 8x3x224x224.")
    return tuple(map(int, dims))


def parse_named_range(text: str) -> tuple[str, ShapeRange]:
    name, equals, shapes = text.rpartition("=")
    if not equals:
        raise InputError(f"{text!r} names no input.", "Write NAME=MIN:OPT:MAX, like ids=1x1:8x128:32x512.")
    return name, ShapeRange.parse(shapes)


def is_valid_profile_name(name: str) -> bool:
    """The provider's profile syntax has no quoting."""
    return not set(name) & set(":,")


def parse_profiles(texts: list[str]) -> Profiles:
    """From the provider's min, opt and max options."""
    columns: list[dict[str, list[str]]] = []
    for text in texts:
        columns.append({})
        for item in filter(None, text.split(",")):
            name, _, shape = item.rpartition(":")
            if not name or not is_valid_profile_name(name):
                raise InputError(
                    f"The provider cannot read {item!r} as NAME:SHAPE, and allows no colon in a name.",
                    "Use the shape table, or --shape.",
                )
            columns[-1].setdefault(name, []).append(shape)
    counts = [{name: len(shapes) for name, shapes in column.items()} for column in columns]
    if any(count != counts[0] for count in counts) or len(set(counts[0].values())) > 1:
        raise InputError(
            "The min, opt and max shapes do not name the same inputs equally often, so the provider ignores them all.",
            "Give each input in all three.",
        )
    return {
        name: [ShapeRange.parse(":".join(row)) for row in zip(*(column[name] for column in columns), strict=True)]
        for name in columns[0]
    }


def format_profiles(profiles: Profiles) -> list[str]:
    """The provider's min, opt and max options."""
    return [
        ",".join(
            f"{name}:{format_shape(shape_range.shapes[which])}"
            for name, ranges in profiles.items()
            for shape_range in ranges
        )
        for which in range(3)
    ]
