"""Text as a literal of each language and shell."""

import json
import re
import shlex
from collections.abc import Callable

from trtstudio.files import bytes_digest

_LONGEST_IDENTIFIER = 64


def c_literal(text: str) -> str:
    """For C++ and protobuf's text format. Other bytes are in octal, so the source file's encoding cannot matter."""
    plain = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else _c_escape(byte) for byte in _bytes(text))
    return f'"{"".join(plain)}"'


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _c_escape(byte: int) -> str:
    return f"\\{chr(byte)}" if chr(byte) in '"\\' else f"\\{byte:03o}"


def csharp_literal(text: str) -> str:
    return json.dumps(text)


def format_scalar(value: bool | int | str, quote: Callable[[str], str]) -> str:
    """For a position that takes a number. Text is quoted, so it can never be code."""
    return quote(value) if isinstance(value, str) else str(int(value))


def create_identifier(name: str) -> str:
    """The end of a C++ or C# identifier, distinct for each file name. Only a plain NAME.onnx gets no digest."""
    stem = name.removesuffix(".onnx")
    words = "_".join(re.findall("[A-Za-z0-9]+", stem))[:_LONGEST_IDENTIFIER].rstrip("_") or "model"
    return words if name == f"{words}.onnx" else f"{words}_{bytes_digest(ascii(name).encode())[:8]}"


def python_literal(value: object) -> str:
    spelt = repr(value)
    return f'"{spelt[1:-1]}"' if isinstance(value, str) and not set(value) & set("\"'") else spelt


def shell_word(text: str, shell: str) -> str:
    if shell == "sh":
        return shlex.quote(text)
    # PowerShell takes typographic single quotes for plain ones, and splits a bare -flag.with.dots.
    return text if re.fullmatch(r"[\w=-]+", text, re.ASCII) else powershell_literal(text)


def powershell_literal(text: str) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"


def shell_command(lines: list[list[str]], shell: str) -> str:
    joint = " \\\n  " if shell == "sh" else " `\n  "
    return joint.join(" ".join(shell_word(word, shell) for word in line) for line in lines)
