"""How far an engine's outputs may lie from the CPU's, at each precision."""

import msgspec

from trtstudio.model.reader import Model
from trtstudio.options.settings import Settings

VALIDATION_REVISION = 2
"""A build that an earlier revision passed is validated again where it can run."""
OUTLIER_TOLERANCE = 0.5
"""No single value may be off by more than this share of the output's largest, unless rounding explains it."""


class Tolerance(msgspec.Struct, frozen=True):
    precision: str
    relative: float
    """The RMS error that always passes, as a share of the output's RMS."""
    perturbation: float
    """The relative change to weights and inputs that measures the noise floor: several times their rounding."""
    resolution: float
    """The absolute error of values near zero, after underflow and approximated activations."""
    explicit: float | None = None
    """The user's limit on the largest difference, as a share of the largest value."""


# FP32 is given TF32's rounding, since TensorRT multiplies with 11 bits.
TOLERANCES = {
    "fp32": Tolerance("fp32", 0.002, 2**-9, 1e-7),
    "fp16": Tolerance("fp16", 0.01, 2**-7, 5e-4),
    "bf16": Tolerance("bf16", 0.04, 2**-6, 4e-3),
    "int8": Tolerance("int8", 0.15, 2**-4, 1e-2),
}


def get_tolerance(settings: Settings, model: Model) -> Tolerance:
    """Returns the tolerance for the lowest precision in the options or the graph."""
    types = model.weight_types | {info.dtype for info in (*model.inputs, *model.outputs)}
    uses = {
        "int8": settings["trt_int8_enable"] or "QuantizeLinear" in model.operators,
        "bf16": settings["trt_bf16_enable"] or "bfloat16" in types,
        "fp16": settings["trt_fp16_enable"] or "float16" in types,
    }
    tolerance = TOLERANCES[
        next((name for name, is_used in uses.items() if is_used or name == settings.precision), "fp32")
    ]
    return msgspec.structs.replace(
        tolerance, relative=max(tolerance.relative, settings.tolerance or 0), explicit=settings.tolerance
    )
