"""Where the provider puts its files, given the path options and the working directory."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePath

from trtstudio.files import absolute
from trtstudio.options.settings import Settings
from trtstudio.options.values import split_list
from trtstudio.text import version_tuple

CALIBRATION_TABLE = "trt_int8_calibration_table_name"
STAGING_PREFIX = ".building-"
TUNING_PREFIX = ".tuning-"


@dataclass(frozen=True)
class Layout:
    cwd: Path
    caches_engines: bool
    engine_folder: Path
    """Also where a calibration table is looked for."""
    timing_folder: Path | None
    context_model: Path | None
    created: dict[Path, str]
    """The folders that the provider makes, one level each and in this order, and the option behind each."""

    @property
    def writes_context(self) -> bool:
        folder = self.context_model.parent if self.context_model else None
        return folder is not None and (folder == self.cwd or folder in self.created or folder.is_dir())


def provider_layout(settings: Settings, model_file_name: str, cwd: Path, ort: str) -> Layout:
    def at(folder: Path, key: str) -> Path:
        # As for the application, '..' after a symbolic link starts from the link's target.
        return absolute(folder / str(settings[key]))

    dumps = bool(settings["trt_dump_ep_context_model"])
    forces_cache = dumps and not settings["trt_ep_context_embed_mode"] and version_tuple(ort) >= (1, 18)
    caches = bool(settings["trt_engine_cache_enable"]) or forces_cache
    created = {}

    context = None
    if dumps:
        context = at(cwd, "trt_ep_context_file_path")
        if (
            context.is_dir()
            or not PurePath(str(settings["trt_ep_context_file_path"])).suffix
            or _ends_in_slash(settings)
        ):
            created[context] = "trt_ep_context_file_path"
            context /= f"{PurePath(model_file_name).stem}_ctx.onnx"

    engine_folder = cwd
    if caches or settings["trt_timing_cache_enable"] or settings["trt_int8_enable"]:
        engine_folder = at(context.parent if context and caches else cwd, "trt_engine_cache_path")
        created.setdefault(engine_folder, "trt_engine_cache_path")

    timing_folder = None
    if settings["trt_timing_cache_enable"]:
        key = "trt_timing_cache_path" if settings["trt_timing_cache_path"] else "trt_engine_cache_path"
        timing_folder = at(cwd, key)
        created.setdefault(timing_folder, key)
    return Layout(cwd, caches, engine_folder, timing_folder, context, created)


def option_files(settings: Settings, key: str, layout: Layout) -> list[Path]:
    """The files that an option names. Verbatim paths start where the provider starts them."""
    if not settings.verbatim:
        return list(map(absolute, split_list(settings[key], ";")))
    start = layout.engine_folder if key == CALIBRATION_TABLE else layout.cwd
    return [start / name for name in split_list(settings[key], ";")]


def _ends_in_slash(settings: Settings) -> bool:
    return str(settings["trt_ep_context_file_path"]).endswith(("/", os.sep))
