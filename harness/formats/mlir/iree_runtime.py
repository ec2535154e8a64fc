"""Calling a compiled IREE module on numpy arrays."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import iree.runtime as rt
import numpy as np

from harness.core.backend import Binary
from harness.core.dtypes import BY_MLIR_NAME, DTYPES, signless_name
from harness.core.failure import Failure, says_out_of_memory
from harness.core.results import Outcome
from harness.core.text import generalise, shorten
from harness.formats.mlir.convention import Scalar


def _hal_name(mlir_name: str) -> str:
    """IREE's name for an MLIR element type, such as SINT_8 for si8 and FLOAT_8_E4M3_FN for f8E4M3FN."""
    dtype = BY_MLIR_NAME[mlir_name]
    if dtype.is_integer:
        return f"{mlir_name.partition('i')[0]}int_{dtype.bits}".upper()
    return "BOOL_8" if dtype.kind == "bool" else re.sub(r"(?<=[TX])(?=\d)|(?=FN)", "_", dtype.name.upper())


_HAL_TYPES = {name: hal for name in DTYPES if (hal := getattr(rt.HalElementType, _hal_name(name), None))}
_DTYPES_BY_CODE = {int(hal): DTYPES[name] for name, hal in _HAL_TYPES.items()}


@cache
def _instance() -> Any:
    return rt.VmInstance()


@cache
def absent_device(uri: str) -> str:
    try:
        rt.get_device(uri)
    except Exception as error:
        return f"no {uri} device ({_gist(str(error))})"
    return ""


def load(
    binary: Binary, device_uri: str, parameters: Sequence[tuple[str, Path]] = ()
) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """Loads a compiled module as a function on arrays. `parameters` are archives, each with its scope."""
    device = rt.get_device(device_uri)
    try:
        module = rt.VmModule.mmap(_instance(), str(binary.path))
        providers = [index.create_provider(scope) for scope, index in parameter_indices(parameters).items()]
        archives = [rt.create_io_parameters_module(_instance(), *providers)] if providers else []
        context = rt.VmContext(_instance(), [rt.create_hal_module(_instance(), device), *archives, module])
    except (RuntimeError, ValueError, IndexError) as error:
        raise runtime_failure(str(error)) from error
    function = module.lookup_function(binary.entry)
    if function is None:
        raise Failure("no entry function", f"the compiled module has no function '{binary.entry}'")

    def call(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        arguments, results = rt.VmVariantList(len(inputs)), rt.VmVariantList(1)
        try:
            for array in inputs:
                if not isinstance(array, Scalar):
                    arguments.push_ref(_to_device(array, device))
                elif "float" in array.dtype.name:
                    arguments.push_float(float(array))
                else:
                    arguments.push_int(int(array))
            context.invoke(function, arguments, results)
            return [_to_host(results.get_variant(i), device) for i in range(len(results))]
        except (RuntimeError, ValueError, IndexError) as error:
            raise runtime_failure(str(error)) from error

    return call


def parameter_indices(parameters: Sequence[tuple[str, Path]]) -> dict[str, Any]:
    """By scope. IREE reads `.irpa`, `.safetensors` and `.gguf` files."""
    indices = {scope: rt.ParameterIndex() for scope, _ in parameters}
    for scope, path in parameters:
        indices[scope].load(str(path))
    return indices


def _to_device(array: np.ndarray, device: Any) -> Any:
    element_type = _HAL_TYPES.get(signless_name(array.dtype) or "")
    if element_type is None:
        message = f"IREE's runtime takes no {array.dtype.name} arguments"
        raise Failure(message, message, Outcome.UNSUPPORTED)
    # Bytes, because the buffer protocol knows none of the narrow float types.
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    buffer = device.allocator.allocate_buffer_copy(
        memory_type=rt.MemoryType.DEVICE_LOCAL,
        allowed_usage=rt.BufferUsage.DEFAULT,
        device=device,
        buffer=raw,
    )
    return rt.HalBufferView(buffer, list(array.shape), element_type)


def _to_host(value: Any, device: Any) -> np.ndarray:
    if isinstance(value, int | float):
        return np.asarray(value).view(Scalar)
    view = value.deref(rt.HalBufferView, True) if isinstance(value, rt.VmRef) else None
    dtype = None if view is None else _DTYPES_BY_CODE.get(int(view.element_type))
    if view is None or dtype is None:
        raise Failure("result is no readable tensor", f"cannot read the result {value!r} as a tensor")
    shape = tuple(view.shape)
    if 0 in shape:
        return np.empty(shape, dtype)
    mapping = _mappable(view.get_buffer(), device).map()
    return np.array(mapping.asarray([view.byte_length], np.dtype(np.uint8))).view(dtype).reshape(shape)


def _mappable(buffer: Any, device: Any) -> Any:
    """The buffer, or a copy that the host can map.

    `DeviceArray.to_host` does not align its copy as Vulkan demands.
    """
    visible = buffer.memory_type() & int(rt.MemoryType.HOST_VISIBLE)
    if visible and buffer.allowed_usage() & int(rt.BufferUsage.MAPPING_SCOPED):
        return buffer
    staging = device.allocator.allocate_buffer(
        memory_type=int(rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE),
        allowed_usage=int(rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING_SCOPED),
        allocation_size=buffer.byte_length(),
    )
    semaphore = device.create_semaphore(0)
    ready, done = (rt.HalFence.create_at(semaphore, step) for step in (0, 1))
    device.queue_copy(buffer, staging, wait_semaphores=ready, signal_semaphores=done)
    done.wait()
    return staging


def _gist(message: str) -> str:
    status = re.search(r"\b([A-Z][A-Z_]{4,}); ([^;\n]*)", message)
    return generalise(f"{status[1]}: {status[2]}" if status else message)


def runtime_failure(message: str) -> Failure:
    outcome = Outcome.OUT_OF_MEMORY if says_out_of_memory(message) else Outcome.ERROR
    return Failure(_gist(message), shorten(message), outcome)
