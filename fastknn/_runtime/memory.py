"""Allocation: outputs that are refused before they swap the machine to death, and aligned workspaces."""

import contextlib
import ctypes
import functools
import math
import os
import shutil
import tempfile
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
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(block.data)) % _CACHE_LINE
    return block[skip : skip + size].view(dtype)


def in_temporary_file(count: int, dtype: Any) -> np.ndarray:
    """Return a vector that takes page cache and not private memory. Raise OSError rather than crowd the disk."""
    size = count * np.dtype(dtype).itemsize
    if 2 * size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise OSError(f"{tempfile.gettempdir()} has no room for {size:,} bytes")
    with tempfile.TemporaryFile() as file:
        zeros = memoryview(bytes(2**22))
        for start in range(0, size, len(zeros)):  # A hole in a file would crash the process if the disk filled up.
            file.write(zeros[: size - start])
        return np.asarray(np.memmap(file, dtype, "r+", shape=count))


def padded(count: int, multiple: int) -> int:
    """Round `count` up to a multiple."""
    return -(-count // multiple) * multiple
