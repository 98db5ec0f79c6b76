"""Compiled kernels on disk.

Numba's own cache misses edits to a callee in another file, ignores compiler options and raises on a read-only
install. Here one folder holds everything compiled from one state of the sources for one CPU.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import shutil
import sys
import uuid
import zlib
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize
from numba.misc.appdirs import user_cache_dir

from . import cpu

_FOLDERS_KEPT = 4


@functools.cache
def _folder() -> Path:
    package = Path(__file__).parents[1]
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr((versions, cpu.NAME, sorted(cpu.FEATURES), config.BOUNDSCHECK, config.OPT)).encode())
    for source in sorted([*package.glob("_kernels/**/*.py"), *package.glob("_runtime/*.py")]):
        digest.update(source.read_bytes())
    return Path(config.CACHE_DIR or user_cache_dir(), "fastknn-kernels", digest.hexdigest()[:16])


def read(name: str) -> Any:
    """Return what was stored under `name`, or None if it is absent or fails zlib's checksum."""
    try:
        return pickle.loads(zlib.decompress((_folder() / name).read_bytes()))
    except (OSError, zlib.error):
        return None


def write(name: str, compiled: Any) -> None:
    """Store `compiled` whole or not at all, and drop the folders that were written longest ago."""
    folder = _folder()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / uuid.uuid4().hex
        draft.write_bytes(zlib.compress(serialize.dumps(compiled), 1))
        draft.replace(folder / name)
        for stale in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-_FOLDERS_KEPT]:
            shutil.rmtree(stale)
