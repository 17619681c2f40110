"""Splits a command into words. A backslash stays, as in a Windows path, unless it can only be an escape."""

import re

_CONTINUATION = r"(?P<joint>[\\`^][ \t]*\r?\n)"
_REST = r"""|"(?P<double>(?:[^"\\]|\\"(?!\s|$)|\\)*+)"|\\(?P<escaped>['"]| (?=[^\s-]))|(?P<space>\s+)|(?P<plain>.)"""
_SH = re.compile(rf"(?<!\S)#.*|{_CONTINUATION}|'(?P<single>[^']*)'{_REST}")
_POWERSHELL = re.compile(rf"(?<!\S)#.*|{_CONTINUATION}|'(?P<single>(?:[^']|'')*+)'{_REST}")


def words_of(text: str) -> list[str]:
    is_powershell = bool(re.search(r"(?im)^\s*\$env:|^[^#\n]* `\r?\n", text))
    words: list[list[str]] = [[]]
    for match in (_POWERSHELL if is_powershell else _SH).finditer(text):
        if match.lastgroup in (None, "joint", "space"):
            words.append([])
        elif match.lastgroup == "single" and is_powershell:
            words[-1].append(re.sub(r"(['‘’‚‛])\1", r"\1", match["single"]))
        elif match.lastgroup:
            words[-1].append(match[match.lastgroup].replace('\\"', '"') if match["double"] else match[match.lastgroup])
    return ["".join(pieces) for pieces in words if pieces]
