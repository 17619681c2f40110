"""`plan`, `audit`, `prune`, and the commands that move engines in and out of context models."""

from argparse import Namespace
from collections import Counter

from trtstudio.build.monitor import Monitor
from trtstudio.cache import prune as pruning
from trtstudio.cache.verdicts import NEED_ACTION, VERDICTS, AuditedFile
from trtstudio.cli.arguments import job_of, settings_of
from trtstudio.cli.output import say, say_json, say_table, say_wrapped, tell
from trtstudio.cli.sources import standard_input
from trtstudio.errors import InputError
from trtstudio.explain import engines
from trtstudio.explain.folder import audit_folder
from trtstudio.explain.plan import make_plan, recipe_for
from trtstudio.files import absolute, shown_path
from trtstudio.model.reader import open_model
from trtstudio.model.source import Source
from trtstudio.options.values import parse_duration, parse_size, split_list
from trtstudio.text import counted, listed, size_text
from trtstudio.validation.samples import load_samples


def plan(args: Namespace) -> int:
    recipe = recipe_for(job_of(args.model, settings_of(args), args), args.assume, Monitor())
    # A sample that cannot be read is bad input, not a finding.
    load_samples(recipe.job.inputs, recipe.model)
    made = make_plan(recipe, Monitor(), is_assumed=bool(args.assume))
    if args.json:
        say_json(made.to_json())
        return int(made.needs_action)
    name = recipe.model.name + " as a blob" * recipe.model.source.is_blob
    say(f"{name}, target {recipe.target}: {made.runtime_text}", "")
    if dimensions := made.dimensions:
        rows = [(item.name, *(item.bounds or "???"), item.origin, item.reason) for item in dimensions]
        say_table([("dimension", "min", "opt", "max", "origin", ""), *rows])
        if recipe.settings.verbatim and not recipe.profiles:
            say("Verbatim mode passes none of these ranges until you give one.")
        say()
    for file in made.files:
        marks = {f"from {file.option}": file.option, f"written {file.written}": "run" in file.written}
        marks["known only after partitioning"] = not file.certain
        say(shown_path(file.path))
        say_wrapped("; ".join([file.why, *(mark for mark, applies in marks.items() if applies)]), "    ")
        if file is next((one for one in made.files if one.name_parts), None):
            say_table(file.name_parts, "      ")
    say(*([] if made.files else ["No file would be written."]), "")
    for finding in made.findings:
        say_wrapped(f"{finding.severity}: {finding.message}", hanging="  ")
    return int(made.needs_action)


def _audited(args: Namespace, *, run: bool) -> list[AuditedFile]:
    sources = [Source.of(standard_input().read() if path == "-" else path) for path in args.model]
    return audit_folder(absolute(args.folder), sources, args.python, args.assume, Monitor(tell), run=run)


def audit(args: Namespace) -> int:
    files = _audited(args, run=args.run_engines)
    if args.json:
        say_json({"files": [one.to_json() for one in files]})
    else:
        for index, one in enumerate(files):
            say(f"{one.verdict:<14}{one.file.path.relative_to(absolute(args.folder))}  {size_text(one.file.size)}")
            if index + 1 == len(files) or files[index + 1].judgement != one.judgement:
                say_wrapped(one.judgement.reason, " " * 16)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(one.verdict for one in files).items())
        say(f"{counted(len(files), 'cache file')}, {size_text(sum(one.file.size for one in files))}. {counts}")
    return int(any(one.verdict in NEED_ACTION for one in files))


def prune(args: Namespace) -> int:
    verdicts = [verdict for text in args.verdict for verdict in split_list(text, ",")]
    if unknown := set(verdicts) - set(VERDICTS):
        raise InputError(f"There is no verdict {min(unknown)!r}.", f"Choose from {listed(VERDICTS, 7)}.")
    if not (verdicts or args.older_than or args.max_size):
        verdicts = ["damaged", "stale"]
    criteria = pruning.Criteria(
        [verdict for verdict in VERDICTS if verdict in verdicts],
        parse_duration(args.older_than) if args.older_than else None,
        parse_size(args.max_size, "--max-size") if args.max_size else None,
    )
    chosen = pruning.choose(absolute(args.folder), _audited(args, run=False), criteria)
    outcome = pruning.carry_out(chosen) if args.yes else chosen
    if args.json:
        spared = [one.to_json() | {"spared": why} for one, why in outcome.spared]
        files = [one.to_json() for one in outcome.files]
        say_json({"trashed": args.yes, "files": files, "bytes": outcome.size, "spared": spared})
        return 0
    say_table([(one.verdict, shown_path(one.file.path), size_text(one.file.size)) for one in outcome.files])
    for one, why in outcome.spared:
        say(f"kept {shown_path(one.file.path)}: {why}")
    amount = f"{counted(len(outcome.files), 'file')}, {size_text(outcome.size)}"
    if not outcome.files:
        say("Nothing to prune.")
    else:
        say(
            f"Moved to the trash: {amount}." if args.yes else f"Preview: {amount}. Add --yes to move them to the trash."
        )
    return 0


def convert(args: Namespace) -> int:
    file, to = absolute(args.file), absolute(args.to)
    if args.action == "wrap":
        written = engines.wrap(file, open_model(Source.of(args.model)), to, embedded=args.embed)
    else:
        written = (engines.extract if args.action == "extract" else engines.embed)(file, to)
    if args.json:
        say_json({"files": written})
    else:
        say(*map(shown_path, written))
    return 0
