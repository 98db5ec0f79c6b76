"""Compiling and launching GPU kernels.

A kernel is written as the work of one thread, whose number is its first parameter; a call gives their count there.
numba-cuda compiles it, fastknn's cache keeps it, and CuPy launches it on the current stream.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock

from . import cache
from .compiler import inline, numba_type, variants_of

_BLOCK = 128


def _flattener(kind: Any) -> Callable[[Any], list[Any]]:
    """Make the function that turns an argument into the scalars that a compiled kernel takes."""
    if isinstance(kind, types.BaseTuple):
        fields = [_flattener(field) for field in kind]
        return lambda value: [each for flatten, part in zip(fields, value, strict=True) for each in flatten(part)]
    if isinstance(kind, types.Number | types.Boolean):
        scalar = np.dtype(kind.name).type
        return lambda value: [scalar(value)]
    size = kind.element.bitwidth // 8
    return lambda array: [np.uint64(array.data.ptr), np.int64(array.nbytes // size)]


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
        self._flatten = _flattener(self._parameters)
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
            launch((-(-threads // _BLOCK),), (_BLOCK,), (np.int64(threads), *self._flatten(arguments)))


def gpu_kernel(function: Any) -> Any:
    """Declare a kernel."""
    return GpuKernel(function, f"{function.__module__}.{function.__name__}")


gpu_variants: Callable[..., Callable[..., Any]] = functools.partial(variants_of, GpuKernel)
