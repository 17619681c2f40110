"""Numbers and names, written for people."""

import re
from collections.abc import Iterable

# Control characters, Unicode line separators, bidirectional overrides, and the surrogates of undecodable file names.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def clock_text(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"


def age_text(seconds: float) -> str:
    for unit, length in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{int(seconds // length)} {unit}"
    return "now"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def closest(word: str, known: Iterable[str]) -> str | None:
    import difflib

    by_lower = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[matches[0]] if matches else None


def printable(text: str) -> str:
    """Escapes control characters, line breaks included, so that a name cannot drive the terminal or add a row."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def file_slug(name: str) -> str:
    """A name that is safe in a path on every system, and that the provider can open there."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[:48].strip("._-") or "model"


def version_tuple(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
