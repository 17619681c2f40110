"""Keeps solutions in memory and on disk, so that an unchanged model is traced once."""

import contextlib
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import msgspec

from trtstudio.errors import InputError
from trtstudio.files import bytes_digest, write_whole
from trtstudio.folders import cache_folder
from trtstudio.model.reader import Model
from trtstudio.model.schema import pb
from trtstudio.model.tensors import all_graphs, stored_tensors
from trtstudio.shapes.profiles import Profiles
from trtstudio.shapes.solution import SampleShapes, ShapeSolution, can_be_shape_input
from trtstudio.version import __version__

_SOLVER_REVISION = 1
_solutions: "WeakKeyDictionary[Model, dict[bytes, ShapeSolution]]" = WeakKeyDictionary()


def get_shape_solution(model: Model, given: Profiles, samples: Sequence[SampleShapes] = ()) -> ShapeSolution:
    """Returns the ranges of `model`'s inputs: those in `given`, and for the others, ranges that contain `samples`."""
    if not given and not any(info.is_dynamic or can_be_shape_input(info) for info in model.inputs):
        return ShapeSolution()
    request = ascii([__version__, _SOLVER_REVISION, given, list(samples)]).encode()
    known = _solutions.setdefault(model, {})
    if request not in known:
        known[request] = _load_or_solve(model, given, samples, request)
    return known[request]


def _load_or_solve(model: Model, given: Profiles, samples: Sequence[SampleShapes], request: bytes) -> ShapeSolution:
    # The skeleton has all that the solver reads, so a model of many gigabytes need not be digested.
    key = bytes_digest(request + model.skeleton.SerializeToString() + _read_external_constants(model))
    path = cache_folder() / "shapes" / f"{key[:32]}.msgpack"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(path.read_bytes(), type=ShapeSolution)
    from trtstudio.shapes.solver import solve_shapes

    solution = solve_shapes(model, given, samples)
    # An absurd range overflows 64 bits, and a name that is not UTF-8 cannot be stored.
    with contextlib.suppress(InputError, OverflowError, UnicodeError):
        write_whole(path, msgspec.msgpack.encode(solution))
    return solution


def _read_external_constants(model: Model) -> bytes:
    if not model.external_files:
        return b""
    from trtstudio.shapes.symbolic_tensor import read_values

    tensors = (tensor for graph in all_graphs(model.skeleton) for tensor in stored_tensors(graph))
    external = (tensor for tensor in tensors if tensor.data_location == pb.TensorProto.EXTERNAL)
    return ascii([read_values(tensor, model) for tensor in external]).encode()
