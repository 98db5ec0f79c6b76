"""Which device a call runs on, and where an array is. Nothing here touches CUDA unless a GPU is asked for."""

import importlib.util
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_DLPACK_GPUS = (2, 13)  # CUDA's own memory, and its managed memory.


def wants_gpu(device: Any) -> bool:
    """Read a `device` argument, and refuse a GPU that is not there."""
    if (name := str(device)) == "cpu":
        return False
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise ValueError(f"device must be 'cpu' or 'cuda', got {device!r}")
    if not all(map(importlib.util.find_spec, ("cupy", "numba_cuda"))):
        raise ImportError("device='cuda' needs CuPy and numba-cuda; in a clone of fastknn, pip install '.[cuda]'")
    from ._runtime import card

    card.require(int(match[1]) if match[1] else None)
    return True


def is_on_gpu(data: Any) -> bool:
    kind = type(data)
    offers = hasattr(kind, "__cuda_array_interface__") and hasattr(kind, "__dlpack_device__")
    return offers and data.__dlpack_device__()[0] in _DLPACK_GPUS


def on_host(data: Any) -> Any:
    """Copy an array that is on a GPU. Anything else is returned as it is."""
    if not is_on_gpu(data):
        return data
    return data.get() if hasattr(data, "get") else np.from_dlpack(data, device="cpu")


def adopted(data: Any) -> Any:
    """Return an array that is on the GPU as CuPy's."""
    from ._runtime import card

    return card.adopt(data)


def finish(array: Any) -> None:
    """Wait for the work on an array that is on the GPU, so that any library and any stream may read it."""
    if is_on_gpu(array):
        from ._runtime import card

        card.wait()


def joined(arrays: Sequence[Any]) -> Any:
    """Concatenate rows, on the GPU if any are there."""
    if any(map(is_on_gpu, arrays)):
        from ._runtime import card

        arrays = list(map(card.upload, arrays))
    return np.concatenate(arrays)
