"""trtexec and onnxruntime_perf_test command lines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise

from trtstudio.errors import InputError
from trtstudio.export.commands import PERF_TEST_LEVELS
from trtstudio.export.readers.found import Found, Reading
from trtstudio.export.readers.words import words_of
from trtstudio.export.trtexec import STRONGLY_TYPED_BANNER, TRTEXEC_SWITCHES, TRTEXEC_VALUES
from trtstudio.options.settings import profile_keys
from trtstudio.shapes.profiles import BOUND_NAMES, Profiles, ShapeRange, format_profiles

_SILENT = ("--onnx", "--saveEngine", "--allowGPUFallback", "--explicitBatch", "--noCudaGraph")


def read_perf_test(text: str, reading: Reading) -> Iterator[Found]:
    for flag, value in pairwise(words_of(text)):
        if flag in ("-i", "-C"):
            yield from (Found(key, text) for key, _, text in (pair.partition("|") for pair in value.split()))
        elif flag == "-x":
            yield Found("intra_op_num_threads", value)
        elif flag == "-o":
            yield Found("graph_optimization_level", {v: k for k, v in PERF_TEST_LEVELS.items()}.get(value, value))


def read_trtexec(text: str, reading: Reading) -> Iterator[Found]:
    switches = {flag: key for key, flag in TRTEXEC_SWITCHES.items()}
    valued = {flag: key for key, flag in TRTEXEC_VALUES.items()}
    shapes: list[dict[str, str]] = [{}]
    plugins, ignored = [], []
    # Our export's first branch repeats the second for TensorRT 11, without the precision.
    if (branch_start := text.find(STRONGLY_TYPED_BANNER)) >= 0:
        text = re.split(r"(?m)^[ \t]*(?:else|\} else \{)[ \t]*$", text[branch_start:], maxsplit=1)[-1]
    for word in (word for word in words_of(text) if word.startswith("--")):
        flag, _, value = word.partition("=")
        if word in switches:
            yield Found(switches[word], "ALIASED_PLUGIN_IO_10_03" if flag == "--preview" else True)
        elif flag in valued:
            yield Found(valued[flag], value)
        elif flag == "--best":
            yield from (Found(f"trt_{precision}_enable", True) for precision in ("fp16", "int8"))
        elif flag in ("--staticPlugins", "--dynamicPlugins", "--plugins"):
            plugins.append(value)
        elif flag == "--useDLACore":
            yield from (Found("trt_dla_enable", True), Found("trt_dla_core", value))
        elif flag == "--calib":
            yield from (
                Found("trt_int8_calibration_table_name", value),
                Found("trt_int8_use_native_calibration_table", True),
            )
        elif flag == "--timingCacheFile":
            yield Found("trt_timing_cache_enable", True)
            reading.notes.append("The provider names its timing cache itself, so the file name is left out.")
        elif flag in ("--memPoolSize", "--workspace"):
            for pool in value.split(",") if flag == "--memPoolSize" else [f"workspace:{value}"]:
                if match := re.fullmatch(r"workspace:(\d{1,15}(?:\.\d{1,30})?)(?:([BKMG])(?:iB)?)?", pool, re.ASCII):
                    yield Found(
                        "trt_max_workspace_size", round(Decimal(match[1]) * 1024 ** "BKMG".index(match[2] or "M"))
                    )
                else:
                    ignored.append(f"--memPoolSize={pool}")
        elif flag == "--profile":
            shapes += [{}] if shapes[-1] else []
        elif flag in ("--shapes", *(f"--{bound}Shapes" for bound in BOUND_NAMES)):
            shapes[-1][flag[2:5]] = value
        elif flag not in _SILENT:
            ignored.append(word)
    if plugins:
        yield Found("trt_extra_plugin_lib_paths", ";".join(plugins))
    if ignored:
        reading.notes.append(f"The provider has no option for {' '.join(ignored)}.")
    profiles = _profiles(shapes)
    if any(len(ranges) > 1 for ranges in profiles.values()):
        yield from map(Found, profile_keys("tensorrt"), format_profiles(profiles))
    else:
        reading.settings = reading.settings.with_shapes({name: ranges[0] for name, ranges in profiles.items()})
        reading.seen |= profiles


def _profiles(groups: list[dict[str, str]]) -> Profiles:
    profiles = defaultdict(list)
    for group in filter(None, groups):
        # As in trtexec, the usual shapes alone stand for all three.
        usual = group.get("opt") or group.get("sha", "")
        columns = [
            {
                name.strip("' "): shape
                for name, _, shape in (item.rpartition(":") for item in group.get(bound, usual).split(","))
            }
            for bound in BOUND_NAMES
        ]
        if any(column.keys() != columns[0].keys() for column in columns):
            raise InputError(
                "--minShapes, --optShapes and --maxShapes name different inputs.", "Give each in all three."
            )
        for name in columns[0]:
            profiles[name].append(ShapeRange.parse(":".join(column[name] for column in columns)))
    return profiles
