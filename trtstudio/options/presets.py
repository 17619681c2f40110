"""Presets: settings in a small TOML file that holds only what was changed."""

import itertools
import os
import re
import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import msgspec

from trtstudio.errors import InputError, explained
from trtstudio.files import StrPath, absolute, open_output_file, reading, require_replaceable, to_trash
from trtstudio.folders import config_folder, resource
from trtstudio.options.preset_tables import read_shapes, read_table
from trtstudio.options.settings import Settings
from trtstudio.options.table import Value, all_options, find_option
from trtstudio.options.values import display_value, split_list
from trtstudio.text import closest, listed

FORMAT = 1
LARGEST_TEXT = 2**20
_PLAIN_FIELDS = [one.name for one in fields(Settings) if one.name not in ("options", "shapes", "c_spellings")]


@dataclass(frozen=True)
class Preset:
    settings: Settings = field(default_factory=Settings)
    why: str = ""


class ConsentError(InputError):
    """A preset names libraries, which are code, and the user has not agreed to them."""


def settings_document(settings: Settings) -> dict[str, Any]:
    defaults = Settings()
    document = {name: value for name in _PLAIN_FIELDS if (value := getattr(settings, name)) != getattr(defaults, name)}
    options: dict[str, Value] = {
        option.key: display_value(option, value) if option.type == "size" else value
        for option, value in settings.chosen
    }
    tables = {"options": options, "shapes": {name: str(one) for name, one in settings.shapes.items()}}
    return document | {name: table for name, table in tables.items() if table}


def document_settings(document: dict[str, Any]) -> Settings:
    for key in document.keys() - {*_PLAIN_FIELDS, "options", "shapes"}:
        guess = closest(key, [*_PLAIN_FIELDS, "options", "shapes", "why"])
        remedy = "Move it under [options]." if key in all_options() else f"Did you mean {guess}?" if guess else ""
        raise InputError(f"There is no setting {key!r}.", remedy or "Remove it.")
    try:
        settings = msgspec.convert({name: document[name] for name in _PLAIN_FIELDS if name in document}, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.", "Correct that value.") from None
    options = read_table(document, "options")
    settings = replace(settings, shapes=read_shapes(document)).with_options(options)
    # An RTX option selects its target even where its value is the default, which Settings does not store.
    if not settings.required_target and any(find_option(key).provider == "rtx" for key in options):
        return replace(settings, target="rtx")
    return settings


def preset_text(preset: Preset) -> str:
    import tomli_w

    why = {"why": preset.why} if preset.why else {}
    return tomli_w.dumps({"format": FORMAT} | why | settings_document(preset.settings))


def parse_preset(text: str, name: str) -> Preset:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " Put a Windows path in 'single quotes'." if re.search(r'"[^"\n]*\\', text) else ""
        raise InputError(f"{name} is not valid TOML: {error}.", f"Correct that line.{hint}") from None
    if (version := document.pop("format", FORMAT)) != FORMAT:
        remedy = "Upgrade TRT Studio." if isinstance(version, int) else "Write it as a number, without quotes."
        raise InputError(f"{name} has format {version!r}, and this TRT Studio reads {FORMAT}.", remedy)
    why = str(document.pop("why", ""))
    try:
        return Preset(document_settings(document), why)
    except InputError as error:
        raise InputError(f"In {name}: {error.cause}", error.remedy) from None


def read_text(path: Path) -> str:
    with reading(path) as file:
        return decode_text(file.read(LARGEST_TEXT + 1), path.name)


def decode_text(content: bytes, name: str) -> str:
    if len(content) > LARGEST_TEXT:
        raise InputError(f"{name} is over 1 MiB, too large to be settings.", "Give only the part that sets options.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text.", "Save it again as UTF-8.") from None


def libraries(settings: Settings) -> list[str]:
    return [path for option, value in settings.chosen if option.runs_code for path in split_list(value, ";")]


def require_consent(settings: Settings, name: str) -> None:
    if paths := libraries(settings):
        raise ConsentError(
            f"{name} names libraries, which would run with your rights: {listed(paths, len(paths))}.",
            "If you trust them, pass --allow-libraries, or allow_libraries=True in Python.",
        )


def load_preset(name_or_path: StrPath, *, allow_libraries: bool = False) -> Preset:
    known = known_presets()
    path = absolute(name_or_path)
    if not path.is_file():
        if str(name_or_path) not in known:
            raise InputError(
                f"There is no preset {str(name_or_path)!r}.", f"Name a file, or one of {listed(known, 12)}."
            )
        path = known[str(name_or_path)]
    preset = parse_preset(read_text(path), path.name)
    if not allow_libraries:
        require_consent(preset.settings, path.name)
    return preset


def reason_for(path: Path) -> str:
    """What a preset says of itself, or why it cannot be read."""
    try:
        return load_preset(path, allow_libraries=True).why
    except InputError as error:
        return str(error)


def save_preset(preset: Preset, path: Path) -> None:
    with open_output_file(path, "preset", _is_generated_preset) as file:
        file.write(preset_text(preset).encode())


def save_preset_under_unused_name(preset: Preset, path: Path) -> Path:
    """For a `path` that the user did not choose: a number is appended where it names a file of theirs."""
    candidates = itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))
    path = next(name for name in candidates if not os.path.lexists(name) or _is_generated_preset(name))
    save_preset(preset, path)
    return path


def check_preset_destination(path: Path) -> None:
    require_replaceable(path, "preset", _is_generated_preset)


def _is_generated_preset(path: Path) -> bool:
    """Whether the file is laid out as `preset_text` writes it. Comments and other edits would be lost."""
    import tomli_w

    try:
        text = read_text(path).replace("\r\n", "\n")
        parse_preset(text, path.name)
    except InputError:
        return False
    return text.startswith(f"format = {FORMAT}\n") and text == tomli_w.dumps(tomllib.loads(text))


def preset_path(name: str) -> Path:
    """Where the user's preset of this name is kept."""
    if not name.strip(". ") or set(name) & set('/\\:*?"<>|') or not name.isprintable():
        raise InputError(f"{name!r} cannot name a preset.", 'Leave out / \\ : * ? " < > and |.')
    return config_folder() / "presets" / f"{name}.toml"


def known_presets() -> dict[str, Path]:
    """Those that ship, then the user's own."""
    folders = (resource("presets"), config_folder() / "presets")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def _own_preset(name: str) -> Path:
    if not preset_path(name).is_file():
        raise InputError(f"You have no preset {name!r}.", "A preset that ships can only be saved under a new name.")
    return preset_path(name)


def rename_preset(old: str, new: str) -> None:
    if preset_path(new).exists():
        raise InputError(f"There is already a preset {new!r}.", "Choose another name.")
    with explained(f"rename preset {old!r}"):
        _own_preset(old).rename(preset_path(new))


def delete_preset(name: str) -> None:
    to_trash(_own_preset(name))


def differences(left: Settings, right: Settings) -> list[tuple[str, str, str]]:
    """Each setting on which they differ, with both values."""

    def rows(settings: Settings) -> dict[str, str]:
        plain = {name: getattr(settings, name) for name in _PLAIN_FIELDS}
        return (
            {name: "automatic" if value is None else str(value).lower() for name, value in plain.items()}
            | {key: display_value(option, settings[key]) for key, option in all_options().items()}
            | {f"shape of {name}": str(settings.shapes.get(name, "proposed")) for name in left.shapes | right.shapes}
        )

    first, second = rows(left), rows(right)
    return [(name, first[name], second[name]) for name in first if first[name] != second[name]]
