"""Describes a model or any cache file, without loading it into a runtime."""

from dataclasses import asdict
from pathlib import Path

from trtstudio.cache.calibration import CalibrationTable, activations
from trtstudio.cache.context import Context
from trtstudio.cache.engine import EngineHeader, TimingHeader
from trtstudio.cache.health import context_problem, engine_problem
from trtstudio.cache.kinds import Decoded, decode
from trtstudio.cache.manifest import MANIFEST, Manifest
from trtstudio.cache.names import CacheName
from trtstudio.cache.profile import ProfileFile
from trtstudio.errors import InputError
from trtstudio.explain.description import Description, Section
from trtstudio.model.reader import Model, open_model
from trtstudio.model.source import Source
from trtstudio.model.tensors import TensorInfo, as_text
from trtstudio.shapes.profiles import Profiles
from trtstudio.text import listed, size_text


def describe(source: Source, model: Model | None = None, profiles: Profiles | None = None) -> Description:
    """`model` and `profiles` are what a calibration table and a profile are compared with."""
    if source.path and (source.path / MANIFEST).is_file():
        source = Source.of(source.path / MANIFEST)
    if source.path and source.path.is_dir():
        raise InputError(f"{source.path} is a folder.", "Name a file in it, or run `trtstudio audit` on the folder.")
    decoded = decode(source) or Decoded("model")
    if decoded.problem:
        raise decoded.problem
    match decoded.content:
        case EngineHeader() as header:
            return _engine(source.name, header)
        case TimingHeader() as timing:
            return _timing_cache(timing)
        case ProfileFile() as profile:
            return _profile(source.name, profile, profiles)
        case Context() as context:
            return _context(source, context, decoded)
        case CalibrationTable() as table:
            return _calibration(table, model)
        case Manifest() as manifest:
            return _manifest(manifest)
    if decoded.kind == "engine":
        data = {"tensorrt": None, "complete": None, "encrypted": True}
        return Description("engine", data, [Section("Engine", [("Content", "encrypted")]), *name_section(source.name)])
    return describe_model(open_model(source))


def _tensors(title: str, infos: tuple[TensorInfo, ...]) -> Section:
    return Section(title, [(info.name, info.dtype, info.shape_text) for info in infos])


def _interface(model: Model) -> dict[str, object]:
    groups = {"inputs": model.inputs, "outputs": model.outputs}
    return {key: [{"name": i.name, "type": i.dtype, "shape": i.dims} for i in infos] for key, infos in groups.items()}


def describe_model(model: Model) -> Description:
    skeleton = model.skeleton
    producer = f"{as_text(skeleton.producer_name)} {as_text(skeleton.producer_version)}".strip()
    data = _interface(model) | {
        "name": model.name,
        "graph": as_text(skeleton.graph.name),
        "producer": producer,
        "ir_version": skeleton.ir_version,
        "opsets": model.opsets,
        "nodes": model.node_count,
        "operators": model.operators,
        "weight_bytes": model.weight_bytes,
        "external_data": list(model.external_files),
    }
    facts = {
        "Graph": data["graph"],
        "Made by": producer,
        "Opsets": ", ".join(f"{domain} {version}" for domain, version in model.opsets.items()),
        "Nodes": f"{model.node_count:,}",
        "Weights": size_text(model.weight_bytes),
        "External data": listed(model.external_files),
    }
    sections = [
        Section("Model", [row for row in facts.items() if row[1]]),
        _tensors("Inputs", model.inputs),
        _tensors("Outputs", model.outputs),
        Section("Operators", list(model.operators.items())),
    ]
    return Description("model", data, sections)


def name_section(name: str) -> list[Section]:
    parsed = CacheName.parse(name)
    return [Section("What the name says", parsed.parts())] if parsed else []


def _name_data(name: str) -> dict[str, object]:
    parsed = CacheName.parse(name)
    # The hash is text because most JSON readers lose digits of a 64-bit number.
    return {"name": parsed and asdict(parsed) | {"hash": str(parsed.hash)}}


def _header_rows(header: EngineHeader) -> list[tuple[str, str]]:
    whole = "yes" if header.complete else f"no: {header.size:,} of {header.declared_size or '?':} bytes"
    built = f"{header.family} {header.version or 'older than 8.6'}"
    return [("Built by", built), ("Size", size_text(header.size)), ("Complete", whole)]


def _engine(name: str, header: EngineHeader) -> Description:
    data = {"tensorrt": header.version, "family": header.family, "complete": header.complete, "size": header.size}
    sections = [Section("Engine", _header_rows(header)), *name_section(name)]
    return Description("engine", data | _name_data(name), sections, engine_problem(header))


def _timing_cache(header: TimingHeader) -> Description:
    rows = [
        ("Holds", "kernel timings for later builds of any model; no weights"),
        ("Measured on", header.gpu_uuid or "unknown"),
        ("Size", size_text(header.size)),
    ]
    data = {"complete": header.complete, "size": header.size, "gpu_uuid": header.gpu_uuid}
    return Description("timing-cache", data, [Section("Timing cache", rows)], engine_problem(header))


def _profile(name: str, profile: ProfileFile, wanted: Profiles | None) -> Description:
    rows = [(r.input, r.profile, r.dim, r.min, "-" if r.opt is None else r.opt, r.max) for r in profile.ranges]
    header = ("Input", "Profile", "Dimension", "Min", "Opt", "Max")
    sections = [Section(f"Shape ranges (format V{profile.version})", rows, header)]
    data: dict[str, object] = {"version": profile.version, "ranges": list(map(asdict, profile.ranges))}
    if wanted:
        data["differences"] = differences = profile.differences(wanted)
        sections.append(Section("Compared with your shapes", [(text,) for text in differences or ["They agree."]]))
    return Description("profile", data | {"static_inputs": profile.static_inputs}, sections + name_section(name))


def _context(source: Source, context: Context, decoded: Decoded) -> Description:
    folder = source.data_folder or Path.cwd()
    problem = context_problem(decoded, folder)
    resolved = context.engine_path(folder)
    is_self_contained = all(node.embedded for node in context.nodes)
    from_bytes = "yes" if is_self_contained else f"only with {folder} as the working directory"
    model = open_model(source)
    data = _interface(model) | {
        "embed_mode": int(context.embedded),
        "stored_path": context.stored_path or None,
        "resolved_path": resolved and str(resolved),
        "loads_from_file": not problem,
        "loads_from_bytes": is_self_contained and not problem,
        "tensorrt": decoded.embedded and decoded.embedded.version,
        "attributes": context.attributes,
    }
    rows = [
        ("Mode", "embedded: the engine is inside" if context.embedded else "path: the engine is a separate file"),
        *([] if context.embedded else [("Stored path", context.stored_path), ("Resolves to", resolved or "nothing")]),
        *(_header_rows(decoded.embedded) if decoded.embedded else []),
        ("Loads from a file", "no" if problem else "yes, with the TensorRT version and kind of GPU that built it"),
        ("Loads from bytes", "no" if problem else from_bytes),
        *((name, value) for name, value in context.attributes.items() if value != ""),
    ]
    sections = [Section("Context model", rows), _tensors("Inputs", model.inputs), _tensors("Outputs", model.outputs)]
    return Description("context", data, sections, problem)


def _calibration(table: CalibrationTable, model: Model | None) -> Description:
    data: dict[str, object] = {"format": "native" if table.is_native else "flatbuffers", "ranges": table.ranges}
    rows = [("Format", table.format), ("Tensors", f"{len(table.ranges):,}")]
    if model:
        total, lacking = len(activations(model)), table.lacking(model)
        data["coverage"] = {"covered": total - len(lacking), "tensors": total, "missing": lacking}
        rows.append((f"Covers of {model.name}", f"{total - len(lacking):,} of {total:,} tensors"))
        rows += [("No range for", listed(lacking))] if lacking else []
    ranges = [(name, f"{value:.6g}") for name, value in table.ranges.items()]
    sections = [Section("Calibration table", rows), Section("Ranges", ranges, ("Tensor", "Largest magnitude"))]
    return Description("calibration", data, sections)


def _manifest(manifest: Manifest) -> Description:
    identity = manifest.identity
    rows = [
        ("Model", (manifest.model_path or identity.model_name) + (", as a blob" if identity.blob else "")),
        ("Open", manifest.entry),
        ("Proof", str(manifest.proof)),
        ("Built", f"{manifest.created}, in {manifest.seconds:g} s"),
        ("Target", f"{identity.target}: " + ", ".join(f"{key} {value}" for key, value in identity.runtime.items())),
        (
            "Precision",
            f"the graph was converted to {identity.conversion}" if identity.conversion else "as the options say",
        ),
        ("Placement", ", ".join(f"{what}: {count}" for what, count in manifest.placement.items())),
        *(("Note", note) for note in manifest.notes),
    ]
    sections = [
        Section("Build", rows),
        Section("Options", list(identity.options.items())),
        Section("Toolchain", list(identity.toolchain.items())),
        Section("Shapes", [(name, ", ".join(ranges)) for name, ranges in identity.shapes.items()]),
        Section("Options to load it with", list(manifest.load_options.items())),
    ]
    return Description("manifest", asdict(manifest), [section for section in sections if section.rows])
