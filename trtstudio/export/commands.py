"""Shell forms: environment variables, and a command line for onnxruntime_perf_test."""

from pathlib import PurePosixPath

from trtstudio.export.literals import powershell_literal, shell_command, shell_word
from trtstudio.export.subject import Build, Subject
from trtstudio.options.table import Option, Value, all_options
from trtstudio.options.values import c_value

PERF_TEST_LEVELS = {"ORT_DISABLE_ALL": "0", "ORT_ENABLE_BASIC": "1", "ORT_ENABLE_EXTENDED": "2", "ORT_ENABLE_ALL": "99"}
MODEL_PLACEHOLDER = "model.onnx"


def get_build_path(build: Build, name: str) -> str:
    if not build.is_packed:
        return str(build.folder / PurePosixPath(name))
    return f"./{name}" if name.startswith("-") else name


def format_script(subject: Subject, lines: list[str]) -> str:
    return "\n".join([*subject.comments("#"), *lines]) + "\n"


def write_env(subject: Subject) -> str:
    subject.leave(lambda option: not option.env, "no variable stands for them")
    subject.notes.append(
        "These work only from Python, and only with no provider option: even device_id turns them off."
    )
    lines = []
    for key, value in subject.options.items():
        name, text = all_options()[key].env, c_value(subject.resolved(key, value))
        is_sh = subject.shell == "sh"
        lines.append(
            f"export {name}={shell_word(text, 'sh')}" if is_sh else f"$env:{name} = {powershell_literal(text)}"
        )
    if subject.build:
        subject.notes.append(f"Open {get_build_path(subject.build, subject.build.entry)!a}.")
    return format_script(subject, lines)


def write_perf_test(subject: Subject) -> str:
    def has_space(option: Option) -> bool:
        return any(map(str.isspace, str(subject.resolved(option.key, subject.options[option.key]))))

    def pairs(values: dict[str, Value]) -> str:
        return " ".join(f"{name}|{c_value(subject.resolved(name, value))}" for name, value in values.items())

    subject.leave(lambda option: option.provider == "cuda", "it passes options to one provider only")
    subject.leave(has_space, "it cannot take a value that holds a space")
    subject.notes.append("-I makes up inputs, with 1 for each dynamic dimension; set one with -f NAME:SIZE.")
    session = subject.of_provider("session")
    lines = [["onnxruntime_perf_test", "-e", "tensorrt", "-I"], ["-i", pairs(subject.of_provider("tensorrt"))]]
    if session.pop("graph_optimization_level", None):
        lines.append(["-o", PERF_TEST_LEVELS[str(subject.get_validated("graph_optimization_level"))]])
    lines += [["-x", str(threads)]] if (threads := session.pop("intra_op_num_threads", None)) else []
    lines += [["-C", pairs(session)]] if session else []
    lines.append([get_build_path(subject.build, subject.build.entry) if subject.build else MODEL_PLACEHOLDER])
    return format_script(subject, [shell_command(lines, subject.shell)])
