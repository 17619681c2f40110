"""Reads a preset's [options] and [shapes] tables."""

from collections.abc import Iterator
from typing import Any

from trtstudio.errors import InputError
from trtstudio.shapes.profiles import BOUND_NAMES, ShapeRange


def read_table(document: dict[str, Any], table_name: str) -> dict[str, Any]:
    """TOML reads an unquoted dotted key, such as cuda.use_tf32 or input.1, as nested tables; this joins it again."""
    table = document.get(table_name, {})
    if not isinstance(table, dict):
        raise InputError(f"{table_name} must be a table, not {table!r}.", f"Write its entries under [{table_name}].")
    entries: dict[str, Any] = {}
    for key, value in _flatten_table(table):
        if key in entries:
            raise InputError(f"Key {key!r} is given twice under [{table_name}].", "Remove one of them.")
        entries[key] = value
    return entries


def _flatten_table(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    pending = list(reversed(table.items()))
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict) and value and not value.keys() <= set(BOUND_NAMES):
            pending += [(f"{key}.{name}", item) for name, item in reversed(value.items())]
        else:
            yield key, value


def read_shapes(document: dict[str, Any]) -> dict[str, ShapeRange]:
    shapes = {}
    for name, value in read_table(document, "shapes").items():
        try:
            shapes[name] = ShapeRange.parse(_format_range(value))
        except InputError as error:
            raise InputError(f"Under [shapes], key {name!r}: {error.cause}", error.remedy) from None
    return shapes


def _format_range(value: object) -> str:
    """From range text, one array of dimensions, or three shapes as an array or as a table of min, opt and max."""
    if isinstance(value, dict):
        if missing_bounds := [bound for bound in BOUND_NAMES if bound not in value]:
            raise InputError(f"the range has no {missing_bounds[0]}.", "Give min, opt and max.")
        return ":".join(_format_shape(value[bound]) for bound in BOUND_NAMES)
    if isinstance(value, list) and value and all(isinstance(item, list | str) for item in value):
        return ":".join(map(_format_shape, value))
    if not isinstance(value, list | str):
        # An unquoted 0x10 is hexadecimal in TOML, so a bare number may not be what was typed.
        raise InputError(f"{value!r} is not a shape range.", 'Write it in quotes, like "1x1:8x128:32x512".')
    return _format_shape(value)


def _format_shape(value: object) -> str:
    return "x".join(map(str, value)) if isinstance(value, list) else str(value)
