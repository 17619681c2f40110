"""`inspect`."""

from argparse import Namespace
from dataclasses import replace

from trtstudio.cli.output import say_json, say_sections, say_wrapped
from trtstudio.cli.sources import source_of
from trtstudio.errors import InputError
from trtstudio.explain.description import Description
from trtstudio.explain.inspect import describe
from trtstudio.model.reader import open_model
from trtstudio.model.source import Source
from trtstudio.shapes.profiles import parse_named_range


def inspect(args: Namespace) -> int:
    source = source_of(args.file, args)
    model = open_model(Source.of(args.model)) if args.model else None
    description = describe(source, model, {name: [one] for name, one in map(parse_named_range, args.shape)})
    if args.load:
        description = _with_loaded(description, source, args.python)
    if args.json:
        say_json(description.to_json())
    else:
        say_sections(description.sections)
        if description.problem:
            say_wrapped(f"problem: {description.problem}")
    return 0


def _with_loaded(description: Description, source: Source, python: str | None) -> Description:
    from trtstudio.build.monitor import Monitor
    from trtstudio.explain.engines import load_details

    if not source.path:
        raise InputError("--load needs a file.", "Save the engine, and name it.")
    loaded = load_details(source.path, python, Monitor())
    return replace(
        description, data=description.data | {"loaded": loaded.data}, sections=description.sections + loaded.sections
    )
