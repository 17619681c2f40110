"""The option reference page, written from the table."""

import re

from trtstudio.options.table import PROVIDER_TITLES, Option, all_options
from trtstudio.options.values import display_value

_INTRODUCTION = """\
# Option reference

Made by `trtstudio options --markdown`. Set an option with `-o KEY=VALUE`, in a preset, or in the window. Sizes take
units: GB is 10⁹ bytes, and GiB or G is 2³⁰. Booleans are true or false, however you spell them; each provider gets the
spelling that it accepts.
"""


def default_text(option: Option) -> str:
    return display_value(option, option.default) or "unset"


def reference_page() -> str:
    parts = [_INTRODUCTION]
    for provider, title in PROVIDER_TITLES.items():
        parts.append(f"## {title}\n")
        for option in all_options().values():
            if option.provider == provider:
                choices = f" ({', '.join(filter(None, option.choices))})" if option.choices else ""
                body = f"{option.summary}\n\n{option.explanation}"
                body = re.sub(r"[\w.+]*_[\w.+]*[\w+]", r"`\g<0>`", body)
                parts.append(
                    f"### `{option.key}`\n\n{option.type}{choices}, default {default_text(option)}\n\n{body}\n"
                )
    return "\n".join(parts)
