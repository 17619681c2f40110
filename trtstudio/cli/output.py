"""Printing: results on standard output, and everything else on standard error."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trtstudio.errors import StudioError
from trtstudio.text import printable

if TYPE_CHECKING:
    from trtstudio.explain.description import Section


def say(*lines: str) -> None:
    """Each argument is exactly one line of output: a line break inside it is escaped."""
    print("\n".join(map(printable, lines)))


def tell(*lines: str) -> None:
    # One write, since several builds report at once.
    print("\n".join(map(printable, lines)) + "\n", end="", file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    import json

    import msgspec

    print(json.dumps(msgspec.to_builtins(value, enc_hook=str)), flush=True)


def say_wrapped(text: str, indent: str = "", hanging: str | None = None) -> None:
    width = min(shutil.get_terminal_size().columns, 110)
    lines = textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    say(*lines)


def say_table(rows: Sequence[Sequence[object]], indent: str = "") -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 100) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def say_sections(sections: "Sequence[Section]") -> None:
    for section in sections:
        say(section.title)
        say_table([section.header, *section.rows] if section.header else section.rows, "  ")


def report_error(error: StudioError, as_json: bool, **about: object) -> int:
    # A cause can list several errors, one per line. The prefix keeps every line from passing for other output.
    tell(*(f"error: {line}" for line in error.cause.split("\n")), *filter(None, [error.remedy]))
    if as_json:
        say_json(about | {"error": {"cause": error.cause, "remedy": error.remedy}})
    return error.exit_status
