"""The entry point. Each command's module is imported only when it runs, which keeps start-up short."""

import importlib
import io
import os
import signal
import sys
from pathlib import Path

from trtstudio.cli.output import report_error
from trtstudio.cli.parser import COMMANDS, command_parser, window_parser
from trtstudio.errors import CancelledError, InputError, StudioError, translate_path_errors
from trtstudio.text import closest


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    is_command = bool(argv) and argv[0] in (*COMMANDS, "-h", "--help", "--version")
    args = (command_parser() if is_command else window_parser()).parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with translate_path_errors():
            if argv and not is_command and not Path(argv[0]).exists() and (guess := closest(argv[0], COMMANDS)):
                raise InputError(f"{argv[0]!r} is neither a command nor a file.", f"Did you mean {guess}?")
            module, function = args.run.split(".")
            status: int = getattr(importlib.import_module(f"trtstudio.cli.{module}"), function)(args)
        # The windowed executable has no standard output, which print() allows for.
        print(end="", flush=True)
    except StudioError as error:
        return report_error(error, args.json)
    except KeyboardInterrupt:
        return report_error(CancelledError(), args.json)
    except BrokenPipeError:
        # The reader has gone; without this, the interpreter's last flush would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
