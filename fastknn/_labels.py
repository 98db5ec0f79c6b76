"""Labels of any type as small integers, and back."""

from numbers import Integral
from typing import Any

import numpy as np

from ._kernels.rowwise import copy_table, number_copies

_FEW = 100
_MISSING = "{name} has a missing label in row {row}; fill it in or drop the row"


def as_labels(labels: Any, name: str, count: int) -> np.ndarray:
    if np.ma.is_masked(labels):
        raise ValueError(f"{name} has masked labels; fill them in or drop their rows")
    kinds = set(map(type, labels)) if isinstance(labels, list | tuple) else set()
    wanted = f"{name} must have one label for each of the {count} rows of X"
    # NumPy would unpack tuples, spell numbers as text, and round integers that no one dtype holds.
    as_objects = any(issubclass(kind, tuple) or (len(kinds) > 1 and issubclass(kind, str | bytes)) for kind in kinds)
    try:
        array = np.fromiter(labels, object, len(labels)) if as_objects else np.asarray(labels)
    except ValueError as error:
        raise ValueError(f"{wanted}, but holds sequences of different lengths") from error
    if array.dtype.kind == "f" and any(issubclass(kind, Integral) for kind in kinds) and abs(array).max() >= 2**53:
        array = np.fromiter(labels, object, len(labels))
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"{wanted}, but has shape {array.shape}")
    return array.reshape(count)


def _encode_objects(array: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    values = array.tolist()
    distinct = list(dict.fromkeys(values))
    for label in distinct:
        if label is None or str(label == label) != "True":  # pandas' NA is neither equal nor unequal to itself.
            row = next(row for row, value in enumerate(values) if value is label)
            raise ValueError(_MISSING.format(name=name, row=row))
    try:
        distinct.sort()
    except TypeError:
        distinct.sort(key=lambda label: (type(label).__name__, str(label)))
    numbers = {label: number for number, label in enumerate(distinct)}
    classes = np.fromiter(distinct, object, len(distinct)).astype(array.dtype)
    return classes, np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))


def _encode_text(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only the distinct labels are sorted."""
    numbers, firsts = np.empty((2, len(array)), np.int64)
    distinct = number_copies(np.ascontiguousarray(array), array.itemsize, copy_table(len(array)), numbers, firsts)
    classes, codes = np.unique(array[firsts[:distinct]], return_inverse=True)
    return classes, codes[numbers]


def encode_labels(labels: Any, name: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each row's position among them as int64."""
    array = as_labels(labels, name, count)
    if array.dtype.kind in "US" and _FEW < count < 2**30:
        return _encode_text(array)
    if array.dtype.kind in "OUST":
        return _encode_objects(array, name)
    if array.dtype.kind in "iu" and count and 0 <= array.min() <= array.max() < 4 * count:
        present = np.zeros(int(array.max()) + 1, np.bool_)
        present[array] = True
        return np.flatnonzero(present).astype(array.dtype), (np.cumsum(present) - 1)[array]
    if (array != array).any():
        raise ValueError(_MISSING.format(name=name, row=np.argmax(array != array)))
    return np.unique(array, return_inverse=True)
