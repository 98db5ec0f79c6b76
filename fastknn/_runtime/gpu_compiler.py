"""Compiling and launching GPU kernels.

A kernel is written as the work of one thread, whose number is its first parameter; a call gives their count there.
numba-cuda compiles it, fastknn's cache keeps it, and CuPy launches it on the current stream.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import cupy as cp
import numpy as np
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock

from . import cache
from .compiler import inline, numba_type, variants_of

_BLOCK = 128


def _flattened(kind: Any, value: Any) -> Iterator[Any]:
    if isinstance(kind, types.BaseTuple):
        for field, part in zip(kind, value, strict=True):
            yield from _flattened(field, part)
    elif kind in (types.int64, types.float64, types.boolean):
        yield (
            np.float64(value) if kind is types.float64 else np.int64(value) if kind is types.int64 else np.bool_(value)
        )
    else:
        yield np.uint64(value.data.ptr)
        yield np.int64(8 * value.nbytes // kind.element.bitwidth)


def _compile(function: Any, parameters: Any, capability: tuple[int, int]) -> tuple[str, bytes]:
    from numba import cuda  # Slow to import, and a warm cache does without it.
    from numba.cuda.compiler import compile_cuda, kernel_fixup

    work = inline(function)

    def launched(threads: int, arguments: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            work(thread, *arguments)

    # Only this entry point lets fusing be switched off, without which distances would not have the CPU's bits.
    options = {"opt": 3, "fma": False}
    result = compile_cuda(launched, types.none, (types.int64, parameters), nvvm_options=options, cc=capability)
    symbol = result.fndesc.llvm_func_name
    kernel_fixup(result.library.get_function(symbol), debug=False)
    return symbol, bytes(result.library.get_cubin(capability).code)


class GpuKernel:
    def __init__(self, function: Any, name: str) -> None:
        self._function, self._name = function, name
        annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
        self._parameters = types.Tuple([numba_type(annotation) for annotation in annotations[1:]])
        self._by_device: dict[int, Any] = {}

    def _load(self, device: int) -> Any:
        capability = divmod(int(cp.cuda.Device(device).compute_capability), 10)
        name = f"{self._name}.sm_{capability[0]}{capability[1]}"
        with global_compiler_lock:
            if not (compiled := cache.read(name)):
                cache.write(name, compiled := _compile(self._function, self._parameters, capability))
        module = cp.cuda.Module()
        module.load(compiled[1])
        return self._by_device.setdefault(device, module.get_function(compiled[0]))

    def __call__(self, threads: int, *arguments: Any) -> None:
        device = cp.cuda.runtime.getDevice()
        launch = self._by_device.get(device) or self._load(device)
        if threads:
            launch((-(-threads // _BLOCK),), (_BLOCK,), (np.int64(threads), *_flattened(self._parameters, arguments)))


def gpu_kernel(function: Any) -> Any:
    """Declare a kernel."""
    return GpuKernel(function, f"{function.__module__}.{function.__name__}")


gpu_variants: Callable[..., Callable[..., Any]] = functools.partial(variants_of, GpuKernel)
