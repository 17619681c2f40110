"""Runs validation cases on the CPU or on an engine, and saves the outputs for the parent to compare."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from . import cases
from .cases import Array
from .protocol import Json, TaskError
from .sessions import open_session

_MIN_TRIALS, _MAX_TRIALS, _TRIAL_SECONDS = 3, 8, 1.0
_NOISE_PERIOD = 65521  # A prime, so that the pattern lines up with no axis.


def _flatten_output(output: Any) -> Array:
    """Sequences and maps are compared by their values, in order."""
    if isinstance(output, dict):
        return np.array(list(output.values()))
    if isinstance(output, list) or output is None:
        return np.concatenate([_flatten_output(item).ravel() for item in output or ()] or [np.zeros(0)])
    return np.asarray(output, dtype=str if output.dtype == object else None)


def run_engine(request: Json) -> Json:
    session, directory = open_session(request["session"]), Path(request["directory"])
    for case_index in request["cases"]:
        outputs = session.run(
            request["outputs"], cases.load_session_feed(session, directory, case_index, request["inputs"])
        )
        cases.save_arrays(directory, case_index, "actual", map(_flatten_output, outputs))
    return {}


def run_reference(request: Json) -> Json:
    """Returns, for each case, the runtime's error and whether an output has NaN."""
    try:
        session = open_session(request["session"])
    except Exception as error:
        raise TaskError("load", str(error)) from None
    directory, results = Path(request["directory"]), []
    for case_index in request["cases"]:
        feed = cases.load_feed(directory, case_index, request["inputs"])
        try:
            outputs = list(map(_flatten_output, session.run(request["outputs"], feed)))
        except Exception as error:
            results.append({"error": str(error), "has_nan": False})
            continue
        cases.save_arrays(directory, case_index, "expected", outputs)
        has_nan = any(output.dtype.kind == "f" and np.isnan(output).any() for output in outputs)
        results.append({"error": "", "has_nan": has_nan})
    return {"results": results}


def run_trials(request: Json) -> Json:
    """Runs cases with perturbed weights and inputs. Returns the number of trials saved for each case."""
    directory, generator = Path(request["directory"]), np.random.default_rng(0)

    def perturb_array(array: Array) -> None:
        factors = 1 + generator.uniform(-request["amplitude"], request["amplitude"], _NOISE_PERIOD).astype(np.float32)
        flat = array.reshape(-1)
        for offset in range(0, flat.size, _NOISE_PERIOD):
            flat[offset : offset + _NOISE_PERIOD] *= factors[: flat.size - offset]

    def read_weight(weight: Json) -> Array:
        count = int(np.prod(weight["dims"]))
        return np.fromfile(weight["path"], weight["dtype"], count, offset=weight["offset"]).reshape(weight["dims"])

    options, weights = ort.SessionOptions(), []
    for weight in request["weights"]:
        # Masks and grids hold whole numbers, which no precision rounds.
        if (array := read_weight(weight)).ravel()[:4096].tolist() != np.round(array.ravel()[:4096]).tolist():
            # The session reads this memory at each run, so one session serves every trial.
            weights.append((weight, array, value := ort.OrtValue.ortvalue_from_numpy(array)))
            options.add_initializer(weight["name"], value)
    session = open_session(request["session"], options)
    counts, seconds = dict.fromkeys(request["cases"], 0), dict.fromkeys(request["cases"], 0.0)
    for trial_index in range(_MAX_TRIALS):
        for weight, array, _ in weights:
            array[...] = read_weight(weight)
            perturb_array(array)
        for case_index in (index for index in counts if trial_index < _MIN_TRIALS or seconds[index] < _TRIAL_SECONDS):
            feed = cases.load_feed(directory, case_index, request["inputs"])
            for name in request["perturbed_inputs"]:
                perturb_array(feed[name])
            start_time = time.monotonic()
            try:
                outputs = session.run(request["outputs"], feed)
            except Exception:
                continue
            seconds[case_index] = time.monotonic() - start_time
            cases.save_arrays(directory, case_index, f"trial{counts[case_index]}", map(_flatten_output, outputs))
            counts[case_index] += 1
        if trial_index + 1 >= _MIN_TRIALS and min(seconds.values()) >= _TRIAL_SECONDS:
            break
    return {"counts": list(counts.values())}
