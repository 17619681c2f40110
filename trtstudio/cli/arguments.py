"""Turns parsed flags into settings and jobs."""

from argparse import Namespace
from dataclasses import replace

from trtstudio.build.job import Job
from trtstudio.cli.sources import source_of
from trtstudio.errors import InputError
from trtstudio.files import absolute
from trtstudio.options.presets import Preset, load_preset, save_preset
from trtstudio.options.settings import Settings
from trtstudio.options.versions import parse_sm
from trtstudio.shapes.profiles import parse_named_range


def generations_of(args: Namespace) -> list[int]:
    return list(dict.fromkeys(parse_sm(one) for text in args.sm for one in text.split(",")))


def settings_of(args: Namespace, *, takes_many_gpus: bool = False) -> Settings:
    if len(generations_of(args)) > 1 and not takes_many_gpus:
        raise InputError("Only compile takes several GPU generations.", "Give --sm once.")
    preset = load_preset(args.preset, allow_libraries=args.allow_libraries) if args.preset else Preset()
    settings = _with_flags(preset.settings, args)
    if args.save_preset:
        save_preset(Preset(settings, preset.why), absolute(args.save_preset))
    return settings


def with_options(settings: Settings, args: Namespace) -> Settings:
    for text in args.option:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"-o {text} gives no value.", "Write -o KEY=VALUE, like -o trt_fp16_enable=true.")
        settings = settings.with_options({key.strip(): value})
    return settings.with_shapes(dict(map(parse_named_range, args.shape)))


def _with_flags(settings: Settings, args: Namespace) -> Settings:
    generations, settings = generations_of(args), with_options(settings, args)
    return replace(
        settings,
        target=args.target or settings.target,
        sm=generations[0] if len(generations) == 1 else settings.sm,
        precision=args.precision or settings.precision,
        narrow_inputs=args.narrow_inputs or settings.narrow_inputs,
        refittable=args.refittable or settings.refittable,
        embed=args.embed or settings.embed,
        verbatim=args.verbatim or settings.verbatim,
        cuda_fallback=args.cuda_fallback or settings.cuda_fallback,
        prove=settings.prove and not args.no_proof,
        tolerance=settings.tolerance if args.tolerance is None else args.tolerance,
    )


def job_of(path: str, settings: Settings, args: Namespace) -> Job:
    return Job.of(source_of(path, args), settings, args.out, args.python, args.inputs)
