"""A job with every path made relative, and the files that must travel with it."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, cast

from trtstudio.build.job import Job
from trtstudio.errors import InputError
from trtstudio.files import absolute
from trtstudio.model.reader import open_model
from trtstudio.model.source import Source
from trtstudio.options.values import split_list
from trtstudio.validation.sample_files import list_sample_files
from trtstudio.validation.samples import load_samples


@dataclass(frozen=True)
class Parcel:
    job: Job
    files: dict[str, Source]

    @classmethod
    def of(cls, job: Job) -> "Parcel":
        if job.settings.verbatim or job.python:
            raise InputError(
                "A cluster builds with each worker's own runtime and folders.", "Leave out --verbatim and --python."
            )
        opened = open_model(job.source)
        load_samples(job.inputs, opened)
        model = f"model/{job.source.hashed_name or 'blob.onnx'}"
        files = {model: job.source}
        files |= {f"model/{name}": Source.of(path) for name, path in opened.external_files.items()}

        def enclose(path: Path) -> str:
            files[name := f"{len(files)}/{path.name}"] = Source.of(path)
            return name

        def enclose_samples(path: Path) -> str:
            if not path.is_dir():
                return enclose(path)
            prefix = f"{len(files)}/{path.name}"
            for file in list_sample_files(path):
                files[f"{prefix}/{file.relative_to(path).as_posix()}"] = Source.of(file)
            return prefix

        named = {
            option.key: ";".join(enclose(absolute(path)) for path in split_list(value, ";"))
            for option, value in job.settings.chosen
            if option.type in ("file", "files")
        }
        # A WindowsPath cannot be unpickled on Linux, so only pure paths travel.
        relative = cast(Any, PurePosixPath)
        source = replace(job.source, content=relative(model), data_folder=None)
        inputs = tuple(relative(enclose_samples(path)) for path in job.inputs)
        return cls(Job(source, job.settings.with_options(named), relative(), inputs=inputs), files)
