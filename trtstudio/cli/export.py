"""`export`, `import` and `presets`."""

import json
import sys
from argparse import Namespace

from trtstudio.cache.manifest import MANIFEST
from trtstudio.cli.arguments import with_options
from trtstudio.cli.output import say, say_json, say_table, say_wrapped, tell
from trtstudio.cli.sources import standard_input
from trtstudio.errors import InputError
from trtstudio.export.archive import check_archive_destination, pack
from trtstudio.export.formats import DEFAULT_SHELL, export
from trtstudio.export.importer import import_text
from trtstudio.export.subject import Build, build_settings, is_load_option
from trtstudio.files import absolute
from trtstudio.options import presets as store
from trtstudio.options.settings import Settings
from trtstudio.text import listed, printable


def export_settings(args: Namespace) -> int:
    path = absolute(args.subject)
    folder = path.parent if path.name == MANIFEST else path
    if args.zip:
        if not folder.is_dir():
            raise InputError("Only a build can be packed.", "Name a build's folder.")
        check_archive_destination(absolute(args.zip), folder)
    build = Build.open(folder, {"file": False, "bytes": True}.get(args.route)) if folder.is_dir() else None
    if args.preset and not build:
        raise InputError(f"--preset gives a build its run-time options, and {args.subject} is no build.", "Remove it.")
    preset_name = args.preset if build else args.subject
    settings = store.load_preset(preset_name, allow_libraries=True).settings if preset_name else Settings()
    if build:
        _reject_build_time_flags(with_options(Settings(), args), build)
    if not args.allow_libraries:
        store.require_consent(build_settings(build) if build else settings, args.subject)
    settings, shell = with_options(settings, args), args.shell or DEFAULT_SHELL
    if build:
        settings = build_settings(build, settings)
        if args.zip:
            pack(settings, args.to, build, absolute(args.zip), shell)
            tell(f"Packed {args.zip}")
    code = export(settings, args.to, build, shell, path.name.removesuffix(".toml"))
    if args.json and args.to != "json":
        say_json({"format": args.to, "text": code})
    elif not args.zip or args.json:
        _write(code)
    return 0


def _reject_build_time_flags(flags: Settings, build: Build) -> None:
    """The loader would ignore them, and so run other settings than were asked for."""
    identity = build.manifest.identity
    names = [
        option.key
        for option, value in flags.chosen
        if not (is_load_option(option.key, build) and option.serves(identity.target))
        and option.type != "address"
        and identity.options.get(option.key) != value
    ]
    names += [f"--shape {name}" for name, shapes in flags.shapes.items() if identity.shapes.get(name) != [str(shapes)]]
    if names:
        raise InputError(
            f"{listed(names)} cannot act when the build in {build.folder} is loaded.",
            "Remove that, or compile the model with it and export the new build.",
        )


def import_settings(args: Namespace) -> int:
    if args.file == "-":
        text = store.decode_text(standard_input().read(store.LARGEST_TEXT + 1), "Standard input")
    else:
        text = store.read_text(absolute(args.file))
    imported = import_text(text, "Standard input" if args.file == "-" else args.file)
    for note in imported.notes:
        tell(f"note: {note}")
    if args.json:
        say_json(store.settings_document(imported.preset.settings) | {"form": imported.form, "notes": imported.notes})
    else:
        comments = (f"# {json.dumps(printable(note), ensure_ascii=False)[1:-1]}\n" for note in imported.notes)
        _write("".join(comments) + store.preset_text(imported.preset))
    return 0


def _write(text: str) -> None:
    """This becomes a file, so it is UTF-8 whatever the terminal's encoding."""
    if sys.stdout.isatty():
        say(*text.rstrip("\n").split("\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


def presets(args: Namespace) -> int:
    def load(name: str) -> store.Preset:
        return store.load_preset(name, allow_libraries=True)

    if args.compare:
        rows = store.differences(*(load(name).settings for name in args.compare))
        say_json(rows) if args.json else say_table([("setting", *args.compare), *rows])
        return 0
    if args.add:
        path = store.preset_path(absolute(args.add).stem)
        if path.exists():
            raise InputError(f"There is already a preset {path.stem!r}.", "Rename or remove that one first.")
        store.save_preset(load(args.add), path)
    if args.rename:
        store.rename_preset(*args.rename)
    if args.remove:
        store.delete_preset(args.remove)
    known = [
        {"name": name, "path": str(path), "why": store.reason_for(path)} for name, path in store.known_presets().items()
    ]
    if args.json:
        say_json(known)
    for preset in [] if args.json else known:
        say(preset["name"])
        for paragraph in preset["why"].splitlines() or [preset["path"]]:
            say_wrapped(paragraph, "    ")
    return 0
