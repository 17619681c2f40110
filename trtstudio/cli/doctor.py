"""`doctor`."""

from argparse import Namespace

from trtstudio.build.runtime import load_runtime
from trtstudio.cli.output import say, say_json, say_wrapped
from trtstudio.options.settings import Settings


def doctor(args: Namespace) -> int:
    runtime = load_runtime(args.python, fresh=True)
    can_build = any(state.available for state in runtime.targets.values())
    if args.json:
        say_json(runtime)
        return 0 if can_build else 1
    say(f"{runtime.python} (Python {runtime.python_version})", str(runtime))
    for index, gpu in enumerate(runtime.gpus):
        say(f"GPU {index}: {gpu.name}, sm{gpu.sm}")
    for title, state in runtime.abilities.items():
        say("", f"{title}: {'available' if state.available else 'not available'}")
        if not state.available:
            say_wrapped(state.problem, "  ")
            say(f"  {state.remedy}")
    if can_build:
        say("", f"Builds use the {runtime.best_target(Settings())} target unless you name the other.")
    return 0 if can_build else 1
