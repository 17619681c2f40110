"""Everything that a user chooses for a build, as plain data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

from trtstudio.errors import InputError
from trtstudio.model.reader import Model
from trtstudio.options.table import TARGETS, Option, Target, Value, all_options, find_option
from trtstudio.options.values import parse_value
from trtstudio.options.versions import parse_sm
from trtstudio.shapes.profiles import BOUND_NAMES, Profiles, ShapeRange, parse_profiles

Precision = Literal["fp16", "int8"]
_NARROWER = {"int64": "int32", "float64": "float32"}
_PYTHON_BOOLEANS = ("True", "true", "False", "false", "None")


def profile_keys(target: Target) -> list[str]:
    return [f"{'nv' if target == 'rtx' else 'trt'}_profile_{bound}_shapes" for bound in BOUND_NAMES]


@dataclass(frozen=True)
class Settings:
    target: Target | None = None
    options: dict[str, Value] = field(default_factory=dict)
    """Only those that differ from their defaults."""
    shapes: dict[str, ShapeRange] = field(default_factory=dict)
    sm: int | None = None
    precision: Precision | None = None
    """Reached by a builder flag where that works, and otherwise by converting a copy of the graph."""
    embed: bool = False
    refittable: bool = False
    verbatim: bool = False
    cuda_fallback: bool = False
    prove: bool = True
    tolerance: float | None = None
    narrow_inputs: bool = False
    """The build takes 32-bit values where the model takes 64-bit ones."""
    c_spellings: dict[str, str] = field(default_factory=dict, compare=False)
    """Booleans that were typed in a way that the provider rejects from Python, which matters in verbatim mode."""

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("target", self.target, TARGETS),
            ("precision", self.precision, get_args(Precision)),
        ):
            if value not in (None, *choices):
                raise InputError(f"There is no {name} {value!r}.", f"Choose {' or '.join(choices)}.")
        if not isinstance(self.sm, int | None):
            raise InputError(f"sm is {self.sm!r}, which is not an integer.", "Pass it like sm=86.")
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise InputError(
                f"The tolerance cannot be {self.tolerance}.", "Give a share of the largest value, like 0.01."
            )

    def __getitem__(self, key: str) -> Value:
        return self.options.get(key, all_options()[key].default)

    def with_options(self, changes: Mapping[str, object]) -> "Settings":
        """Each value is checked; None puts an option back to its default."""
        options, spellings = dict(self.options), dict(self.c_spellings)
        for key, given in changes.items():
            option = find_option(key)
            options[option.key] = option.default if given is None else parse_value(option, given)
            # The provider rejects empty text, and leaving the key out means the same.
            if options[option.key] in (option.default, ""):
                del options[option.key]
            spellings.pop(option.key, None)
            if option.provider == "tensorrt" and option.type == "bool" and str(given) not in _PYTHON_BOOLEANS:
                spellings[option.key] = str(given)
        # Otherwise a preset's precision would silently turn the flag on again.
        disables_fp16 = changes.get("trt_fp16_enable") is not None and "trt_fp16_enable" not in options
        precision = None if disables_fp16 and self.precision == "fp16" else self.precision
        return replace(self, options=options, c_spellings=spellings, precision=precision)

    def with_shapes(self, changes: Mapping[str, ShapeRange | None]) -> "Settings":
        return replace(self, shapes={name: one for name, one in {**self.shapes, **changes}.items() if one})

    @cached_property
    def chosen(self) -> list[tuple[Option, Value]]:
        return [(option, self.options[key]) for key, option in all_options().items() if key in self.options]

    @cached_property
    def required_target(self) -> Target | None:
        """The named target, or the only one that takes every chosen option."""
        if self.target:
            return self.target
        if self.verbatim or self.cuda_fallback or any(not option.serves("rtx") for option, _ in self.chosen):
            return "tensorrt"
        return "rtx" if any(not option.serves("tensorrt") for option, _ in self.chosen) else None

    @property
    def embeds(self) -> bool:
        # For a stripped engine in a file, the provider prefers any full engine of that name in the working directory.
        is_stripped_build = self.refittable and bool(self["trt_weight_stripped_engine_enable"])
        return self.embed or self["trt_ep_context_embed_mode"] == 1 or is_stripped_build

    @property
    def uses_cuda(self) -> bool:
        return self.cuda_fallback or any(option.provider == "cuda" for option, _ in self.chosen)

    @property
    def wanted_sm(self) -> int | None:
        return self.sm or (parse_sm(str(self["nv_target_sm"])) if self["nv_target_sm"] else None)

    def narrowed_inputs(self, model: Model) -> dict[str, str]:
        """The type that the build takes, for each input where that is not the model's."""
        narrowed = _NARROWER if self.narrow_inputs else {}
        return {info.name: narrowed[info.dtype] for info in model.inputs if info.dtype in narrowed}

    def given_profiles(self, target: Target) -> Profiles:
        """From the shape table and from the provider's own three options."""
        written = parse_profiles([str(self[key]) for key in profile_keys(target)])
        if twice := written.keys() & self.shapes.keys():
            raise InputError(
                f"Input {min(twice)!r} has a range both in the shape table and in {profile_keys(target)[0]}.",
                "Remove one of them.",
            )
        count = max(map(len, written.values()), default=1)
        return written | {name: [one] * count for name, one in self.shapes.items()}
