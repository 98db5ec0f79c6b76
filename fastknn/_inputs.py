"""The one place where what users hold becomes an array, and where it is refused."""

import functools
import mmap
import numbers
import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import _plan
from ._devices import adopted, is_on_gpu, on_host
from ._kernels.rowwise import non_finite_finder, transposer
from ._runtime.threads import run, slices

_CHECKED_BYTES = 2**22
_SMALL_FRAME = _SMALL_COPY = 2**15


def _refuse_columns_that_are_not_numbers(frame: Any, name: str) -> bool:
    """Return whether every column is a pandas column of plain numbers."""
    plain = True
    for column, dtype in zip(frame.columns, frame.dtypes, strict=True):
        kind = getattr(dtype, "kind", "O")
        if kind in "mM" or (hasattr(dtype, "is_temporal") and dtype.is_temporal()):
            raise TypeError(f"{name} has dates or times in column {column!r}; convert them to numbers or drop it")
        plain &= kind in "biuf"
    return plain


def _is_real(kind: type) -> bool:
    return issubclass(kind, numbers.Number | np.bool_) and not issubclass(kind, complex | np.complexfloating)


def _from_objects(array: np.ndarray, name: str, columns: Any) -> np.ndarray:
    if array.size and array.shape[1:] in ((), (1,)) and np.ndim(array.flat[0]) == 1:
        return as_numbers(list(array.flat), name)  # A column that holds one vector in each cell.
    if all(map(_is_real, set(map(type, array.flat)))):
        try:
            return array.astype(np.float64)
        except OverflowError as error:
            raise ValueError(f"{name} has a number too large for float64; scale it down") from error
    at, value = next((at, value) for at, value in np.ndenumerate(array) if not _is_real(type(value)))
    where = f"row {at[0]}, column {columns[at[1]]!r}" if columns is not None else f"position {at}"
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} has text ({value!r}) at {where}; encode it as numbers or drop that column")
    raise ValueError(f"{name} has {value!r} at {where}, which is not a real number; fill it in or drop that row")


def as_numbers(data: Any, name: str, gpu: bool = False) -> np.ndarray:
    """Return an array of bools, integers or floats in any layout, without a copy where there need be none.

    An array on a GPU is copied to the host or, with `gpu`, stays there as CuPy's.
    """
    if type(data) is np.ndarray and data.dtype.char in "fdBbhHiIlLqQe":
        return data
    kind = type(data)  # Asking a data frame itself for an attribute takes many microseconds.
    if hasattr(kind, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    parts = data if isinstance(data, list | tuple) else [data]
    if any(np.ma.is_masked(part) for part in parts if isinstance(part, np.ndarray)):
        raise ValueError(f"{name} has masked entries; fill them in or drop their rows")
    if hasattr(kind, "detach"):
        data = data.detach()
        data = data.float() if data.is_floating_point() and data.element_size() < 4 else data
    if gpu and is_on_gpu(data):
        if (array := adopted(data)).dtype.kind not in "biuf":
            raise TypeError(f"{name} holds {array.dtype}; pass an array of real numbers")
        return array
    data = on_host(data)
    columns = getattr(data, "columns", None) if hasattr(kind, "dtypes") else None
    if columns is not None and hasattr(kind, "iloc"):
        # Far quicker than a look at each column's dtype. Mixed ones come out as objects, so try those on one row.
        plain = len(data) * len(columns) < _SMALL_FRAME or data.iloc[:1].to_numpy().dtype.kind in "iuf"
        if plain and (array := data.to_numpy()).dtype.kind in "iuf":
            return as_numbers(array, name)
    if columns is not None and _refuse_columns_that_are_not_numbers(data, name):
        common = np.result_type(np.bool_, *{getattr(dtype, "numpy_dtype", dtype.type) for dtype in set(data.dtypes)})
        nullable = not all(isinstance(dtype, np.dtype) for dtype in data.dtypes) and data.isna().to_numpy().any()
        data = data.to_numpy(np.float64, na_value=np.nan) if nullable else data.to_numpy(common)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths; every row needs the same number of values") from error
    if array.dtype.kind == "O" and array.ndim:
        return _from_objects(array, name, columns)
    if array.dtype.kind not in "biuf":
        held = {"U": "text", "S": "text", "T": "text", "c": "complex numbers", "O": f"a {type(data).__name__}"}
        raise TypeError(f"{name} holds {held.get(array.dtype.kind, array.dtype)}; pass an array of real numbers")
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        return array.view(np.uint8) != 0  # Kernels read a bool's byte, and Pillow, for one, stores True as 255.
    return array.astype(np.float64) if array.dtype.itemsize > 8 else array


def as_rows(data: Any, name: str, gpu: bool = False) -> np.ndarray:
    """Return a 2-D array with at least one column."""
    array = as_numbers(data, name, gpu)
    if array.ndim != 2:
        advice = f"; pass {name}.reshape(-1, 1) for one column, or [{name}] for one row" if array.ndim == 1 else ""
        raise ValueError(f"{name} must be 2-dimensional, one row for each point, but has shape {array.shape}{advice}")
    if not array.shape[1]:
        raise ValueError(f"{name} has no columns; it needs at least one")
    return array


def column_names(data: Any) -> list[str] | None:
    names: Any = getattr(data, "columns", ())
    names = list(names) if len(names) and isinstance(names[0], str) else []
    return names if names and all(isinstance(name, str) for name in names) else None


def as_matching_rows(
    data: Any,
    name: str,
    width: int,
    other: str,
    names: list[str] | None = None,
    vector_is_row: bool = True,
    gpu: bool = False,
) -> np.ndarray:
    """Return rows as wide as those of `other`, whose columns are `names`."""
    array = as_numbers(data, name, gpu)
    if array.ndim != 2:
        array = as_rows(array[np.newaxis] if array.ndim == 1 and vector_is_row else array, name, gpu)
    if array.shape[1] != width:
        raise ValueError(f"{name} has {array.shape[1]} columns and {other} has {width}; they need the same number")
    if names and (given := column_names(data)) and given != names and sorted(given) == sorted(names):
        raise ValueError(f"{name} has the columns of {other} in another order; select them as {names}")
    return array


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype that `tidy` gives."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype if dtype.isnative else dtype.newbyteorder()


def is_tidy(array: np.ndarray) -> bool:
    return array.flags.c_contiguous and array.dtype.isnative


def _copy_rows(source: np.ndarray, target: np.ndarray) -> None:
    size, (row_step, column_step) = source.itemsize, source.strides
    by_columns = row_step == size and column_step > size and column_step % size == 0
    if by_columns and size >= 4 and source.dtype.isnative and source.dtype.kind in "iuf":
        extent = as_strided(source, [(source.shape[1] - 1) * column_step // size + len(source)], [size])
        transposer(np.dtype(f"f{size}"))(extent, column_step // size, target, source.shape[1])
    else:
        np.copyto(target, source)


def own_copy(array: np.ndarray) -> np.ndarray:
    """Return a contiguous copy in this machine's byte order."""
    if not isinstance(array, np.ndarray):
        return array.copy(order="C")
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if array.size <= _SMALL_COPY or array.ndim != 2:
        return np.array(array, dtype, order="C")
    copy, helpers = np.empty(array.shape, dtype), _plan.threads_for(array.nbytes / 4)
    blocks = slices(len(array), _plan.task_size(len(array), array.shape[1], helpers, 64))
    run(lambda rows: _copy_rows(array[rows], copy[rows]), blocks, helpers)
    return copy


def tidy(array: np.ndarray) -> np.ndarray:
    """Return the same values as kernels read them: contiguous, and in this machine's byte order."""
    if not is_tidy(array):
        array = own_copy(array)
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def tidy_if_small(array: np.ndarray) -> np.ndarray:
    """Convert at once what is not worth converting a block at a time."""
    return array if array.size > 8 * _SMALL_COPY or is_tidy(array) else own_copy(array)


def is_on_disk(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def row_blocks(array: np.ndarray, size: int) -> list[slice]:
    """Cut an array's rows into blocks of about `size` bytes."""
    return slices(len(array), max(1, size // (array.shape[1] * array.itemsize)))


def _non_finite_on_gpu(array: Any, allow_nan: bool) -> int | None:
    for rows in row_blocks(array, 64 * _CHECKED_BYTES):
        faults = np.isinf(array[rows]) if allow_nan else ~np.isfinite(array[rows])
        if faults.any():
            return rows.start * array.shape[1] + int(faults.argmax())
    return None


def _non_finite_on_host(array: np.ndarray, allow_nan: bool) -> int | None:
    find = non_finite_finder(kernel_dtype(array.dtype))
    places: list[int] = []

    def check(lines: np.ndarray, rows: slice) -> None:
        if not places and (at := find(tidy(lines[rows]), allow_nan)) >= 0:
            places.append(rows.start * lines.shape[1] + at)

    # A quick look in the order of memory; then, only if that finds something, one in the order of the rows.
    stored = array.T if is_tidy(array.T) and len(array) * array.itemsize < 2**28 else array
    if stored.nbytes <= _CHECKED_BYTES:
        check(stored, slice(0, None))
    else:
        run(functools.partial(check, stored), row_blocks(stored, _CHECKED_BYTES), _plan.threads_for(array.nbytes / 8))
    if places:
        places.clear()
        for rows in row_blocks(array, _CHECKED_BYTES):
            check(array, rows)
    return places[0] if places else None


def require_finite(array: np.ndarray, name: str, allow_nan: bool = False) -> None:
    if array.dtype.kind != "f":
        return
    place = (_non_finite_on_host if isinstance(array, np.ndarray) else _non_finite_on_gpu)(array, allow_nan)
    if place is not None:
        row, column = divmod(place, array.shape[1])
        found = "NaN" if np.isnan(array[row, column]) else "infinity"
        raise ValueError(f"{name} has {found} in row {row}, column {column}; fill it in or drop the row")


def as_count(value: Any, name: str, least: int = 1) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        count = None
    if count is None or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if count < least:
        raise ValueError(f"{name} must be at least {least}, got {count}")
    return count


def as_choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def as_weights(values: Any, name: str, count: int, each: str) -> np.ndarray:
    """Return `count` finite float64 values that are not negative."""
    weights = np.array(as_numbers(values, name), np.float64)
    if weights.shape != (count,):
        raise ValueError(f"{name} must have one value for each {each}, {count} in all, but has shape {weights.shape}")
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError(f"{name} must be finite and not negative")
    return weights


def as_targets(values: Any, name: str, count: int) -> np.ndarray:
    """Return finite float64 targets: one, or one row of them, for each of `count` rows."""
    targets = as_numbers(values, name).astype(np.float64, copy=False)
    if targets.ndim not in (1, 2) or len(targets) != count or not all(targets.shape[1:]):
        raise ValueError(
            f"{name} must have one target, or one row of them, for each of {count} rows, not {targets.shape}"
        )
    require_finite(targets[:, np.newaxis] if targets.ndim == 1 else targets, name)
    return targets
