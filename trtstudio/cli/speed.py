"""`placement`, `check`, `bench` and `tune`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.cli.arguments import job_of, settings_of
from trtstudio.cli.output import say, say_json, say_sections, say_table, say_wrapped, tell
from trtstudio.explain.analysis import analyse
from trtstudio.explain.inside import boundary_ranges
from trtstudio.explain.placement import Placement
from trtstudio.explain.plan import recipe_for
from trtstudio.files import absolute
from trtstudio.options.model_rules import hazard_findings
from trtstudio.options.presets import check_preset_destination, load_preset, save_preset, save_preset_under_unused_name
from trtstudio.options.values import parse_duration
from trtstudio.tune import bench as benching
from trtstudio.tune import check as checking
from trtstudio.tune import search


def _job(args: Namespace) -> Job:
    return job_of(args.model, settings_of(args), args)


def placement(args: Namespace) -> int:
    recipe = recipe_for(_job(args), "", Monitor())
    analysis = analyse(recipe.model, recipe.settings, recipe.runtime, Monitor(), parse=True)
    placed, ranges = Placement.of(analysis, recipe.settings), boundary_ranges(recipe, analysis, Monitor())
    flags = [finding.message for finding in hazard_findings(recipe.situation)]
    if args.json:
        say_json(asdict(placed) | {"boundary_ranges": {name: str(one) for name, one in ranges.items()}, "flags": flags})
        return 0
    say_wrapped(str(placed))
    say_table([(node.operator, node.name, node.reason) for node in placed.left], "  ")
    if ranges:
        say("Explicit profiles must also cover these tensors between the engines:")
        say_table([(f"--shape {name}={one}",) for name, one in ranges.items()], "  ")
    for flag in flags:
        say_wrapped(f"note: {flag}", hanging="  ")
    return 0


def check(args: Namespace) -> int:
    checked = checking.check(_job(args), Monitor(tell))
    if args.json:
        say_json(checked)
    else:
        say_sections(checked.sections)
        say_wrapped(checked.summary)
        say_wrapped(checked.range_text)
    return int(checked.needs_action)


def bench(args: Namespace) -> int:
    others = {
        Path(name).stem: load_preset(name, allow_libraries=args.allow_libraries).settings for name in args.against
    }
    compared = benching.bench(_job(args), others, Monitor(tell), cold=args.cold)
    if args.json:
        say_json(compared)
    else:
        say_sections(compared.sections)
    return 0


def tune(args: Namespace) -> int:
    # Here the preset to save is the winner's, not the start's.
    path, args.save_preset = args.save_preset and absolute(args.save_preset), None
    if path:
        check_preset_destination(path)
    tuned = search.tune(_job(args), parse_duration(args.budget), Monitor(tell))
    if path:
        save_preset(tuned.preset, path)
    else:
        path = save_preset_under_unused_name(tuned.preset, tuned.folder.with_name(f"{tuned.folder.name}.toml"))
    if args.json:
        say_json(asdict(tuned) | {"speed_up": tuned.speed_up, "preset": path})
    else:
        say_sections(tuned.sections)
        say(tuned.summary, f"Build:  {tuned.folder}", f"Preset: {path}")
    return 0
