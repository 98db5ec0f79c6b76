"""An index as a file: an uncompressed ZIP of one JSON header and three NumPy arrays (docs/file-format.md).

Only rows, ids and the metric are stored. Trees and packed rows are built again, so no file can steer a kernel.
"""

import json
import math
import os
import shutil
import struct
import uuid
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from ._engine.search import ALGORITHMS
from ._engine.shelf import Shelf
from ._inputs import require_finite
from ._metrics import Metric, require_dtype, restored

FORMAT, VERSION = "fastknn-index", 1
_MOST_HEADER_BYTES = 2**24
_READ_BYTES = 2**22
_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of a member's name and extra field.
_ZIP64_FIELD = 20


def _write_array(
    archive: zipfile.ZipFile, name: str, dtype: Any, shape: tuple[int, ...], blocks: Iterable[Any]
) -> None:
    member, dtype = zipfile.ZipInfo(name), np.dtype(dtype).newbyteorder("<")
    assert archive.fp
    padding = -(archive.fp.tell() + _LOCAL_HEADER.size + len(name) + _ZIP64_FIELD + 4) % _ALIGNMENT
    member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)  # Mapped rows then start on a cache line.
    with archive.open(member, "w", force_zip64=True) as stream:
        npy.write_array_header_1_0(stream, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        for block in blocks:
            stream.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)


def save(path: Any, metric: Metric, algorithm: str, names: list[str] | None, shelf: Shelf) -> None:
    header = {"format": FORMAT, "version": VERSION, "metric": metric.name, "algorithm": algorithm, "columns": names}
    header |= {"p": metric.constant if metric.name == "minkowski" else None, "next_id": shelf.next_id}
    dtype = np.result_type(*(piece.array.dtype for piece in shelf.pieces)) if shelf.pieces else np.uint8
    target = Path(path).resolve()
    draft = target.with_name(f".fastknn-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))
                _write_array(archive, "weights.npy", np.float64, metric.weights.shape, [metric.weights])
                _write_array(archive, "ids.npy", np.int64, (shelf.count,), [shelf.live_ids()])
                _write_array(archive, "rows.npy", dtype, (shelf.count, shelf.width), shelf.live_blocks())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # The draft's name means nothing.
        raise
    finally:
        draft.unlink(missing_ok=True)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _stored_member(archive: zipfile.ZipFile, file: BinaryIO, name: str) -> zipfile.ZipInfo:
    member = archive.getinfo(name)
    _require(member.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
    _require(member.file_size == member.compress_size <= os.fstat(file.fileno()).st_size, f"{name} has a false size")
    return member


def _read_array(archive: zipfile.ZipFile, file: BinaryIO, name: str, ndim: int, mapped: bool = False) -> np.ndarray:
    member = _stored_member(archive, file, name)
    with archive.open(member) as stream:
        _require(npy.read_magic(stream) == (1, 0), f"{name} is not a version 1.0 NumPy array")
        shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
        start, size = stream.tell(), math.prod(shape) * dtype.itemsize
        plain = dtype.kind in "biuf" and dtype.itemsize <= 8 and len(shape) == ndim and not fortran_order
        _require(plain and start + size == member.file_size, f"{name} does not hold the array that it should")
        mapped = mapped and size > 0
        content = np.empty(0 if mapped else size, np.uint8)
        for at in range(0, size, _READ_BYTES):  # ZIP checks its CRC at the end.
            block = np.frombuffer(stream.read(_READ_BYTES), np.uint8)
            if not mapped:
                content[at : at + _READ_BYTES] = block
    if not mapped:
        return content.view(dtype).reshape(shape)
    file.seek(member.header_offset)
    offset = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
    return np.asarray(np.memmap(file, dtype, "r", offset + start, shape))


def _read(file: BinaryIO, mapped: bool) -> tuple[Metric, str, list[str] | None, Shelf]:
    with zipfile.ZipFile(file) as archive:
        _require("header.json" in archive.namelist(), "it is a ZIP file, but not a fastknn index")
        _require(_stored_member(archive, file, "header.json").file_size < _MOST_HEADER_BYTES, "its header is too long")
        header = json.loads(archive.read("header.json"))
        _require(header["format"] == FORMAT, "it is not a fastknn index")
        newer = (
            f"it has format version {header['version']}, and this release reads {VERSION}; upgrade to a newer fastknn"
        )
        _require(header["version"] == VERSION, newer)
        weights, ids = _read_array(archive, file, "weights.npy", 1), _read_array(archive, file, "ids.npy", 1)
        rows = _read_array(archive, file, "rows.npy", 2, mapped)
    next_id, names = header["next_id"], header["columns"]
    _require(rows.shape[1] > 0 and len(ids) == len(rows) and ids.dtype == "<i8", "its rows and ids do not match")
    _require(type(next_id) is int and 0 <= next_id < 2**62, "its next id is not a count")
    _require((ids[1:] > ids[:-1]).all() and (ids >= 0).all() and (ids < next_id).all(), "its ids are out of order")
    _require(header["algorithm"] in ALGORITHMS, "it names an unknown algorithm")
    _require(names is None or [type(name) for name in names] == [str] * rows.shape[1], "its column names do not fit")
    metric = restored(header["metric"], rows.shape[1], weights.astype(np.float64), header["p"])
    require_dtype(metric, rows)
    require_finite(rows, "rows.npy")
    return metric, header["algorithm"], names, Shelf.of(rows, ids.astype(np.int64, copy=False), next_id)


def load(path: Any, mapped: bool) -> tuple[Metric, str, list[str] | None, Shelf]:
    with open(path, "rb") as file:
        try:
            return _read(file, mapped)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each report damage in several ways of their own.
            fault = error if type(error) is ValueError else f"it is truncated, damaged or not an index ({error})"
            raise ValueError(f"cannot load {os.fspath(path)}: {fault}") from error
