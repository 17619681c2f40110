"""The machine's GPUs, as the driver numbers them."""

import contextlib
import ctypes
import sys
import uuid

from .protocol import Json

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_MAJOR, _MINOR = 75, 76


def wake(index: int) -> None:
    """Creates the context that the CUDA runtime will use, and makes it this thread's."""
    with contextlib.suppress(OSError):
        driver, device = ctypes.CDLL(_DRIVER), ctypes.c_int()
        if driver.cuInit(0) == 0 and driver.cuDeviceGet(ctypes.byref(device), index) == 0:
            context = ctypes.c_void_p()
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
            driver.cuCtxSetCurrent(context)


def free_memory() -> int:
    """Of the whole GPU that this thread has woken."""
    free = ctypes.c_size_t()
    ctypes.CDLL(_DRIVER).cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
    return free.value


def describe_gpus() -> Json:
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return {"driver": 0, "gpus": []}

    def number(function: str, *arguments: object) -> int:
        value = ctypes.c_int()
        getattr(driver, function)(ctypes.byref(value), *arguments)
        return value.value

    gpus = []
    for index in range(number("cuDeviceGetCount") if driver.cuInit(0) == 0 else 0):
        device = number("cuDeviceGet", index)
        name, identifier = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceGetUuid(identifier, device)
        sm = 10 * number("cuDeviceGetAttribute", _MAJOR, device) + number("cuDeviceGetAttribute", _MINOR, device)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory := ctypes.c_size_t()), device)
        gpu_uuid = f"GPU-{uuid.UUID(bytes=identifier.raw)}"
        gpus.append({"name": name.value.decode(), "sm": sm, "uuid": gpu_uuid, "memory_bytes": memory.value})
    return {"driver": number("cuDriverGetVersion"), "gpus": gpus}
