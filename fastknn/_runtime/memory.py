"""Allocation: outputs that are refused before they swap the machine to death, and aligned workspaces."""

import contextlib
import functools
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

_CACHE_LINE = 64


@functools.cache
def _capacity() -> float:
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def require(size: int, what: str, advice: str) -> None:
    """Raise MemoryError if `size` bytes are more than the machine has."""
    if size > _capacity():
        raise MemoryError(
            f"{what} would take {size / 2**30:,.1f} GiB, and this machine has {_capacity() / 2**30:,.1f} GiB; {advice}"
        )


def aligned(count: int, dtype: Any) -> np.ndarray:
    """Return an uninitialised vector that starts on a cache line."""
    size = count * np.dtype(dtype).itemsize
    block = np.empty(size + _CACHE_LINE, np.uint8)
    skip = -block.ctypes.data % _CACHE_LINE
    return block[skip : skip + size].view(dtype)


def padded(count: int, multiple: int) -> int:
    """Round `count` up to a multiple."""
    return -(-count // multiple) * multiple
