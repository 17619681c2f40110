"""Checks settings against each other, the model and the runtime."""

from collections.abc import Iterator
from dataclasses import replace

from trtstudio.options.findings import Finding, Fix, Situation, by_severity
from trtstudio.options.model_rules import find_rtx_type_errors, hazard_findings, narrowing_findings, replay_findings
from trtstudio.options.shape_rules import shape_findings
from trtstudio.options.table import PROVIDER_TITLES, Option, all_options
from trtstudio.options.values import split_list
from trtstudio.text import closest, listed, size_text, version_tuple

RTX_GENERATIONS = (86, 89, 120, 121)
_REFITTABLE_OPTIONS = {"device_id", "trt_max_workspace_size", "trt_builder_optimization_level", "trt_auxiliary_streams"}
_REFITTABLE_OPTIONS |= {f"trt_{name}_enable" for name in ("fp16", "bf16", "int8", "sparsity", "weight_stripped_engine")}
_REFITTABLE_OPTIONS |= {"trt_engine_hw_compatible", "trt_extra_plugin_lib_paths"}
_PARTITIONING_OPTIONS = ("trt_op_types_to_exclude", "trt_min_subgraph_size")
_PROTOBUF_LIMIT = 2**31 - 1
_SMALL_WORKSPACE = 2**20


def check(situation: Situation) -> list[Finding]:
    rules = (
        _each_option,
        _precision,
        _hardware,
        _mode,
        _model,
        _refitting,
        _operators,
        shape_findings,
        hazard_findings,
        replay_findings,
        narrowing_findings,
        find_rtx_type_errors,
    )
    return by_severity(finding for rule in rules for finding in rule(situation))


def limitation(option: Option, situation: Situation) -> str:
    """In a few words, why the option would not act in this build; empty if it would."""
    marks = {
        f"not for {situation.target}": not option.serves(situation.target),
        f"needs ONNX Runtime {option.since}": situation.versions and option.is_missing_in(situation.versions.ort),
        "C API only": option.c_only,
        "ignored by the provider": option.ignored,
        "verbatim only": option.derived and not situation.settings.verbatim,
        "not in offline builds": option.provider_only,
        "acts at run time": not option.reaches_worker,
    }
    return next((mark for mark, applies in marks.items() if applies), "")


def _excludes_nothing_on_rtx(situation: Situation) -> bool:
    """An rtx build cannot be split, so it can follow a list of excluded operators only if the model has none."""
    excluded = split_list(situation.settings["trt_op_types_to_exclude"], ",")
    operators = situation.model.operators if situation.model else {}
    return situation.target == "rtx" and bool(excluded) and operators.keys().isdisjoint(excluded)


def _each_option(situation: Situation) -> Iterator[Finding]:
    settings, versions = situation.settings, situation.versions
    for option, value in settings.chosen:
        key, reset = option.key, Fix.reset(option.key)
        if key in _PARTITIONING_OPTIONS and _excludes_nothing_on_rtx(situation):
            yield Finding("note", key, f"The model has no operator to exclude, so {key} has no effect.", reset)
        elif not option.serves(situation.target):
            owner = PROVIDER_TITLES[option.provider]
            message = f"{key} is a {owner} option, and the target is {situation.target}. Remove it, or change target."
            yield Finding("error", key, message, reset)
        elif versions and option.is_missing_in(versions.ort):
            message = f"{key} needs ONNX Runtime {option.since}, and the runtime has {versions.ort}. Remove it."
            yield Finding("error", key, message, reset)
        elif option.c_only:
            yield Finding("warning", key, f"Only the C API takes {key}, so this build leaves it out.", reset)
        elif option.ignored:
            yield Finding("warning", key, f"{key} is ignored. {option.ignored}", reset)
        elif option.provider_only:
            message = f"An offline build cannot follow {key}; only the provider can, in your application. Remove it."
            yield Finding("error" if option.changes_engine else "warning", key, message, reset)
        elif option.derived and not settings.verbatim:
            message = f"A build lays out its own files, so {key} counts only in verbatim mode."
            yield Finding("note", key, message, Fix("Use verbatim mode", lambda old: replace(old, verbatim=True)))
        elif option.needs and not any(
            settings[one] or one == f"trt_{settings.precision}_enable" for one in option.needs
        ):
            first = all_options()[option.needs[0]]
            fix = Fix.setting(f"Turn on {first.label}", {first.key: True}) if first.type == "bool" else reset
            yield Finding("warning", key, f"{key} does nothing without {' or '.join(option.needs)}.", fix)
        elif key.endswith("max_workspace_size") and int(value) < _SMALL_WORKSPACE:
            message = f"{key} is {size_text(int(value))}, too little for most kernels. Add a unit, such as MiB."
            yield Finding("warning", key, message, reset)
    if "-" in str(settings["trt_tactic_sources"]):
        yield Finding("warning", "trt_tactic_sources", "A minus removes nothing: the provider only adds sources.")


def _precision(situation: Situation) -> Iterator[Finding]:
    settings, model = situation.settings, situation.model
    table = "trt_int8_calibration_table_name"
    if not model or not settings["trt_int8_enable"]:
        return
    is_quantized = "DequantizeLinear" in model.operators or settings.precision == "int8"
    if is_quantized and settings[table]:
        message = "The model has QDQ nodes, which carry its ranges; it cannot use a calibration table too. Remove it."
        yield Finding("error", table, message, Fix.reset(table))
    elif not is_quantized and not settings[table]:
        message = f"INT8 needs ranges, and the model has no QDQ nodes. Set {table}, or use --precision int8."
        yield Finding("error", "trt_int8_enable", message, Fix.reset("trt_int8_enable"))


def _hardware(situation: Situation) -> Iterator[Finding]:
    settings, versions = situation.settings, situation.versions
    any_gpu = Fix("Reset", lambda old: replace(old, sm=None))
    if situation.target == "rtx":
        if settings.wanted_sm not in (None, *RTX_GENERATIONS):
            known = listed(map(str, RTX_GENERATIONS))
            message = (
                f"The rtx target cannot build for sm{settings.sm}, which NVIDIA's RTX provider does not support. "
                f"Choose {known}, or use the tensorrt target on an sm{settings.sm} GPU."
            )
            yield Finding("error", "sm", message, any_gpu)
        elif settings["nv_target_sm"] not in ("", f"sm{settings.wanted_sm}"):
            yield Finding("error", "sm", f"nv_target_sm and sm {settings.sm} disagree. Give one of them.", any_gpu)
    elif versions:
        if settings.sm not in (None, versions.sm):
            message = (
                f"The TensorRT provider builds only for the GPU at hand, which is sm{versions.sm}. "
                f"Build on an sm{settings.sm} card, or use the rtx target."
            )
            yield Finding("error", "sm", message, any_gpu)
        for key, unfit in (("trt_bf16_enable", ()), ("trt_engine_hw_compatible", (87,))):
            if settings[key] and (versions.sm < 80 or versions.sm in unfit):
                yield Finding("warning", key, f"The provider drops {key} on an sm{versions.sm} GPU.", Fix.reset(key))


def _mode(situation: Situation) -> Iterator[Finding]:
    settings = situation.settings
    if situation.target == "rtx":
        for name in ("verbatim", "cuda_fallback"):
            if getattr(settings, name) and not (name == "cuda_fallback" and _excludes_nothing_on_rtx(situation)):
                fix = Fix("Turn off", lambda old: replace(old, verbatim=False, cuda_fallback=False))
                yield Finding(
                    "error", name, f"Only the tensorrt target has {name}. Turn it off, or change target.", fix
                )
    elif not settings.verbatim:
        for key in ("trt_weight_stripped_engine_enable", "trt_engine_decryption_enable"):
            if settings[key] and not settings.refittable:
                other = ", or make the build refittable" if "stripped" in key else ""
                message = f"With {key} the provider's files are not a self-contained build. Use verbatim mode{other}."
                yield Finding("error", key, message, Fix("Use verbatim mode", lambda old: replace(old, verbatim=True)))
    elif settings.embed:
        message = "Verbatim mode passes only your options. Set trt_ep_context_embed_mode to 1 instead of embed."
        fix = Fix("Set it", lambda old: replace(old, embed=False).with_options({"trt_ep_context_embed_mode": 1}))
        yield Finding("error", "embed", message, fix)


def _refitting(situation: Situation) -> Iterator[Finding]:
    settings = situation.settings
    for name in ("refittable", "precision", "narrow_inputs"):
        # FP16 is a provider option; the others need a converted graph or another builder.
        if settings.verbatim and getattr(settings, name) not in (None, False, "fp16"):
            fix = Fix("Turn off", lambda old: replace(old, refittable=False, precision=None, narrow_inputs=False))
            what = "int8 conversion" if name == "precision" else name
            yield Finding(
                "error", name, f"Verbatim mode passes only your options, so it has no {what}. Turn it off.", fix
            )
    if settings.refittable and situation.target == "tensorrt":
        key, versions = "trt_weight_stripped_engine_enable", situation.versions
        if settings[key] and versions and version_tuple(versions.ort) < (1, 20):
            message = f"A stripped build needs ONNX Runtime 1.20, and the runtime has {versions.ort}. Remove {key}."
            yield Finding("error", key, message, Fix.reset(key))
        for option, _ in settings.chosen:
            is_followed = option.key in _REFITTABLE_OPTIONS or option.type == "shapes"
            if not is_followed and (option.changes_engine or option.runs_code):
                message = f"A refittable engine is built without the provider, so {option.key} cannot act. Remove it."
                yield Finding("error", option.key, message, Fix.reset(option.key))


def _model(situation: Situation) -> Iterator[Finding]:
    if not (model := situation.model):
        return
    if model.is_context:
        yield Finding("error", "model", f"{model.name} is a context model, already compiled. Open the original model.")
    if model.file_bytes > _PROTOBUF_LIMIT:
        message = f"{model.name} is one file of over 2 GiB, which no runtime can parse. Save it with external data."
        yield Finding("error", "model", message)


def _operators(situation: Situation) -> Iterator[Finding]:
    if not (model := situation.model):
        return
    key = "trt_op_types_to_exclude"
    names = split_list(situation.settings[key], ",")
    for name in names:
        if name not in model.operators:
            guess = closest(name, model.operators)
            mended = ",".join(filter(None, (guess if other == name else other for other in names)))
            message = f"The model has no {name!r} operator." + (f" Did you mean {guess}?" if guess else "")
            yield Finding("warning", key, message, Fix.setting(f"Use {guess}" if guess else "Remove", {key: mended}))
