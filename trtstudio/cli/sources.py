"""Models and other files named on the command line."""

import sys
from argparse import Namespace
from typing import BinaryIO

from trtstudio.errors import InputError
from trtstudio.model.source import Source


def standard_input() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("'-' means standard input, and nothing is piped there.", "Pipe a file in, or name it.")
    return sys.stdin.buffer


def source_of(path: str, args: Namespace) -> Source:
    content = standard_input().read() if path == "-" else path
    # Among files and a piped blob, --data-folder is the blob's.
    is_for_other_model = path != "-" and not args.as_blob and "-" in getattr(args, "models", ())
    data_directory = None if is_for_other_model else args.data_folder
    return Source.of(content, as_blob=args.as_blob, name=args.name, data_folder=data_directory)
