"""Reads cells of stored arrays through the library."""

import base64
import dataclasses
import math
import os
from collections.abc import Sequence
from ctypes import byref, c_int, c_int64
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._description import Description, description_of
from ._library import CAxis, CSelection, Handle, StrPath, ask, c_string, check, library
from ._types import dtype_of, fields_of, integer

Axis = range | NDArray[np.int64]
"""Ascending indexes along one axis."""


class Source:
    """One checkpoint. A pickle of it names the very save, and opens nothing until it is read.

    A failure while unpickling would kill a worker of multiprocessing.Pool, and hang the pool.
    """

    def __init__(self, path: Path | str, attempt: str, handle: Handle | None = None) -> None:
        self.path, self.attempt, self._handle = path, attempt, handle

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.path, self.attempt)

    def handle(self) -> Handle:
        if self._handle is None:  # If two threads get here, each reads through its own.
            handle = Handle()
            check(library().ckpt_private_reopen(c_string(self.path), self.attempt.encode(), byref(handle)))
            self._handle = handle
        return self._handle


def open_source(path: StrPath, step: int | None) -> tuple[Source, dict[str, Any]]:
    """Returns a checkpoint and its manifest."""
    handle, wanted = Handle(), None if step is None else byref(c_int64(integer(step)))
    manifest = ask(library().ckpt_private_open, c_string(path), wanted, byref(handle))
    found = os.fsdecode(base64.b64decode(manifest["dir"]))  # A Path would drop one of a URL's slashes.
    return Source(found if found.startswith("s3://") else Path(found), manifest["attempt"], handle), manifest


@dataclasses.dataclass(frozen=True)
class Cells:
    """A stored array as numpy sees it: the whole of its elements, or a field of each."""

    source: Source
    number: int  # among the manifest's arrays
    outer: tuple[int, ...]  # the stored shape
    sparse: bool
    dtype: np.dtype[Any]
    offset: int = 0  # within an element
    inner: tuple[tuple[int, int], ...] = ()  # the length and the stride of each axis within an element
    mask: bool = False  # It reads whether each cell was saved.
    description: Description = dataclasses.field(default_factory=Description)

    @staticmethod
    def of(source: Source, number: int, stored: dict[str, Any]) -> "Cells":
        """Returns the cells of an array of the manifest."""
        element = dtype_of(stored["type"])
        shape, sparse = tuple(stored["shape"]), stored.get("sparse", False)
        return Cells(source, number, shape, sparse, element, description=description_of(stored))._part(element, 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.outer, *(length for length, _ in self.inner))

    def field(self, name: str) -> "Cells":
        fields = fields_of(self.dtype)
        if name not in fields:
            raise KeyError(f"there is no field {name!r} in {self.dtype}")
        return self._part(*fields[name])

    def _part(self, dtype: np.dtype[Any], offset: int) -> "Cells":
        axes = tuple((n, math.prod(dtype.shape[i + 1 :]) * dtype.base.itemsize) for i, n in enumerate(dtype.shape))
        return dataclasses.replace(self, dtype=dtype.base, offset=self.offset + offset, inner=self.inner + axes)

    def read(self, axes: Sequence[Axis]) -> NDArray[Any]:
        """Returns the cells at which the indexes cross, with zeros for holes."""
        lib, shape, count = library(), [len(axis) for axis in axes], len(self.outer)
        if math.prod(shape) * self.dtype.itemsize == 0:
            return np.empty(shape, self.dtype)
        parts = np.array([self.offset], np.int64)
        for axis, (_, stride) in zip(axes[count:], self.inner, strict=True):
            parts = np.add.outer(parts, np.asarray(axis) * stride).ravel()
        outer = (CAxis * count)(*map(_c_axis, axes[:count]))
        selection = CSelection(self.number, count, outer, _c_axis(parts), self.dtype.itemsize, self.mask)
        plan, done = Handle(), c_int()
        check(lib.ckpt_private_plan(self.source.handle(), byref(selection), byref(plan)))
        cells = np.zeros(shape, self.dtype) if self.sparse else np.empty(shape, self.dtype)
        while not done:  # Python runs its signal handlers between the turns.
            check(lib.ckpt_private_turn(plan, cells.ctypes.data, cells.nbytes, byref(done)))
        return cells


def _c_axis(axis: Axis) -> CAxis:
    if isinstance(axis, range):
        return CAxis(axis.start, axis.step if len(axis) > 1 else 1, len(axis))
    return CAxis(len=len(axis), list=axis.ctypes.data)
