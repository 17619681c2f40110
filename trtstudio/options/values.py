"""Option values: read from what people type, and written as the providers want them."""

import re
from decimal import Decimal

from trtstudio.errors import InputError
from trtstudio.options.table import Option, Value

_BOOLEANS = dict.fromkeys(("true", "1", "on", "yes"), True) | dict.fromkeys(("false", "0", "off", "no"), False)
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,9})?)\s*(?:([kmgt])(i?b)?|b|bytes)?", re.IGNORECASE | re.ASCII)
_LARGEST_SIZE = 2**64 - 1


def parse_value(option: Option, given: object) -> Value:
    text = str(given).strip()
    if not isinstance(given, bool | int | float | str) or "\0" in text:
        raise _bad(option, text, "Give one plain value.")
    if option.type in ("text", "file", "files", "folder") and re.search(r"[\x01-\x1f]", str(given)):
        raise InputError(
            f"{option.key} cannot be {given!r}, which holds a control character.",
            "In double quotes, a backslash starts an escape such as \\t. Put a Windows path in 'single quotes' "
            "in a preset, or use forward slashes.",
        )
    match option.type:
        case "bool":
            if text.lower() not in _BOOLEANS:
                raise _bad(option, text, "Give true or false.")
            return _BOOLEANS[text.lower()]
        case "int":
            if not re.fullmatch(r"[+-]?[0-9]{1,20}", text) or not option.minimum <= int(text) <= option.maximum:
                raise _bad(option, text, f"Give a whole number from {option.minimum} to {option.maximum}.")
            return int(text)
        case "size":
            return parse_size(text, option.key)
        case "address":
            if not re.fullmatch(r"[0-9]{1,20}|0x[0-9a-fA-F]{1,16}", text):
                raise _bad(option, text, "Give an address, in decimal or starting with 0x.")
            return int(text, 16 if "x" in text else 10)
        case "choice":
            for choice in option.choices:
                if choice.lower() == text.lower():
                    return choice
            raise _bad(option, text, f"Give one of {', '.join(filter(None, option.choices))}.")
        case "operators" | "shapes":
            return ",".join(split_list(text, ","))
        case "files":
            return ";".join(split_list(text, ";"))
    if text and option.pattern and not re.fullmatch(option.pattern, text):
        raise _bad(option, text, f"Write it like {option.example}.")
    return text


def parse_size(text: str, what: str) -> int:
    """GB is 10⁹ bytes; GiB and a bare G are 2³⁰."""
    match = _SIZE.fullmatch(text.strip())
    if match and (match[2] or "." not in match[1]):
        base = 1000 if (match[3] or "").lower() == "b" else 1024
        size = int(Decimal(match[1]) * base ** ("kmgt".index(match[2].lower()) + 1 if match[2] else 0))
        if size <= _LARGEST_SIZE:
            return size
    raise InputError(f"{what} cannot be {text!r}.", "Give a size such as 512 MiB, 2 GB or a number of bytes.")


def parse_duration(text: str) -> float:
    """In seconds."""
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(s|min|h|d|w)", text.strip().lower())):
        raise InputError(f"{text!r} is not a length of time.", "Give a number and s, min, h, d or w, like 10min.")
    return float(match[1]) * {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}[match[2]]


def split_list(text: object, separator: str) -> list[str]:
    return [item.strip() for item in str(text).split(separator) if item.strip()]


def display_value(option: Option, value: Value) -> str:
    """For people; `parse_value` reads it back."""
    if isinstance(value, bool):
        return str(value).lower()
    if option.type == "size" and isinstance(value, int) and value:
        for unit, size in (("GiB", 2**30), ("GB", 10**9), ("MiB", 2**20), ("MB", 10**6), ("KiB", 2**10)):
            if value % size == 0:
                return f"{value // size} {unit}"
    return str(value)


def c_value(value: Value) -> str:
    """As the C API, configuration entries and environment variables take it."""
    return str(int(value) if isinstance(value, bool) else value)


def _bad(option: Option, text: str, remedy: str) -> InputError:
    return InputError(f"{option.key} cannot be {text!r}.", remedy)
