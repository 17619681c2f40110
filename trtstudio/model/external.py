"""External data: weights that a model keeps in files beside it."""

from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from trtstudio.errors import InputError
from trtstudio.files import is_inside, reading
from trtstudio.model.schema import pb
from trtstudio.model.source import Source
from trtstudio.model.tensors import as_text, stored_bytes

LFS_POINTER = b"version https://git-lfs"


def needed_sizes(tensors: Iterable["pb.TensorProto"], model_name: str) -> dict[str, int]:
    """Each external file as the model spells it, and the least size that holds its tensors."""
    sizes: dict[str, int] = {}
    for tensor in tensors:
        if tensor.data_location != pb.TensorProto.EXTERNAL:
            continue
        entries = {entry.key: as_text(entry.value) for entry in tensor.external_data}
        try:
            end = int(entries.get("offset", 0)) + int(entries.get("length", stored_bytes(tensor)))
            sizes[entries["location"]] = max(end, sizes.get(entries["location"], 0))
        except (KeyError, ValueError):
            raise InputError(
                f"{model_name} does not say where the data of tensor {tensor.name!r} is.", "Export the model again."
            ) from None
    return sizes


def locate(source: Source, sizes: dict[str, int]) -> dict[str, Path]:
    """The external files, each checked to be whole and inside the model's folder."""
    if not sizes:
        return {}
    if source.data_folder is None:
        raise InputError(
            f"This blob keeps its weights in {min(sizes)!r}, and a blob has no folder to look in.",
            "Name the folder with --data-folder.",
        )
    # Download caches link a model and its data to neighbours in one store.
    homes = [source.data_folder, *([source.path.resolve().parent] if source.path else [])]
    files = {}
    for location, size in sorted(sizes.items()):
        path = source.data_folder / location
        spelt = PureWindowsPath(location)
        if "\0" in location or spelt.anchor or ".." in spelt.parts or not any(is_inside(path, at) for at in homes):
            raise InputError(
                f"{source.name} takes weights from {location!r}, which is outside its folder.",
                "Save the model again with its data beside it.",
            )
        if not path.is_file():
            raise InputError(
                f"{source.name} keeps its weights in {location!r}, which is missing from {source.data_folder}.",
                "Copy that file beside the model, under exactly that name.",
            )
        with reading(path) as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise lfs_error(location)
        if (actual := path.stat().st_size) < size:
            raise InputError(
                f"{location} is cut short: {source.name} needs {size:,} bytes of it and it has {actual:,}.",
                "Copy or download it again.",
            )
        files[location] = path
    return files


def lfs_error(name: str) -> InputError:
    return InputError(f"{name} is a Git LFS pointer, not the file itself.", "Run `git lfs pull` in its repository.")
