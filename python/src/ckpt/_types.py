"""Converts between numpy's dtypes and the element types of docs/types.md."""

import operator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache
from typing import Any, SupportsIndex

import numpy as np

from ._library import CField, c_string, library

# In the order of their constants in ckpt.h, which begin at 1
_SCALARS = [
    np.dtype(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float32", "float64", "complex64", "complex128"),
    )
]


@dataclass(frozen=True)
class Info:
    """Describes a saved variable."""

    kind: str
    """One of array, rows, keyed, blocks, value and local."""
    dtype: np.dtype[Any]
    """It is str for strings, and object for Go values that are not of an element type."""
    shape: tuple[int, ...]
    """For rows, keyed and blocks, its first axis counts the elements of all ranks. A local has that of one value."""


def info_of(kind: str, form: str, described: Any, shape: list[int]) -> Info:
    """Describes a stored array, given the JSON form of its type."""
    if form not in ("", "plain"):
        return Info(kind, np.dtype(str if form == "text" else object), ())
    element = dtype_of(described)
    return Info(kind, element.base, element.shape if form else (*shape, *element.shape))


def dtype_of(described: Any) -> np.dtype[Any]:
    """Returns the dtype for the JSON form of a type. That of a vector has a shape."""
    if isinstance(described, str):
        return np.dtype(described)
    if "elem" in described:
        item = dtype_of(described["elem"])
        return np.dtype((item.base, (described["len"], *item.shape)))
    fields = described["fields"] or []
    return np.dtype(
        {
            "names": [f["name"] for f in fields],
            "formats": [dtype_of(f["type"]) for f in fields],
            "offsets": [f["offset"] for f in fields],
            "itemsize": described["size"],
        }
    )


def fields_of(dtype: np.dtype[Any]) -> dict[str, tuple[np.dtype[Any], int]]:
    """Returns the dtype and the offset of each field."""
    fields: Any = dtype.fields
    return {name: fields[name][:2] for name in dtype.names or ()}


@cache
def type_of(dtype: np.dtype[Any], shape: tuple[int, ...] = ()) -> int:
    """Returns the ckpt_type of an element that holds an array of the given dtype and shape."""
    lib = library()
    if shape:
        return int(lib.ckpt_vector(type_of(dtype, shape[1:]), shape[0]))
    if dtype.shape:
        return type_of(dtype.base, dtype.shape)
    if dtype.names is not None:
        fields = [CField(c_string(name), offset, type_of(t)) for name, (t, offset) in fields_of(dtype).items()]
        return int(lib.ckpt_struct(dtype.itemsize, (CField * len(fields))(*fields), len(fields)))
    if not dtype.isnative:
        raise TypeError(f"the dtype {dtype} is not in the machine's byte order")
    if dtype not in _SCALARS:
        raise TypeError(f"the dtype {dtype} is none of {', '.join(map(str, _SCALARS))}, nor a structure of those")
    return _SCALARS.index(dtype) + 1


def integer(number: SupportsIndex, bits: int = 64) -> int:
    """Returns an integer for C, which ctypes would silently wrap if it were too large."""
    n = operator.index(number)
    if not -(1 << bits - 1) <= n < 1 << bits - 1:
        raise OverflowError(f"{n} does not fit in {bits} bits")
    return n


def time_of(microseconds: int, east: int = 0) -> datetime:
    """Returns a Unix time, in the zone that is some seconds east of UTC."""
    offset = timedelta(seconds=east)
    return datetime(1970, 1, 1, tzinfo=timezone(offset)) + (timedelta(microseconds=microseconds) + offset)
