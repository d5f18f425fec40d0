"""The saved variables that are read on demand."""

import dataclasses
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._description import default_dims
from ._errors import CorruptError
from ._indexing import index
from ._source import Cells

T = TypeVar("T")

_WINDOW = 16 << 20  # the bytes that a loop over an array reads at once


class Array:
    """A saved array. Indexing it as in numpy reads the chunks that hold those cells, and returns a copy.

    Elements that are vectors add trailing axes. The name of a field gives another Array.
    """

    def __init__(self, name: str, cells: Cells) -> None:
        self.name, self._cells = name, cells

    @property
    def shape(self) -> tuple[int, ...]:
        return self._cells.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._cells.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def dims(self) -> tuple[str, ...]:
        """The name of each axis. Those that the program has not named are called as in dim0_64."""
        return default_dims(self.shape, self._cells.description.dims)

    @property
    def attrs(self) -> dict[str, str]:
        return self._cells.description.attrs

    @property
    def tolerance(self) -> float:
        """The most by which a floating-point number may differ from the program's, or 0 if all are exact."""
        return self._cells.description.tolerance if _holds_floats(self.dtype) else 0.0

    @property
    def sparse(self) -> bool:
        """Whether the array may have holes, which read as zero."""
        return self._cells.sparse

    @property
    def saved(self) -> "Array":
        """An array of the same shape that is False in the holes."""
        return Array(self.name, dataclasses.replace(self._cells, dtype=np.dtype(bool), mask=True))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return Array(f"{self.name}.{key}", self._cells.field(key))
        return index(self._cells, key)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a saved array cannot be read without a copy")
        return np.asarray(self[...], dtype)

    def __eq__(self, other: object) -> bool:
        """Refuses, as < does. By default u == 0 would be a plain False, whatever the cells are."""
        raise TypeError(f"read {self.name!r} before you compare it, as in array[...] == 0")

    __hash__ = object.__hash__

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        for _, window in self._windows():
            yield from window

    def _windows(self) -> Iterator[tuple[int, NDArray[Any]]]:
        count = max(_WINDOW * len(self) // max(self.nbytes, 1), 1)
        for start in range(0, len(self), count):
            yield start, self[start : start + count]

    def __repr__(self) -> str:
        return f"<ckpt.{type(self).__name__} {self.name!r}: {self.dtype} {self.shape}>"


def _holds_floats(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc" or any(_holds_floats(dtype[name].base) for name in dtype.names or ())


def damage(array: Array, problem: str) -> CorruptError:
    return CorruptError(f"checkpoint is damaged: {array._cells.source.path}: variable {array.name!r}: {problem}")


class Parts(Sequence[T], Generic[T]):
    """The consecutive parts of a list, each of which is read and converted on demand."""

    def __init__(self, data: Array, ends: NDArray[np.int64], convert: Callable[[NDArray[Any]], T]) -> None:
        self._data, self._convert, self._bounds = data, convert, np.append(0, ends)
        if self._bounds[-1] != len(data) or (self._bounds[1:] < self._bounds[:-1]).any():
            raise damage(data, f"its parts do not add up to its {len(data)} elements")

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _span(self, part: int) -> range:
        """Returns where a part lies in the list."""
        if not -len(self) <= operator.index(part) < len(self):
            raise IndexError(f"there is no rank {part} among the {len(self)} that saved {self._data.name!r}")
        return range(*self._bounds[part % len(self) :][:2])

    @overload
    def __getitem__(self, part: int) -> T: ...
    @overload
    def __getitem__(self, part: slice) -> list[T]: ...
    def __getitem__(self, part: int | slice) -> T | list[T]:
        if isinstance(part, slice):
            return [self[i] for i in range(len(self))[part]]
        span = self._span(part)
        return self._convert(self._data[span.start : span.stop])

    def __repr__(self) -> str:
        return f"<{self._data.name!r} of {len(self)} ranks>"


class Rows(Array):
    """The rows of all ranks, end to end."""

    def __init__(self, name: str, cells: Cells, ends: Array) -> None:
        super().__init__(name, cells)
        self._ends = ends

    @property
    def by_rank(self) -> Sequence[NDArray[Any]]:
        """The rows of each rank that saved."""
        return Parts(self, self._ends[:], np.asarray)


class Keyed(Array):
    """One value for each id, in the order in which they were saved. Its index is a position, and not an id."""

    def __init__(self, name: str, cells: Cells, ids: Array) -> None:
        super().__init__(name, cells)
        self.ids = ids
        if len(ids) != len(self):
            raise damage(self, f"it has {len(ids)} ids for {len(self)} values")

    def lookup(self, ids: ArrayLike) -> Any:
        """Returns the value of an id, or those of an array of ids. It reads through all the saved ids."""
        given = as_ids(ids)
        wanted, places = np.unique(given.ravel(), return_inverse=True)
        positions = np.full(len(wanted), -1)
        for start, saved in self.ids._windows():
            (hits,) = np.isin(saved, wanted).nonzero()
            positions[np.searchsorted(wanted, saved[hits])] = start + hits
        if (positions < 0).any():
            raise KeyError(int(wanted[positions.argmin()]))
        return self[positions[places].reshape(given.shape)]


def as_ids(ids: ArrayLike) -> NDArray[np.int64]:
    """Returns ids as contiguous int64, which they are not copied for if they are so already."""
    given = np.asarray(ids)
    if given.size and not (given.dtype.kind in "iu" and (given.dtype != np.uint64 or int(given.max()) < 1 << 63)):
        raise TypeError(f"ids must be integers that fit int64, and these are {given.dtype}")
    return np.require(given, np.int64, ["C", "A"])


class Blocks(Mapping[int, NDArray[Any]]):
    """Arrays of any length, by key."""

    def __init__(self, data: Array, keys: Array, lengths: Array) -> None:
        self._data, self._keys, self._lengths = data, keys, lengths
        if len(keys) != len(lengths):
            raise damage(data, f"it has {len(keys)} keys and {len(lengths)} lengths")

    @cached_property
    def _places(self) -> dict[int, int]:
        return {key: place for place, key in enumerate(self._keys[:].tolist())}

    @cached_property
    def _blocks(self) -> Parts[NDArray[Any]]:
        return Parts(self._data, self._lengths[:].cumsum(), np.asarray)

    def __getitem__(self, key: int) -> NDArray[Any]:
        return self._blocks[self._places[key]]

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"<ckpt.Blocks {self._data.name!r}: {len(self)} of {self._data.dtype}>"
