"""The commands and their flags."""

from argparse import ArgumentParser, BooleanOptionalAction, _ActionsContainer

from trtstudio.version import __version__

COMMANDS = {
    "compile": "build models into engines, and prove the result",
    "plan": "predict a build's files, and its pitfalls",
    "inspect": "describe a model or any cache file",
    "audit": "say which files in a cache folder can be trusted",
    "prune": "move cache files to the trash",
    "extract": "take the engine out of a context model",
    "embed": "put a context model's engine inside it",
    "wrap": "make a context model for a bare engine",
    "placement": "show which nodes TensorRT takes, and why it leaves the others",
    "check": "list a build's error for each output, and find where FP16 overflows",
    "bench": "compare latency, start-up, memory and size with the defaults",
    "tune": "search for the fastest settings within a tolerance",
    "refit": "give a refittable build a retrained model's weights",
    "export": "write a preset's options, or a build's loader, as code",
    "import": "read options from code or configuration, and print a preset",
    "presets": "list, add, rename, remove or compare presets",
    "options": "list the options, or explain one",
    "doctor": "load each provider, and say what is missing",
    "demo": "compile a sample model",
}


def window_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="trtstudio")
    parser.add_argument("paths", nargs="*", metavar="PATH")
    parser.add_argument("--as-blob", action="store_true")
    parser.add_argument("--python")
    parser.set_defaults(run="window.show", json=False)
    return parser


def command_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="trtstudio",
        usage="trtstudio [PATH ...]    open the window\n       trtstudio COMMAND ...",
        description="Compile ONNX models with TensorRT, prove the result, and explain the caches.",
        epilog="Exit status: 0 fine; 1 a failed build, or a finding that needs action; 2 bad usage or input.",
    )
    parser.add_argument("--version", action="version", version=f"trtstudio {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", prog="trtstudio", required=True)

    def command(name: str, run: str) -> ArgumentParser:
        one = commands.add_parser(name, help=COMMANDS[name], description=COMMANDS[name], allow_abbrev=False)
        one.add_argument("--json", action="store_true", help="print JSON alone on standard output")
        one.set_defaults(run=run)
        return one

    compile_ = command("compile", "compile.compile_models")
    compile_.add_argument("models", nargs="+", metavar="MODEL", help="an ONNX file, or - for a blob on standard input")
    compile_.add_argument("--cluster", metavar="ADDRESS", help="build on a Dask cluster: tcp://host:8786")
    _add_job(compile_)
    _add_settings(compile_)

    inspect = command("inspect", "inspect.inspect")
    inspect.add_argument("file", metavar="FILE", help="a file, or - for a blob on standard input")
    inspect.add_argument("--load", action="store_true", help="also load an engine, which is code, in a worker")
    inspect.add_argument("--model", metavar="M", help="the model to check a calibration table against")
    inspect.add_argument(
        "--shape", action="append", default=[], metavar="NAME=MIN:OPT:MAX", help="ranges to check a profile against"
    )
    _add_source(inspect)
    _add_python(inspect)

    def model_command(name: str, run: str) -> ArgumentParser:
        one = command(name, run)
        one.add_argument("model", metavar="MODEL", help="an ONNX file, or - for a blob on standard input")
        _add_job(one)
        return one

    for name in ("plan", "placement", "check", "bench", "tune"):
        _add_settings(one := model_command(name, "cache.plan" if name == "plan" else f"speed.{name}"))
        if name == "plan":
            _add_assume(one)
        elif name == "bench":
            one.add_argument("--against", action="append", default=[], metavar="PRESET", help="compare this one too")
            one.add_argument("--cold", action="store_true", help="also time starts that have to build the engine")
        elif name == "tune":
            one.add_argument("--budget", default="10min", metavar="10min", help="how long to search")

    refit = model_command("refit", "compile.refit")
    refit.add_argument("--from", dest="donor", metavar="BUILD", help="default: the newest one that matches")
    refit.add_argument("--allow-libraries", action="store_true", help="accept libraries that the build names")
    _add_validation(refit)
    for one in (compile_, refit):
        one.add_argument("-v", "--verbose", action="store_true", help="print the runtime's log")

    audit, prune = command("audit", "cache.audit"), command("prune", "cache.prune")
    for one in (audit, prune):
        one.add_argument("folder", metavar="FOLDER")
        one.add_argument("--model", action="extend", nargs="+", default=[], metavar="M", help="models that use it")
        _add_python(one)
        _add_assume(one)
    audit.add_argument(
        "--run",
        action=BooleanOptionalAction,
        default=False,
        dest="run_engines",
        help="run unverified engines against the models; an engine is code, so only for a directory that you trust",
    )
    prune.add_argument("--verdict", action="append", default=[], metavar="V,V", help="default: damaged,stale")
    prune.add_argument("--older-than", metavar="30d", help="only files this old")
    prune.add_argument("--max-size", metavar="10GB", help="oldest first, until the rest fits")
    prune.add_argument("--yes", action="store_true", help="do it; without this, it is only shown")

    for action in ("extract", "embed", "wrap"):
        one = command(action, "cache.convert")
        one.add_argument("file", metavar="ENGINE" if action == "wrap" else "CONTEXT_MODEL")
        one.add_argument("to", metavar="NEW_FILE")
        one.set_defaults(action=action)
    one.add_argument("--model", required=True, metavar="M", help="the model that the engine was built from")
    one.add_argument("--embed", action="store_true", help="put the engine inside")

    export = command("export", "export.export_settings")
    export.add_argument("subject", metavar="PRESET_OR_BUILD")
    formats = ("python", "cpp", "csharp", "triton", "json", "env", "perf-test", "trtexec")
    export.add_argument("--to", required=True, choices=formats)
    export.add_argument(
        "--from", dest="route", choices=("file", "bytes"), help="how to load a build; default: as built"
    )
    export.add_argument("--shell", choices=("sh", "powershell"), help="default: this system's")
    export.add_argument("--zip", metavar="FILE", help="pack the build with its loader")
    export.add_argument("--preset", metavar="FILE", help="take a build's run-time options from a preset")
    _add_options(export)

    command("import", "export.import_settings").add_argument(
        "file", metavar="FILE", help="a file, or - for standard input"
    )

    presets = command("presets", "export.presets").add_mutually_exclusive_group()
    presets.add_argument("--add", metavar="FILE", help="keep a preset file under its name")
    presets.add_argument("--rename", nargs=2, metavar=("OLD", "NEW"))
    presets.add_argument("--remove", metavar="NAME", help="move it to the trash")
    presets.add_argument("--compare", nargs=2, metavar=("A", "B"))

    options = command("options", "options.options")
    options.add_argument("name", nargs="?", metavar="NAME")
    options.add_argument("--markdown", action="store_true", help="print the reference page")

    _add_python(command("doctor", "doctor.doctor"))

    demo = command("demo", "compile.demo")
    demo.add_argument("--no-window", action="store_true", help="stay in the terminal")
    demo.add_argument("--out", metavar="DIR", help="where builds go")
    _add_python(demo)
    return parser


def _add_python(parser: ArgumentParser) -> None:
    parser.add_argument("--python", metavar="P", help="the runtime: your application's interpreter or environment")


def _add_assume(parser: ArgumentParser) -> None:
    example = "ort=1.32.0,cuda=13000,tensorrt=101601,sm=86"
    parser.add_argument("--assume", default="", metavar="VERSIONS", help=f"another machine: {example}")


def _add_source(parser: ArgumentParser) -> None:
    parser.add_argument("--as-blob", action="store_true", help="treat the file as bytes in memory")
    parser.add_argument("--name", help="what to call a blob")
    parser.add_argument("--data-folder", metavar="DIR", help="where a blob's external data is")


def _add_options(group: _ActionsContainer) -> None:
    group.add_argument("--allow-libraries", action="store_true", help="accept libraries that the preset names")
    group.add_argument("-o", "--option", action="append", default=[], metavar="KEY=VALUE", help="set an option")
    group.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=MIN:OPT:MAX",
        help="an input's range: ids=1x1:8x128:32x512",
    )


def _add_settings(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--preset", metavar="FILE", help="start from a preset: a file, or a name")
    _add_options(group)
    group.add_argument("--target", choices=("tensorrt", "rtx"), help="default: the best one available")
    group.add_argument(
        "--sm", action="append", default=[], metavar="89", help="the GPU generation; compile takes several"
    )
    group.add_argument("--precision", choices=("fp16", "int8"), help="on any target; int8 needs --inputs")
    group.add_argument("--narrow-inputs", action="store_true", help="take int32 and float32 for 64-bit inputs")
    group.add_argument("--refittable", action="store_true", help="let a retrained model reuse the engine")
    group.add_argument("--embed", action="store_true", help="put the engine inside the context model")
    group.add_argument("--verbatim", action="store_true", help="pass the options as they are, paths included")
    group.add_argument("--cuda-fallback", action="store_true", help="run what TensorRT leaves on CUDA, not the CPU")
    _add_validation(group)
    group.add_argument("--save-preset", metavar="FILE", help="save these settings")


def _add_validation(group: _ActionsContainer) -> None:
    group.add_argument(
        "--tolerance", type=float, metavar="E", help="the largest error that the proof accepts; default: by noise floor"
    )
    group.add_argument("--no-proof", action="store_true", help="do not run the build; it is marked so")


def _add_job(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="where builds go; with --verbatim, the working directory")
    parser.add_argument(
        "--inputs",
        action="append",
        default=[],
        metavar="SAMPLE",
        help="real inputs, for the ranges, the proof and INT8: .npz, .npy, or a directory of those or of .pb files",
    )
    _add_python(parser)
    _add_source(parser)
