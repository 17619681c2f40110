import numpy as np
import pytest

from tests import model_kinds
from tests.test_shape_solver import SHAPE_INPUTS, write_shape_input_model

pytestmark = pytest.mark.gpu
FAST_BUILD = "-otrt_builder_optimization_level=0"


@pytest.mark.parametrize("kind", ["detector", "decoder", "speech_encoder", "unet"])
def test_each_kind_is_proven_with_no_shape_flag(build, kind):
    assert build(getattr(model_kinds, f"write_{kind}")("m.onnx"), FAST_BUILD)["proven"]


@pytest.mark.parametrize("case", ["slice", "reshape", "top_k", "range"])
def test_shape_input_is_proven_over_its_range(build, case):
    assert build(write_shape_input_model(case), f"--shape={SHAPE_INPUTS[case][2]}", FAST_BUILD)["proven"]


def test_default_range_takes_a_sample_beyond_it(build, application):
    np.save("x.npy", pixels := np.ones((12, 3, 16, 16), np.float32))
    result = build(model_kinds.write_classifier("m.onnx"), "--inputs=x.npy", FAST_BUILD)
    assert result["proven"] and len(application(result["entry"], {"pixels": pixels.tolist()})) == 120
