"""What the CPU that Numba compiles for can do."""

from llvmlite import binding
from numba.core import codegen, config

NAME: str = config.CPU_NAME or binding.get_host_cpu_name()
_FLAGS: str = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(flag[1:] for flag in _FLAGS.split(",") if flag.startswith("+"))

AVX512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= FEATURES

# Lanes of 32 bits in a vector. NEON and SSE hold one in two registers.
LANES = 16 if AVX512 else 8

# A tile is TILE_ROWS x TILE_COLUMNS vectors of sums, which must leave a few registers free.
TILE_ROWS, TILE_COLUMNS = (8, 3) if AVX512 else (4, 2)
