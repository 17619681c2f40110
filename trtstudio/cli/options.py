"""`options`."""

from argparse import Namespace
from itertools import groupby

from trtstudio.cli.output import say, say_json, say_wrapped
from trtstudio.options.reference import default_text, reference_page
from trtstudio.options.table import PROVIDER_TITLES, all_options, find_option

_JSON_FIELDS = ("name", "key", "provider", "type", "default", "summary", "explanation", "choices", "since", "env")
_JSON_FIELDS_EFFECTS = ("changes_engine", "in_file_name", "needs", "c_only", "ignored")


def options(args: Namespace) -> int:
    shown = list(all_options().values())
    if args.name:
        shown = [option for option in shown if option.name == args.name] or [find_option(args.name)]
    if args.markdown:
        say(*reference_page().rstrip().split("\n"))
    elif args.json:
        say_json([{name: getattr(one, name) for name in _JSON_FIELDS + _JSON_FIELDS_EFFECTS} for one in shown])
    elif args.name:
        for option in shown:
            say(f"{option.key}  ({PROVIDER_TITLES[option.provider]}; {option.type}, default {default_text(option)})")
            for paragraph in f"\n{option.summary}\n\n{option.explanation}\n".split("\n"):
                say_wrapped(paragraph, "  ")
    else:
        for (provider, group), members in groupby(shown, lambda option: (option.provider, option.group)):
            say(": ".join(dict.fromkeys((PROVIDER_TITLES[provider], group))))
            for option in members:
                say(f"  {option.key} = {default_text(option)}")
                say_wrapped(option.summary, "      ")
            say()
    return 0
