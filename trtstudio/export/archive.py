"""Packs a build with its loader, without the paths and sample names of the machine that built it."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from trtstudio.cache.manifest import MANIFEST, Manifest, Proof
from trtstudio.errors import InputError
from trtstudio.export.formats import DEFAULT_SHELL, FORMATS, export
from trtstudio.export.subject import Build, is_load_option
from trtstudio.files import file_digest, is_inside, open_output_file, require_replaceable
from trtstudio.options.settings import Settings
from trtstudio.options.table import all_options
from trtstudio.options.values import split_list

_PLUGINS = "trt_extra_plugin_lib_paths"
_PATH_TYPES = ("file", "files", "folder")
_GENERATED_CASE_NAMES = ("smallest shapes", "largest shapes", "usual shapes", "seeded inputs", "other branch")
_LOADER_NAMES = {form.name_for(shell) for form in FORMATS.values() for shell in ("sh", "powershell")}
_MAX_MANIFEST_BYTES = 2**24


def check_archive_destination(archive: Path, build_directory: Path) -> None:
    if archive.suffix != ".zip" or is_inside(archive, build_directory):
        raise InputError(f"{archive} cannot be the archive.", "Give a name that ends in .zip, outside the build.")
    require_replaceable(archive, "build archive", _is_generated_archive)


def pack(settings: Settings, to: str, build: Build, archive: Path, shell: str = DEFAULT_SHELL) -> None:
    check_archive_destination(archive, build.folder)
    _reject_home_paths(settings, build)
    manifest, source_paths = _include_plugins(build)
    manifest = _redact_manifest(manifest)
    code = export(settings, to, replace(build, manifest=manifest, is_packed=True), shell)
    manifest_json = msgspec.json.format(msgspec.json.encode(manifest), indent=2) + b"\n"
    # Weights hardly compress, so they are stored: that is many times faster.
    with (
        open_output_file(archive, "build archive", _is_generated_archive) as file,
        zipfile.ZipFile(file, "w", strict_timestamps=False) as packed,
    ):
        for name, path in source_paths.items():
            packed.write(path, f"{build.folder.name}/{name}")
        for name, content in (
            (MANIFEST, manifest_json),
            (FORMATS[to].name_for(shell), code.encode(errors="surrogateescape")),
        ):
            entry = zipfile.ZipInfo.from_file(
                build.folder / MANIFEST, f"{build.folder.name}/{name}", strict_timestamps=False
            )
            packed.writestr(entry, content)


def _is_generated_archive(path: Path) -> bool:
    """Whether the zip holds exactly one build and its loader."""
    try:
        with zipfile.ZipFile(path) as packed:
            *names, loader_name = packed.namelist()
            directory, _, loader = loader_name.partition("/")
            with packed.open(f"{directory}/{MANIFEST}") as file:
                manifest = msgspec.json.decode(file.read(_MAX_MANIFEST_BYTES), type=Manifest)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError, msgspec.DecodeError):
        return False
    return loader in _LOADER_NAMES and names == [f"{directory}/{name}" for name in (*manifest.files, MANIFEST)]


def _reject_home_paths(settings: Settings, build: Build) -> None:
    for option, value in settings.chosen:
        path = Path(str(value))
        if is_load_option(option.key, build) and path.is_absolute() and is_inside(path, Path.home()):
            raise InputError(
                f"{option.key} is {value}, so the archive would reveal your home directory.",
                "Give a relative path, or one that is valid on the machines that you ship to.",
            )


def _include_plugins(build: Build) -> tuple[Manifest, dict[str, Path]]:
    """The manifest with its plugin libraries among the build's files, and the source path of every file."""
    manifest = build.manifest
    source_paths, digests, names = {name: build.folder / name for name in manifest.files}, dict(manifest.files), []
    for index, library in enumerate(split_list(manifest.load_options.get(_PLUGINS, ""), ";")):
        path = build.folder / library
        # The digest also keeps a manifest from naming an unrelated file of this machine.
        if (digest := file_digest(path)) not in manifest.identity.option_files.get(_PLUGINS, ()):
            raise InputError(f"The plugin library {path} has changed since the build.", "Compile the model again.")
        name = f"plugins/{path.name}"
        name = name if digests.get(name, digest) == digest else f"plugins/{index}/{path.name}"
        source_paths[name], digests[name] = path, digest
        names.append(name)
    load_options = manifest.load_options | ({_PLUGINS: ";".join(names)} if names else {})
    return replace(manifest, files=digests, load_options=load_options), source_paths


def _redact_manifest(manifest: Manifest) -> Manifest:
    """Notes quote error messages, which can name any path or sample, so none is kept."""
    return replace(
        manifest, model_path=None, settings=_redact_settings(manifest), proof=_redact_proof(manifest.proof), notes=[]
    )


def _redact_settings(manifest: Manifest) -> dict[str, Any]:
    """Of the options, only those that shape the engine and are not paths."""
    shipped_keys = {
        key for key, option in all_options().items() if option.changes_engine and option.type not in _PATH_TYPES
    }
    shipped_keys |= manifest.identity.options.keys()
    settings = dict(manifest.settings)
    options = settings.pop("options", None)
    options = {key: options[key] for key in options if key in shipped_keys} if isinstance(options, dict) else {}
    return settings | ({"options": options} if options else {})


def _redact_proof(proof: Proof) -> Proof:
    cases = [
        case if case.name in _GENERATED_CASE_NAMES else replace(case, name=f"sample {number}")
        for number, case in enumerate(proof.cases, 1)
    ]
    has_path = bool(set(proof.reason) & set("/\\"))
    reason = "The reason names a path, and is in the original build's manifest." if has_path else proof.reason
    return replace(proof, reason=reason, cases=cases)
