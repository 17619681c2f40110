"""The versions and the GPU that decide which options exist and what the cache files are called."""

import re
import sys
from dataclasses import dataclass, replace

from trtstudio.errors import InputError
from trtstudio.text import version_tuple


@dataclass(frozen=True)
class Versions:
    ort: str = "1.32.0"
    cuda: int = 13000
    """major × 1000 + minor × 10"""
    tensorrt: str = "10.16.1"
    sm: int = 86
    os: str = "windows" if sys.platform == "win32" else "linux"

    def __str__(self) -> str:
        cuda = f"{self.cuda // 1000}.{self.cuda % 1000 // 10}"
        return f"ONNX Runtime {self.ort}, CUDA {cuda}, TensorRT {self.tensorrt}, sm{self.sm}, {self.os.title()}"

    def assuming(self, text: str) -> "Versions":
        """With the values of `ort=1.32.0,cuda=13000,tensorrt=101601,sm=86,os=linux`; any may be left out."""
        versions = self
        for item in filter(None, text.lower().replace(" ", "").split(",")):
            key, _, value = item.partition("=")
            numbers = version_tuple(value) if re.fullmatch(r"(sm)?[0-9]{1,6}(\.[0-9]{1,4}){0,3}", value) else ()
            match key, numbers:
                case "ort", (major, minor, *patch):
                    versions = replace(versions, ort=f"{major}.{minor}.{patch[0] if patch else 0}")
                case "cuda", (major, minor, *_):
                    versions = replace(versions, cuda=major * 1000 + minor * 10)
                case "cuda", (packed,) if packed >= 1000:
                    versions = replace(versions, cuda=packed)
                case "tensorrt", (_, _, *_):
                    versions = replace(versions, tensorrt=".".join(map(str, numbers)))
                case "tensorrt", (packed,) if packed >= 1000:
                    versions = replace(versions, tensorrt=tensorrt_version(packed))
                case "sm", (_, *_):
                    versions = replace(versions, sm=parse_sm(value))
                case "os", _ if value in ("linux", "windows"):
                    versions = replace(versions, os=value)
                case _:
                    raise InputError(
                        f"Cannot assume {item!r}.",
                        "Write it like ort=1.32.0,cuda=13000,tensorrt=101601,sm=86,os=linux.",
                    )
        return versions


def is_rtx_generation(sm: int) -> bool:
    """Whether NVIDIA's RTX provider accepts such a GPU. TensorRT-RTX's builder also targets sm75 and sm80."""
    return sm in (86, 89) or sm >= 120


def tensorrt_version(packed: int) -> str:
    """From the one number that TensorRT reports, which had fewer digits before version 10."""
    major, rest = divmod(packed, 10000 if packed >= 10000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def parse_sm(text: str) -> int:
    if not (match := re.fullmatch(r"(?:sm_?)?([0-9]{1,2})\.?([0-9])", text.strip().lower())):
        raise InputError(f"{text!r} is not a GPU generation.", "Write it like 89, for compute capability 8.9.")
    return int(match[1] + match[2])
