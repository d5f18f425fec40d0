"""Describes a program's state to the library.

Nothing here raises for a mistake in a variable, since the other ranks would then wait for this one.
The mistake becomes an invalid variable, which the library reports on every rank.
"""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_int64, c_void_p
from dataclasses import dataclass, replace
from functools import partial as bind
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import as_ids
from ._library import Allocation, CVar, library
from ._types import Info, integer, type_of
from ._values import bytes_of, text_of

Value = bool | int | float | complex | str | bytes | np.generic | NDArray[Any]
Halo = int | Sequence[int | tuple[int, int]]

State = Mapping[str, Any]
"""For each name a Var, a list of Vars that are boxes of one array, or something that stands for its value()."""

_MOST_VALUE_BYTES = 1 << 20  # the limit of an element


class _Built(NamedTuple):
    var: CVar
    result: Callable[[], Any]  # what a restore has given it
    memory: object = None  # what it points to
    axes: int = 0  # of an array


@dataclass(frozen=True, eq=False)
class Var:
    """A part of a program's state. It refers to the program's data, and serves for saving and for restoring.

    The functions that build one never raise. They share these keywords:

    optional: A restore leaves the variable as it is if the checkpoint lacks it.
    partial: A restore may leave out stored cells or ids that no rank asks for.
    float32: Numbers of double precision are stored at single precision.
    tolerance: A save may round each finite floating-point number by up to this much.
    relative_tolerance: The same, as a share of the variable's range over all ranks.
    """

    data: Any
    _build: Callable[[Any, bytes, bool], _Built]  # takes the data, the name, and whether this is a restore
    _modifiers: dict[str, bool]
    _describe: Callable[[_Built], _Built] | None = None  # only a save calls it
    _tolerances: tuple[float | None, float | None] = (None, None)  # absolute and relative

    def describe(
        self,
        *,
        dims: Sequence[str] = (),
        origin: Sequence[float] = (),
        spacing: Sequence[float] = (),
        attrs: Mapping[str, str] | None = None,
    ) -> "Var":
        """Returns a copy that has names for its axes, a grid and attributes. A restore ignores them.

        Along axis k of an array, the cell with the global index i lies at origin[k] + i * spacing[k].
        All ranks that save the variable must describe it alike.
        """
        return replace(self, _describe=bind(_described, dims, origin, spacing, attrs))


def array(
    data: NDArray[Any],
    shape: Sequence[int] | None = None,
    offset: Sequence[int] | None = None,
    *,
    halo: Halo = 0,
    sparse: bool = False,
    optional: bool = False,
    partial: bool = False,
    float32: bool = False,
    tolerance: float | None = None,
    relative_tolerance: float | None = None,
) -> Var:
    """The caller's box of a global array, which begins at offset. A restore fills data in place.

    Without a shape, the box is the whole array. Axes of data beyond those of shape belong to the element.
    Halo counts the cells of data around the box, which are neither saved nor restored. It is one number,
    or has for each axis a number or a pair (before, after). The boxes of a sparse array may leave holes.
    """
    modifiers = {"sparse": sparse, "optional": optional, "partial": partial, "float32": float32}
    return Var(data, bind(_array, shape, offset, halo), modifiers, _tolerances=(tolerance, relative_tolerance))


def rows(
    data: NDArray[Any],
    *,
    optional: bool = False,
    float32: bool = False,
    tolerance: float | None = None,
    relative_tolerance: float | None = None,
) -> Var:
    """A list along the first axis, whose length varies by rank and step. A restore returns a new array.

    That has the rank's own rows or, on another number of ranks, an even part of all.
    """
    return Var(data, _rows, {"optional": optional, "float32": float32}, _tolerances=(tolerance, relative_tolerance))


def keyed(
    ids: ArrayLike,
    data: NDArray[Any],
    *,
    optional: bool = False,
    partial: bool = False,
    float32: bool = False,
    tolerance: float | None = None,
    relative_tolerance: float | None = None,
) -> Var:
    """One value for each global id: data[i] belongs to ids[i]. A restore fills data in place.

    Each id is saved by one rank, once. At a restore, several ranks may ask for it.
    """
    modifiers = {"optional": optional, "partial": partial, "float32": float32}
    return Var(data, bind(_keyed, ids), modifiers, _tolerances=(tolerance, relative_tolerance))


def value(data: Value, *, optional: bool = False) -> Var:
    """A number, a string or a small array that is the same on all ranks.

    A restore returns one of the same type, and fills an array in place.
    """
    return Var(data, _value, {"optional": optional})


def local(data: Value, *, old_rank: int | None = None, optional: bool = False) -> Var:
    """A value of each rank. On another number of ranks, a restore must say which old rank's it wants."""
    return Var(data, bind(_local, old_rank), {"optional": optional})


def _address(data: object, written: bool) -> int:
    """Returns the address of an array that the library can use as it is."""
    if not isinstance(data, np.ndarray) or isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"its data must be a plain numpy array, not a {type(data).__name__}")
    if data.flags.fnc:
        raise ValueError("its data is in Fortran order; pass data.T, and reverse the shape, the offset and the halo")
    if not data.flags.c_contiguous:
        raise ValueError("its data is not contiguous; pass the whole array with a halo, or a copy")
    if written and not data.flags.writeable:
        raise ValueError("its data is read-only")
    if written and isinstance(data.base, np.ndarray) and set() < _fields(data) < _fields(data.base):
        raise ValueError("its data is a view of some fields, and a restore would overwrite the others")
    return data.ctypes.data


def _fields(data: NDArray[Any]) -> set[str]:
    return set(data.dtype.names or ())


def _numbers(numbers: Sequence[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * len(numbers))(*map(integer, numbers))


def _array(
    shape: Sequence[int] | None, offset: Sequence[int] | None, halo: Any, data: Any, name: bytes, restoring: bool
) -> _Built:
    address = _address(data, restoring)
    if np.isscalar(shape) or np.isscalar(offset):
        raise TypeError("its shape and its offset must have a number for each axis")
    axes = data.ndim if shape is None else len(shape)
    offset = [0] * axes if offset is None else offset
    widths = [w if hasattr(w, "__len__") else (w, w) for w in (halo if hasattr(halo, "__len__") else [halo] * axes)]
    if data.ndim < axes or len(offset) != axes or len(widths) != axes:
        raise ValueError(f"it has {axes} axes, but data has {data.ndim}, offset {len(offset)} and halo {len(widths)}")
    size = [n - low - high for n, (low, high) in zip(data.shape[:axes], widths, strict=True)]
    if any(n < 0 for n in size):
        raise ValueError(f"the halo {halo} exceeds its data of shape {data.shape}")
    lib, box = library(), map(_numbers, (size if shape is None else shape, offset, size))
    var = lib.ckpt_array(name, type_of(data.dtype, data.shape[axes:]), address, axes, *box)
    var = lib.ckpt_halo(var, _numbers([low for low, _ in widths]), _numbers([high for _, high in widths]))
    return _Built(var, lambda: data, axes=axes)


def _rows(data: Any, name: bytes, restoring: bool) -> _Built:
    if np.ndim(data) == 0:
        raise TypeError("its data must be an array with an axis for the rows")
    pointer: c_void_p
    if restoring:  # The library allocates the rows, and an array takes them over.
        data = np.asarray(data)
        pointer, count = Allocation(), c_int64()
    else:
        pointer, count = c_void_p(_address(data, False)), c_int64(len(data))

    def result() -> NDArray[Any]:
        shape = (count.value, *data.shape[1:])
        size = math.prod(shape) * data.itemsize
        return np.ndarray(shape, data.dtype, np.asarray(_Lender(pointer, size)) if size else None)

    var = library().ckpt_rows(name, type_of(data.dtype, data.shape[1:]), byref(pointer), byref(count))
    return _Built(var, result)


class _Lender:
    """Shows numpy the bytes at a pointer, which lives as long as any array of them."""

    def __init__(self, pointer: c_void_p, size: int) -> None:
        self._pointer = pointer
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (pointer.value, False)}


def _keyed(ids: ArrayLike, data: Any, name: bytes, restoring: bool) -> _Built:
    address, ids = _address(data, restoring), as_ids(ids)
    if ids.ndim != 1 or ids.shape != data.shape[:1]:
        raise ValueError(f"its ids of shape {ids.shape} do not match its data of shape {data.shape}")
    var = library().ckpt_keyed(name, type_of(data.dtype, data.shape[1:]), ids.ctypes.data, address, len(ids))
    return _Built(var, lambda: data, ids)


def _value(data: Any, name: bytes, restoring: bool) -> _Built:
    if isinstance(data, str | bytes):
        return _text(data, name, restoring)
    if isinstance(data, np.ndarray):
        cell, result = data, lambda: data
    elif isinstance(data, np.generic):
        cell, result = np.array(data).copy(), lambda: cell[()]
    elif isinstance(data, bool | int | float | complex):
        cell, result = (
            np.array(data if isinstance(data, bool | float | complex) else integer(data)),
            lambda: cell.item(),
        )
    else:
        raise TypeError(f"a value is a number, a string or a numpy array, not a {type(data).__name__}")
    if cell.nbytes > _MOST_VALUE_BYTES:
        raise ValueError(f"{cell.nbytes} bytes are too many for a value; pass it as ckpt.array or ckpt.rows")
    var = library().ckpt_value(name, type_of(cell.dtype, cell.shape), _address(cell, restoring))
    return _Built(var, result, cell)


def _text(data: str | bytes, name: bytes, restoring: bool) -> _Built:
    encoded = bytes_of(data) if isinstance(data, str) else data
    pointer: Any = Allocation() if restoring else ctypes.c_char_p(encoded)
    length = c_int64(0 if restoring else len(encoded))

    def result() -> str | bytes:
        restored = ctypes.string_at(pointer, length.value)
        return text_of(restored) if isinstance(data, str) else restored

    return _Built(library().ckpt_text(name, byref(pointer), byref(length)), result)


def _local(old_rank: int | None, data: Any, name: bytes, restoring: bool) -> _Built:
    lib, built = library(), _value(data, name, restoring)
    var = lib.ckpt_local(built.var)
    return built._replace(var=var if old_rank is None else lib.ckpt_from(var, integer(old_rank, 32)))


def _strings(texts: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise TypeError("its dims and its attributes must be strings without NUL")
    return (ctypes.c_char_p * (len(texts) + 1))(*(text.encode() for text in texts))


def _described(dims: Any, origin: Any, spacing: Any, attrs: Any, built: _Built) -> _Built:
    lib, attrs = library(), attrs or {}
    if not all(isinstance(name, str) and "=" not in name and isinstance(text, str) for name, text in attrs.items()):
        raise TypeError("its attributes must be strings, under names without =")
    names, texts = _strings([dims] if isinstance(dims, str) else dims), _strings(list(map("=".join, attrs.items())))
    var, grid = lib.ckpt_attrs(lib.ckpt_axes(built.var, names), texts), []
    if len(origin) or len(spacing):
        if not len(origin) == len(spacing) == built.axes:
            raise ValueError("only an array can have a grid, whose origin and spacing need a number for each axis")
        grid = [(ctypes.c_double * built.axes)(*numbers) for numbers in (origin, spacing)]
        var = lib.ckpt_grid(var, *grid)
    return built._replace(var=var, memory=(built.memory, names, texts, grid))


def _tolerating(var: CVar, bound: Any, share: Any) -> CVar:
    if bound is None and share is None:
        return var
    if bound is not None and share is not None:
        raise ValueError("it cannot have both a tolerance and a relative tolerance")
    modify, number = (library().ckpt_tolerance, bound) if share is None else (library().ckpt_relative_tolerance, share)
    if np.ndim(number) or np.asarray(number).dtype.kind not in "iuf":  # True would be a bound of 1.
        raise TypeError(f"a tolerance is a real number, not {number!r}")
    return cast("CVar", modify(var, float(number)))


def _is_boxes(given: object) -> bool:
    return isinstance(given, list) and all(isinstance(item, Var) for item in given)


def data_of(given: Any) -> Any:
    """Returns the program's data in an item of a State."""
    if _is_boxes(given):
        return [var.data for var in given]
    return given.data if isinstance(given, Var) else given


class Variables:
    """A State as a list of ckpt_var. It keeps alive all that those point to."""

    def __init__(
        self,
        state: State,
        restoring: bool = False,
        mistake: Exception | None = None,
        saved: Mapping[str, Info] | None = None,
    ) -> None:
        self._restoring, self._saved = restoring, saved or {}
        self.mistake = ""  # the first one, as this rank alone sees it
        self._vars: list[CVar] = []
        self._memory: list[object] = []
        self._results: dict[str, Callable[[], Any]] = {}
        if not isinstance(state, Mapping):
            mistake = TypeError(f"the state must map names to variables, and is a {type(state).__name__}")
        if mistake:
            self._refuse("", mistake)
        else:
            for name, given in state.items():
                try:
                    self._add(name, given)
                except Exception as error:
                    self._refuse(name, error)
        self.list, self.count = (CVar * len(self._vars))(*self._vars), len(self._vars)

    def _add(self, name: str, given: Any) -> None:
        if not isinstance(name, str) or "\0" in name:
            raise TypeError("a name is a string without NUL")
        if _is_boxes(given) and not given and name in self._saved and self._saved[name].kind != "array":
            raise TypeError(f"an empty list stands for no boxes of an array, but its kind is {self._saved[name].kind}")
        lib, encoded = library(), name.encode()
        for item in given if _is_boxes(given) else [given]:
            var = item if isinstance(item, Var) else value(item)
            # A time often starts as 0, and has become a float when it is saved.
            grown = type(var.data) is int and name in self._saved and self._saved[name].dtype.kind == "f"
            built = var._build(0.0 if grown else var.data, encoded, self._restoring)
            if var._describe and not self._restoring:
                built = var._describe(built)
            c_var = _tolerating(built.var, *var._tolerances)
            for modifier, wanted in var._modifiers.items():
                c_var = getattr(lib, f"ckpt_{modifier}")(c_var) if wanted else c_var
            self._vars.append(c_var)
            self._memory += encoded, built
            self._results[name] = built.result
        if _is_boxes(given):
            self._results[name] = lambda: data_of(given)

    def _refuse(self, name: object, error: Exception) -> None:
        self.mistake = self.mistake or f"variable {name!r}: {error}"
        texts = [str(text).encode(errors="replace") for text in (name, error)]
        self._memory.append(texts)
        self._vars.append(library().ckpt_private_invalid(*texts))

    def result(self, name: str) -> Any:
        """Returns what a restore has given a variable."""
        return self._results[name]()
