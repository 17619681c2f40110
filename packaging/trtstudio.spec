# Run by build.py, which makes the icon first.
from pathlib import Path

from PyInstaller.utils.hooks import collect_dynamic_libs, collect_submodules, copy_metadata

root = Path(SPECPATH).parent
analysis = Analysis(
    [str(root / "packaging/launcher.py")],
    pathex=[str(root)],
    datas=[(str(root / "resources"), "trtstudio/_resources"), *copy_metadata("tensorrt-rtx-cu13")],
    binaries=collect_dynamic_libs("tensorrt_rtx_libs", search_patterns=["*.dll", "*.so", "*.so.*"]),
    hiddenimports=[
        *collect_submodules("trtstudio", filter=lambda name: not name.endswith(("cluster.client", "cluster.task"))),
        "tensorrt_rtx",
        # These import each other by bare names, which PyInstaller cannot follow.
        *(f"onnxruntime.transformers.{name}" for name in ("float16", "fusion_utils", "onnx_model")),
    ],
    excludes=["dask", "distributed", "hypothesis", "mypy", "pytest", "setuptools", "tkinter", "torch", "transformers"],
    # Other interpreters run the worker from its source, and the others are found by their paths.
    module_collection_mode={"trtstudio.worker": "py", "onnx.onnx_ml_pb2": "py", "onnxruntime.transformers": "py"},
)
# They are most of ONNX Runtime's size, and load only beside CUDA and TensorRT, which an application's runtime has.
providers = ("onnxruntime_providers_cuda", "onnxruntime_providers_tensorrt")
binaries = [entry for entry in analysis.binaries if not any(name in entry[0] for name in providers)]

modules = PYZ(analysis.pure)
executables = [
    EXE(modules, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=str(Path(workpath).parent / "icon.ico"))
    for name, console in (("trtstudio", True), ("trtstudio-window", False))
]
COLLECT(*executables, binaries, analysis.datas, name="trtstudio", upx=False)
