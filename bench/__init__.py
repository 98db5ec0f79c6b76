"""Benchmarks. Importing this gives every peer its best BLAS kernel, which the faiss wheel cannot find by itself."""

import os

from fastknn._runtime import cpu

if "avx2" in cpu.FEATURES:
    _best = "SkylakeX" if cpu.AVX512 else "Haswell"
    if os.environ.setdefault("OPENBLAS_CORETYPE", _best) != _best:  # NumPy has read it already.
        raise RuntimeError(f"OPENBLAS_CORETYPE would slow the peers down; unset it, or set it to {_best}")
    os.environ.pop("OPENBLAS_L2_SIZE", None)
