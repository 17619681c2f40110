""".profile files: the shape ranges that an engine was built for."""

import struct
from collections import Counter
from dataclasses import dataclass

from trtstudio.errors import InputError
from trtstudio.shapes.profiles import Profiles

LARGEST_PROFILE = 2**20
_MAP = 9


@dataclass(frozen=True)
class DimRange:
    input: str
    profile: int
    dim: int
    min: int
    opt: int | None
    """The first format did not store it."""
    max: int


@dataclass(frozen=True)
class ProfileFile:
    version: int
    ranges: list[DimRange]
    static_inputs: list[str]

    def differences(self, wanted: Profiles) -> list[str]:
        """Each of these makes the provider rebuild."""
        stored = {one.input for one in self.ranges} | set(self.static_inputs)
        found = [f"{name} is not in the file" for name in wanted if name not in stored]
        found += [f"{name} is only in the file" for name in sorted(stored - wanted.keys())]
        counts = {one.input: one.profile + 1 for one in self.ranges if one.input in wanted}
        found += [
            f"{name} has {count} profiles in the file and {len(wanted[name])} in the settings"
            for name, count in counts.items()
            if count != len(wanted[name])
        ]
        for one in self.ranges:
            if one.profile < len(wanted.get(one.input, ())):
                bounds = wanted[one.input][one.profile].bounds
                low, usual, high = bounds[one.dim] if one.dim < len(bounds) else (None, None, None)
                if (one.min, one.max) != (low, high) or one.opt not in (None, usual):
                    found.append(
                        f"{one.input} dimension {one.dim} is {one.min}:{one.opt}:{one.max} in the file "
                        f"and {low}:{usual}:{high} in the settings"
                    )
        return found


def looks_like_profile(end: bytes) -> bool:
    """FlexBuffers has no magic number, but it ends with its root's type and width."""
    return len(end) >= 3 and end[-1] in (1, 2, 4, 8) and end[-2] >> 2 == _MAP


def decode_profile(content: bytes, name: str) -> ProfileFile:
    try:
        vectors = _vectors(content)
    except (ValueError, TypeError, IndexError, KeyError, AssertionError, OverflowError, struct.error):
        vectors = {}
    # Nothing marks the version. Twelve numbers fit both, so the newer is tried first and must make sense.
    for version, width in ((2, 4), (1, 3)) if vectors else ():
        if (ranges := _ranges(vectors, width)) is not None:
            return ProfileFile(version, ranges, [key for key, numbers in vectors.items() if not numbers])
    raise InputError(f"{name} is not a readable profile.", "Delete it with its engine, and build again.")


def _vectors(content: bytes) -> dict[str, list[int]]:
    from flatbuffers import flexbuffers

    if len(content) > LARGEST_PROFILE or not looks_like_profile(content[-3:]):
        raise ValueError
    root = flexbuffers.GetRoot(content).AsMap
    vectors = {}
    # Damaged lengths and offsets must not make a small file cost more than its size.
    budget = len(content)
    for index in range(len(root)):
        key, vector = root.Keys[index].AsKey, root.Values[index].AsTypedVector
        budget -= len(key) + 1 + len(vector)
        if budget < 0 or vector.ElementType not in (flexbuffers.Type.INT, flexbuffers.Type.UINT):
            raise ValueError
        vectors[key] = [vector[at].AsInt for at in range(len(vector))]
    return vectors


def _ranges(vectors: dict[str, list[int]], width: int) -> list[DimRange] | None:
    ranges = []
    for name, numbers in vectors.items():
        if len(numbers) % width:
            return None
        seen: Counter[int] = Counter()
        for at in range(0, len(numbers), width):
            dim, low, high, *usual = numbers[at : at + width]
            if not (0 <= dim < 64 and low <= (usual or [low])[0] <= high):
                return None
            ranges.append(DimRange(name, seen[dim], dim, low, usual[0] if usual else None, high))
            seen[dim] += 1
        if len(set(seen.values())) > 1 or (width == 3 and max(seen.values(), default=1) > 1):
            return None
    return sorted(ranges, key=lambda one: (one.input, one.profile, one.dim))
