"""The form's rows: the options of the table, and before them the settings of the build itself."""

from dataclasses import replace

from trtstudio.errors import InputError
from trtstudio.gui.document import Document
from trtstudio.options.rules import RTX_GENERATIONS
from trtstudio.options.table import TARGETS, Option, OptionType, Value
from trtstudio.options.values import split_list
from trtstudio.options.versions import Versions, parse_sm

BUILD_GROUP = "Build"
PROOF_GROUP = "Proof"


def _field(key: str, group: str, label: str, kind: OptionType, summary: str, details: str, *choices: str) -> Option:
    default: Value = key == "prove" if kind == "bool" else ""
    return Option(key, key, "session", label, group, kind, default, summary, details, choices=choices)


BUILD_FIELDS = {
    field.key: field
    for field in (
        _field(
            "target",
            BUILD_GROUP,
            "Target",
            "choice",
            "tensorrt builds on this machine's GPU; rtx builds on the CPU, for RTX cards.",
            "Unset, the best one that the runtime has is used. Each target has its own options, and setting one of "
            "them selects its target.",
            "",
            *TARGETS,
        ),
        _field(
            "sm",
            BUILD_GROUP,
            "GPU generation",
            "choice",
            "The cards to build for: 86 is RTX 30, 89 is RTX 40, 120 is RTX 50.",
            "Unset, an rtx build runs on RTX 30 and later. The tensorrt target builds only for the GPU at hand.",
            "",
            *map(str, RTX_GENERATIONS),
        ),
        _field(
            "precision",
            BUILD_GROUP,
            "Precision",
            "choice",
            "FP16 or INT8 on any target. INT8 needs samples, under Proof.",
            "FP16 is a builder flag where that works; TensorRT-RTX and TensorRT 11 get a converted copy of the graph. "
            "INT8 quantizes a copy, with ranges measured on your inputs. The proof compares with the original.",
            "",
            "fp16",
            "int8",
        ),
        _field(
            "narrow_inputs",
            BUILD_GROUP,
            "32-bit inputs",
            "bool",
            "The build takes int32 for int64 inputs, and float32 for float64 ones.",
            "Your application must pass those types. The provider then has nothing to cast before each run, which a "
            "CUDA graph needs: for float64 always, and for int64 before TensorRT 10.",
        ),
        _field(
            "embed",
            BUILD_GROUP,
            "Embed the engine",
            "bool",
            "Gives one file instead of two. Choose it if your application loads a blob.",
            "A context model normally holds its engine's path. Loaded from bytes it has no folder to start that path "
            "from, so the engine has to be inside. The file must stay under 2 GiB.",
        ),
        _field(
            "refittable",
            BUILD_GROUP,
            "Refittable",
            "bool",
            "Lets a retrained model reuse this engine, instead of building again.",
            "The next model with the same structure gets a copy of the engine with its own weights, and is proven. "
            "TensorRT must take the whole model, and the engine can be a little slower.",
        ),
        _field(
            "verbatim",
            BUILD_GROUP,
            "Verbatim",
            "bool",
            "Passes your options as they are, paths included, as your application would.",
            "The folder on the right stands for the application's working directory. An engine that is already there "
            "is never reused: it is built afresh, and the old file goes to the trash.",
        ),
        _field(
            "cuda_fallback",
            "CUDA provider",
            "Use the CUDA provider",
            "bool",
            "Runs the nodes that TensorRT leaves on the GPU, not on the CPU.",
            "It needs cuBLAS and cuDNN in the runtime. Setting any option below turns it on too.",
        ),
        _field(
            "prove",
            PROOF_GROUP,
            "Prove the build",
            "bool",
            "A fresh process runs the build, and compares its answers with the CPU's.",
            "It runs the smallest, largest and usual shapes. A build that cannot be run is marked 'built, not run'.",
        ),
        _field(
            "tolerance",
            PROOF_GROUP,
            "Tolerance",
            "text",
            "The largest difference accepted, as a share of the output's largest value.",
            "Unset, each output and each channel may differ by what the precision and the model's own sensitivity to "
            "rounding explain. For whole numbers it is the share of values that may differ.",
        ),
        _field(
            "inputs",
            PROOF_GROUP,
            "Samples",
            "files",
            "Real inputs, for the ranges, the proof and INT8. You can also drop them on the window.",
            "An .npz file with an array for each input, an .npy file for a single input, or a directory of those or of "
            "ONNX's input_N.pb files. Default ranges widen to contain them.",
        ),
        _field(
            "assume",
            "Another machine",
            "Assume versions",
            "text",
            "Predicts and audits files for a machine that is not this one.",
            "Write it like ort=1.32.0,cuda=13000,tensorrt=101601,sm=86,os=windows. Builds are not affected.",
        ),
    )
}
_TENSORRT_ONLY = ("verbatim", "cuda_fallback")


def is_offered(option: Option, document: Document) -> bool:
    if option.key not in BUILD_FIELDS:
        return option.serves(document.target) and option.key != "nv_target_sm"
    return (
        document.target == "rtx"
        if option.key == "sm"
        else document.target == "tensorrt" or option.key not in _TENSORRT_ONLY
    )


def value_of(option: Option, document: Document) -> Value:
    if option.key not in BUILD_FIELDS:
        return document.settings[option.key]
    if option.key == "inputs":
        return ";".join(document.sample_paths)
    value = document.assume if option.key == "assume" else getattr(document.settings, option.key)
    return value if isinstance(value, bool) else "" if value is None else str(value)


def set_value(option: Option, document: Document, given: bool | str) -> None:
    """Raises InputError for text that is no value."""
    key, settings, text = option.key, document.settings, str(given).strip()
    what = "" if option.type in ("bool", "choice") else key
    if key not in BUILD_FIELDS:
        document.change(settings.with_options({key: text or None}), what)
    elif key == "assume":
        Versions().assuming(text)
        document.set_assume(text)
    elif key == "inputs":
        document.set_samples(split_list(text, ";"))
    elif key == "tolerance":
        try:
            document.change(replace(settings, tolerance=float(text) if text else None), what)
        except ValueError:
            raise InputError(f"The tolerance cannot be {text!r}.", "Give a number, like 0.01.") from None
    else:
        value = parse_sm(text) if key == "sm" and text else given if given != "" else None
        document.change(replace(settings, **{key: value}))  # type: ignore[arg-type]
