"""Splits Python, JSON, C++ or C# into tokens, and works out constants. Fragments are fine, and nothing is run."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_REST = r"|(?P<number>\d[\w.']*+)|(?P<name>[A-Za-z_]\w*+)|(?P<sign><<|\*\*|->|::|==|\S)"
_PYTHON = re.compile(rf'#.*|"""[\s\S]*?(?:"""|\Z)|(?P<text>[rRbBuU]?(?:{_QUOTED}))|[fF](?P<format>{_QUOTED}){_REST}')
_C = re.compile(
    rf'//.*|/\*[\s\S]*?(?:\*/|\Z)|^[ \t]*#.*|@"(?P<verbatim>(?:[^"]|"")*+)"|(?:u8|L)?R"\((?P<raw>[^\n]{{0,4096}}?)\)"'
    rf"|(?P<text>(?:u8|L)?(?:{_QUOTED})){_REST}",
    re.MULTILINE,
)
_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))"
)
_SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v"} | {
    c: c for c in "\\\"'?/"
}
_WORDS: dict[str, object] = {"True": True, "true": True, "False": False, "false": False}
_WORDS |= dict.fromkeys(("None", "null", "nullptr", "NULL"), "")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.LShift: operator.lshift,
    ast.Pow: operator.pow,
}
# They change a value's type or spelling, and not what it means.
_HARMLESS = {"str", "int", "std", "to_string", "c_str", "ToString", "size_t", "Path", "static_cast"}


class Token(NamedTuple):
    kind: str
    text: str
    line: int


def is_c_like(text: str) -> bool:
    return bool(re.search(r";[ \t]*(?://.*)?\r?$|std::|\bnew [A-Z]", re.sub(r"(?m)^\s*#.*", "", text), re.MULTILINE))


def tokenize(text: str, *, c_like: bool) -> list[Token]:
    tokens, line, counted_to = [], 1, 0
    for match in (_C if c_like else _PYTHON).finditer(text):
        if not (kind := match.lastgroup):
            continue
        line, counted_to = line + text.count("\n", counted_to, match.start()), match.start()
        spelt = match[kind]
        if kind == "text":
            prefix, _, inner = spelt[:-1].partition(spelt[-1])
            spelt = inner if prefix in ("r", "R") else _unescape(inner, as_bytes=c_like)
        elif kind in ("verbatim", "raw"):
            kind, spelt = "text", spelt.replace('""', '"') if kind == "verbatim" else spelt
        tokens.append(Token(kind, spelt, line))
    return tokens


def unescape_c(text: str) -> str:
    return _unescape(text, as_bytes=True)


def _unescape(text: str, *, as_bytes: bool) -> str:
    def one(match: re.Match[str]) -> str:
        if match[5]:
            return _SIMPLE_ESCAPES.get(match[5], match[0])
        number = int(match[1], 8) if match[1] else int(match[2] or match[3] or match[4], 16)
        return chr(0xDC00 + number if as_bytes and 128 <= number < 256 and (match[1] or match[2]) else number)

    # The first pass joins the surrogate pairs of JSON and C#; the second, the UTF-8 bytes of C.
    joined = _ESCAPE.sub(one, text).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return (
        re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", joined)
        .encode(errors="surrogateescape")
        .decode(errors="replace")
    )


def constant(tokens: list[Token], variables: Mapping[str, object]) -> object:
    """The value of an expression; ValueError if it is not a constant."""
    if tokens and tokens[-1].kind == "name" and tokens[-1].text.startswith(("ORT_ENABLE_", "ORT_DISABLE_")):
        return tokens[-1].text
    kept = [token for token in tokens if token.kind == "text" or token.text not in (*_HARMLESS, "::", ".", "<", ">")]
    known = {**variables, **_WORDS}
    values = [known.get(token.text) if token.kind == "name" else token.text for token in kept if token.kind != "sign"]
    signs = {token.text for token in kept if token.kind == "sign"}
    kinds = {token.kind for token in kept} - {"sign"}
    if not values or None in values or "format" in kinds:
        raise ValueError
    if "number" not in kinds and signs <= set("()+") and all(isinstance(value, str) for value in values):
        return "".join(map(str, values))
    if len(values) == 1 and kinds == {"name"} and signs <= set("()"):
        return values[0]
    if "text" in kinds:
        raise ValueError
    words = (str(known[t.text]) if t.kind == "name" else re.sub(r"'|[uUlL]+$", "", t.text) for t in kept)
    try:
        return _arithmetic(ast.parse(" ".join(words).replace("( )", "").strip(), mode="eval").body)
    except (SyntaxError, OverflowError):
        raise ValueError from None


def _arithmetic(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(number) | float(number)) if number == int(number) and abs(number) <= 2**64:
            return int(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_arithmetic(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            first, second = _arithmetic(left), _arithmetic(right)
            if abs(first) <= 2**64 and (0 <= second <= 64 or not isinstance(op, ast.Pow | ast.LShift)):
                return _OPERATORS[type(op)](first, second)
    raise ValueError
