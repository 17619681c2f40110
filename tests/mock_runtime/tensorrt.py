"""The part of TensorRT 10's Python API that refittable builds and placement use."""

from types import SimpleNamespace

import onnx
from mock_engine import build_engine, deserialize_engine, log_event, serialize_engine
from mock_provider import truncate_engine

__version__ = "10.16.1"
BuilderFlag = SimpleNamespace(**{name: name for name in ("FP16", "INT8", "REFIT", "REFIT_IDENTICAL", "STRIP_PLAN")})
MemoryPoolType = SimpleNamespace(WORKSPACE="WORKSPACE")
NetworkDefinitionCreationFlag = SimpleNamespace()


class Logger:
    VERBOSE = INFO = 0

    def __init__(self, severity):
        pass


def _parse_model(model_bytes, path):
    model = onnx.load_from_string(model_bytes)
    onnx.load_external_data_for_model(model, path.rpartition("/")[0])
    return model


class _Network:
    def set_model(self, model):
        self.model, self.num_inputs = model, len(model.graph.input)

    def get_input(self, index):
        value = self.model.graph.input[index]
        shape = [dim.dim_value or -1 for dim in value.type.tensor_type.shape.dim]
        return SimpleNamespace(name=value.name, shape=shape, is_shape_tensor=False)


class _Profile(dict):
    def set_shape(self, name, *shapes):
        self[name] = shapes


class _Config:
    def __init__(self):
        self.profiles, self.flags = [], []
        self.add_optimization_profile, self.set_flag = self.profiles.append, self.flags.append

    def create_timing_cache(self, content):
        return None

    def set_timing_cache(self, cache, ignore_mismatch):
        pass

    def get_timing_cache(self):
        return SimpleNamespace(serialize=bytes)

    def set_memory_pool_limit(self, pool, byte_count):
        pass


class Builder:
    def __init__(self, logger):
        self.create_builder_config, self.create_optimization_profile = _Config, _Profile

    def create_network(self, flags):
        return _Network()

    def build_serialized_network(self, network, config):
        if "STRIP_PLAN" in config.flags:
            for tensor in network.model.graph.initializer:
                tensor.raw_data = bytes(len(tensor.raw_data))
        return truncate_engine(build_engine(network.model, config.profiles[0] if config.profiles else {}))


class OnnxParser:
    num_errors, num_subgraphs = 0, 1

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model_bytes, path):
        self._network.set_model(_parse_model(model_bytes, path))
        return True

    supports_model_v2 = parse

    def get_subgraph_nodes(self, subgraph_index):
        return [index for index, node in enumerate(self._network.model.graph.node) if node.op_type != "Det"]


class _Engine:
    def __init__(self, engine_bytes):
        model_bytes, self.profile = deserialize_engine(engine_bytes)
        self.model = onnx.load_from_string(model_bytes)

    def serialize(self):
        return truncate_engine(serialize_engine(self.model.SerializeToString(), self.profile))


class Runtime:
    def __init__(self, logger):
        self.deserialize_cuda_engine = _Engine


class Refitter:
    def __init__(self, engine, logger):
        self.graph = engine.model.graph

    def get_all_weights(self):
        """The parser folds Clip's bounds into the layer, and a batch norm's four weights into two of other names."""
        folding = ("Clip", "BatchNormalization")
        operands = {name for node in self.graph.node for name in node.input[: 1 if node.op_type in folding else None]}
        return [tensor.name for tensor in self.graph.initializer if tensor.name in operands]

    def refit_cuda_engine(self):
        log_event("refitted")
        return True


class OnnxParserRefitter:
    def __init__(self, refitter, logger):
        self._refitter = refitter

    def refit_from_bytes(self, model_bytes, path):
        new_tensors = {tensor.name: tensor for tensor in _parse_model(model_bytes, path).graph.initializer}
        batch_norms = [node for node in self._refitter.graph.node if node.op_type == "BatchNormalization"]
        refittable_names = {*self._refitter.get_all_weights(), *(name for node in batch_norms for name in node.input)}
        for tensor in self._refitter.graph.initializer:
            if tensor.name in refittable_names:
                tensor.CopyFrom(new_tensors[tensor.name])
        return True
