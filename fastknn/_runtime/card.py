"""The GPU: whether there is one, its memory, moving arrays to it, and its matrix products."""

import threading
from typing import Any

import cupy as cp
import cupyx
import numpy as np
from cupy.cuda import cublas, runtime

from . import threads

_STAGED_BYTES = 2**26
_COPY_BYTES = 2**22
_SUMS_IN_FULL_PRECISION = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, on which the bounds rest.
_PRODUCTS: dict[np.dtype, tuple[int, int, np.ndarray]] = {
    np.dtype(np.float16): (runtime.CUDA_R_16F, cublas.CUBLAS_COMPUTE_32F, np.array([1, 0], np.float32)),
    np.dtype(np.float64): (runtime.CUDA_R_64F, cublas.CUBLAS_COMPUTE_64F, np.array([1, 0], np.float64)),
}
_own = threading.local()


def require(number: int | None) -> None:
    """Raise unless there is a GPU, and GPU `number` is the current one."""
    try:
        current = runtime.getDevice()
    except runtime.CUDARuntimeError as error:
        raise RuntimeError(f"device='cuda' needs an NVIDIA GPU and its driver ({error}); use device='cpu'") from error
    if number not in (None, current):
        raise ValueError(
            f"GPU {number} is not the current one, {current}; call inside `with cupy.cuda.Device({number})`"
        )


def adopt(array: Any) -> Any:
    """See another library's array on the GPU as CuPy's, without a copy."""
    require(array.__dlpack_device__()[1])
    return array if isinstance(array, cp.ndarray) else cp.from_dlpack(array)


def available() -> int:
    """Return the bytes that can still be allocated, within any limit on CuPy's pool."""
    pool = cp.get_default_memory_pool()
    free = runtime.memGetInfo()[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def wait() -> None:
    """Let the queued work end, so that any library and any stream may read its results."""
    cp.cuda.get_current_stream().synchronize()


def upload(array: Any) -> Any:
    """Return rows of any layout as a contiguous array on the GPU."""
    if isinstance(array, cp.ndarray):
        return cp.ascontiguousarray(array)
    dtype = array.dtype.newbyteorder("=")
    if array.nbytes <= _COPY_BYTES:
        return cp.asarray(np.ascontiguousarray(array, dtype))
    # The driver copies ordinary memory on one thread. Here all of them fill one pinned buffer while the other is sent.
    copy, stream, row_bytes = cp.empty(array.shape, dtype), cp.cuda.get_current_stream(), array[:1].nbytes
    height = min(max(_STAGED_BYTES // row_bytes, 1), len(array))
    buffers = cupyx.empty_pinned((2, height, *array.shape[1:]), dtype)
    for number, rows in enumerate(threads.slices(len(array), height)):
        source, staged = array[rows], buffers[number % 2, : rows.stop - rows.start]
        parts = threads.slices(len(source), max(_COPY_BYTES // row_bytes, 1))
        threads.run(lambda part: np.copyto(staged[part], source[part]), parts, threads.get_num_threads())  # noqa: B023
        wait()
        copy[rows].set(staged, stream)
    wait()
    return copy


class _Handle:
    def __init__(self) -> None:
        self.address = cublas.create()
        cublas.setMathMode(self.address, _SUMS_IN_FULL_PRECISION)

    def __del__(self, destroy: Any = cublas.destroy) -> None:
        destroy(self.address)


def multiply(left: Any, right: Any) -> Any:
    """Return the product of each row of `left` with each of `right`. float16 is summed in float32."""
    handles, number = vars(_own), str(runtime.getDevice())
    handle = (handles.get(number) or handles.setdefault(number, _Handle())).address
    kind, precision, factors = _PRODUCTS[left.dtype]
    (rows, depth), columns = left.shape, len(right)
    out, one = cp.empty((rows, columns), left.dtype), factors.ctypes.data
    operands = one, right.data.ptr, kind, depth, left.data.ptr, kind, depth, one + factors.itemsize, out.data.ptr, kind
    cublas.setStream(handle, cp.cuda.get_current_stream().ptr)
    shape = cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, columns, rows, depth
    cublas.gemmEx(handle, *shape, *operands, columns, precision, cublas.CUBLAS_GEMM_DEFAULT)
    return out
