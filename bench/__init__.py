"""Benchmarks. Importing this gives every peer its best BLAS kernel, which the faiss wheel cannot find by itself."""

import os

from fastknn._runtime import cpu

if "avx2" in cpu.FEATURES:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if cpu.AVX512 else "Haswell"
    os.environ.pop("OPENBLAS_L2_SIZE", None)
