"""A user's function `f(u, v)` as a metric: compiled where that pays and works, else called from Python."""

import hashlib
import inspect
import itertools
import traceback
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning

from . import _plan
from ._inputs import tidy
from ._kernels.user import copy_row, user_measurer
from ._metrics import NO_WEIGHTS, Metric

_REMEMBERED = 32
_compiled: dict[tuple[Any, ...], Any] = {}  # A kernel, or None for a function that does not compile.
_reported: set[Any] = set()


def _names_used(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_used(constant)


def _frozen_form(value: Any, names: Sequence[str], seen: set[int], held: list[Any]) -> Any:
    """Return a stand-in that changes whenever what Numba would freeze of `value` does, for as long as `held` lives."""
    if isinstance(value, types.ModuleType):
        if id(value) in seen:
            return None
        found = vars(value)
        return [_frozen_form(found[name], names, seen | {id(value)}, held) for name in names if name in found]
    if isinstance(value, np.ndarray | np.generic | tuple | str | bytes | int | float | complex):
        return value
    held.append(value)  # So that no other object gets its id.
    return id(value)  # Numba compiles no other mutable value, and functions are replaced, not changed.


def _fingerprint(function: Any, extra: tuple[Any, ...], held: list[Any]) -> bytes:
    names = sorted(set(_names_used(function.__code__)))
    captured = [function.__globals__[name] for name in names if name in function.__globals__]
    captured += [cell.cell_contents for cell in function.__closure__ or ()]
    forms = [_frozen_form(value, names, set(), held) for value in (*captured, *extra)]
    return hashlib.sha256(serialize.dumps(forms)).digest()


def _compile(function: Any, parameters: dict[str, Any], dtype: np.dtype) -> Any:
    plain = getattr(function, "py_func", function)
    bound = inspect.signature(plain).bind(None, None, **parameters)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError("it has keyword-only arguments")
    extra, held = bound.args[2:], [function]
    key = (plain.__code__, id(function) if plain is not function else 0, dtype, _fingerprint(plain, extra, held))
    with global_compiler_lock:  # Other threads wait for the kernel. This lock is safe across a fork.
        if key not in _compiled:
            if len(_compiled) >= _REMEMBERED:
                _compiled.clear()
            jitted = function if plain is not function else numba.njit(boundscheck=True, error_model="numpy")(function)
            try:
                with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                    _compiled[key] = user_measurer(jitted, extra, dtype).load(), held
            except Exception:  # Not Ctrl-C, after which the next call tries again.
                _compiled[key] = None, held
                raise
        return _compiled[key][0]


def _levels_to_the_caller() -> int:
    """Return the `stacklevel` at which a warning points at the user's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return sum(1 for _ in itertools.takewhile(lambda module: module.startswith(f"{__package__}."), modules))


class UserMetric(Metric):
    """Made anew for each call, because the values that the function captures may have changed since the last."""

    def __init__(self, function: Callable[..., Any], parameters: dict[str, Any], arrays: Any, pairs: int) -> None:
        self.name, self.width, self.weights, self.constant = "user", arrays[0].shape[1], NO_WEIGHTS, 0.0
        self.geometry, self.prepared, self.weighted, self.shows_non_finite = None, False, False, False
        self._function, self._parameters = function, parameters
        kinds = {array.dtype.kind for array in arrays}
        self._dtype = np.result_type(*(array.dtype for array in arrays))
        if kinds <= set("biuf"):  # Widened, so that `u - v` neither wraps nor rounds.
            self._dtype = np.dtype(bool if kinds == {"b"} else np.int64 if np.can_cast(self._dtype, "i8") else float)
        self._kernel = self._try_to_compile() if pairs > _plan.UNCOMPILED_PAIRS and kinds <= set("biuf") else None
        self.compiled = self._kernel is not None

    def _try_to_compile(self) -> Any:
        try:
            return _compile(self._function, self._parameters, self._dtype)
        except Exception as error:  # Numba raises many kinds. A fault in the function shows again when it is called.
            identity = getattr(self._function, "__code__", type(self._function))
            if identity not in _reported:
                _reported.add(identity)
                reason = " ".join(str(error).split())[:300]
                message = f"Numba cannot compile the metric {self._function!r}, so it runs slowly in Python: {reason}"
                warnings.warn(message, RuntimeWarning, stacklevel=_levels_to_the_caller())
            return None

    @property
    def signed(self) -> bool:
        return True

    def rows(self, array: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, float]:
        return tidy(array.astype(self._dtype, copy=False)), self.width, self.weights, float(self._dtype.itemsize)

    def read(self, dtype: np.dtype) -> int:
        return copy_row.load().address

    def measure(self, dtype: np.dtype | None) -> int:
        assert self._kernel
        return self._kernel.address

    def measure_in_python(self, query: np.ndarray, rows: np.ndarray) -> list[float]:
        """The function gets copies, so it cannot change the caller's arrays."""
        function, parameters = self._function, self._parameters
        return [function(query.astype(self._dtype), row, **parameters) for row in rows.astype(self._dtype)]
