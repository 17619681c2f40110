"""INT8 calibration tables, in ONNX Runtime's FlatBuffers format and TensorRT's text format."""

import struct
from dataclasses import dataclass
from pathlib import Path

from trtstudio.cache.errors import DamagedFileError, SizeLimitError
from trtstudio.errors import InputError
from trtstudio.files import reading
from trtstudio.model.reader import Model

LARGEST_TABLE = 2**26
_REMEDY = "Use calibration.flatbuffers from ONNX Runtime's quantizer, or a TensorRT table that starts with TRT-."


@dataclass(frozen=True)
class CalibrationTable:
    ranges: dict[str, float]
    """The largest magnitude of each tensor."""
    first_line: str = ""

    @property
    def is_native(self) -> bool:
        return bool(self.first_line)

    @property
    def format(self) -> str:
        return "TensorRT's text" if self.is_native else "ONNX Runtime's FlatBuffers"

    def lacking(self, model: Model) -> list[str]:
        return [name for name in activations(model) if name not in self.ranges]


def activations(model: Model) -> list[str]:
    nodes = (node for node in model.skeleton.graph.node if node.op_type != "Constant")
    return [info.name for info in model.inputs] + [name for node in nodes for name in node.output if name]


def read_table(path: Path) -> CalibrationTable:
    with reading(path) as file:
        content = file.read(LARGEST_TABLE + 1)
    return decode_table(content, path.name)


def is_native_table(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").startswith(b"TRT-")


def decode_table(content: bytes, name: str) -> CalibrationTable:
    if len(content) > LARGEST_TABLE:
        raise SizeLimitError(name, "calibration table", LARGEST_TABLE)
    if is_native_table(content):
        return _native(content.decode("utf-8-sig", errors="replace"), name)
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{name} is UTF-16 text, which the provider cannot read.", "Save it again as UTF-8.")
    try:
        return CalibrationTable(_flatbuffers(content))
    except (struct.error, ValueError, TypeError, IndexError):
        raise InputError(f"{name} is not a calibration table that the provider reads.", _REMEDY) from None


def _native(text: str, name: str) -> CalibrationTable:
    first, *lines = text.splitlines()
    ranges = {}
    for number, line in enumerate(lines, 2):
        if line.strip():
            tensor, colon, bits = line.rpartition(":")
            try:
                if not colon:
                    raise ValueError
                ranges[tensor] = struct.unpack("<f", struct.pack("<I", int(bits, 16)))[0] * 127
            except (ValueError, struct.error):
                raise DamagedFileError(
                    f"Line {number} of {name} is {line[:80]!r}.", "Each line must read NAME: HEX, like input: 3c010a14."
                ) from None
    return CalibrationTable(ranges, first.strip())


def _flatbuffers(content: bytes) -> dict[str, float]:
    from flatbuffers.table import Table

    def text(entry: Table, slot: int) -> str:
        if not (offset := entry.Offset(slot)):
            raise ValueError
        # Lengths are checked first, or a few damaged bytes could ask for the whole file once for each entry.
        if entry.VectorLen(offset) > 4096:
            raise ValueError
        return str(entry.String(entry.Pos + offset).decode())

    root = Table(content, struct.unpack_from("<I", content)[0])
    if not (entries := root.Offset(4)) or not 0 < root.VectorLen(entries) <= len(content) // 16:
        raise ValueError
    places = range(root.Vector(entries), root.Vector(entries) + 4 * root.VectorLen(entries), 4)
    tables = (Table(content, root.Indirect(place)) for place in places)
    return {text(entry, 4): float(text(entry, 6)) for entry in tables}
