"""Applies numpy's indexes to stored arrays.

An index becomes an ascending series for each axis. The library reads the cells at which those cross, and
numpy then does what remains: it reverses, repeats, and adds or drops axes.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._source import Axis, Cells

# Several index arrays name points, and cross in many more cells than that. No more bytes than this
# are read at once for the sake of a few of them.
_MOST_CROSSED = 32 << 20


def index(cells: Cells, key: Any) -> Any:
    """Returns what numpy would for cells[key]."""
    items, skipped = _expand(key, cells.shape)
    axes: list[Axis] = []
    remainder = []
    for item in items:
        if item is ...:
            axes += map(range, cells.shape[len(axes) :][:skipped])
        elif item is not None:
            axis, item = _split(item, len(axes), cells.shape[len(axes)])
            axes.append(axis)
        remainder.append(item)
    axes += map(range, cells.shape[len(axes) :])

    shapes = [item.shape for item in items if isinstance(item, np.ndarray)]
    try:
        points = np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(f"index arrays of the shapes {shapes} cannot be broadcast together") from None
    crossed = math.prod(len(axis) for axis in axes if isinstance(axis, np.ndarray))
    if crossed > 2 * math.prod(points) and math.prod(map(len, axes)) * cells.dtype.itemsize > _MOST_CROSSED:
        return _index_in_halves(cells, items, skipped, points)
    return cells.read(axes)[tuple(remainder)]


def index_outer(cells: Cells, key: tuple[Any, ...]) -> NDArray[Any]:
    """Like index, for one item for each axis. Index arrays act independently, as slices do."""
    pairs = [_split(_item(item), axis, n) for axis, (item, n) in enumerate(zip(key, cells.shape, strict=True))]
    block = cells.read([axis for axis, _ in pairs])
    for axis in reversed(range(len(pairs))):
        block = block[(*[slice(None)] * axis, pairs[axis][1], ...)]
    return block


def _item(item: Any) -> Any:
    """Returns None, an ellipsis, a slice, an int, or an array of integers or booleans."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if not isinstance(item, bool | np.bool_):
        try:
            return operator.index(item)
        except TypeError:
            array = np.asarray(item)
        if array.size == 0 and not isinstance(item, np.ndarray):
            return array.astype(np.int64)
        if array.ndim > 0 and array.dtype.kind in "iub":
            return array
    raise IndexError(f"an index is an integer, a slice, ..., None, or an array of integers or booleans, not {item!r}")


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind == "b"


def _expand(key: Any, shape: tuple[int, ...]) -> tuple[list[Any], int]:
    """Returns the items of a key, with integers for its masks, and the number of axes that they do not name."""
    given = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    if sum(item is ... for item in given) > 1:
        raise IndexError("an index can only have a single ellipsis")
    widths = [item.ndim if _is_mask(item) else int(item is not None and item is not ...) for item in given]
    skipped = len(shape) - sum(widths)
    if skipped < 0:
        raise IndexError(f"too many indices: the array has {len(shape)} axes, but {sum(widths)} were indexed")
    items: list[Any] = []
    axis = 0
    for item, width in zip(given, widths, strict=True):
        if _is_mask(item) and item.shape != shape[axis : axis + width]:
            raise IndexError(f"a mask of shape {item.shape} does not match the shape {shape} at axis {axis}")
        items += item.nonzero() if _is_mask(item) else [item]
        axis += skipped if item is ... else width
    return items, skipped


def _split(item: Any, axis: int, length: int) -> tuple[Axis, Any]:
    """Returns the series to read along an axis, and the index to apply to what was read."""
    if isinstance(item, slice):
        series = range(length)[item]
        return (series, slice(None)) if series.step > 0 else (series[::-1], slice(None, None, -1))
    for extreme in [item] if isinstance(item, int) else [item.min(), item.max()] if item.size else []:
        if not -length <= int(extreme) < length:
            raise IndexError(f"index {extreme} is out of bounds for axis {axis} with size {length}")
    if isinstance(item, int):
        return range(length)[item:][:1], 0
    distinct, places = np.unique(item.astype(np.int64).ravel() % max(length, 1), return_inverse=True)
    return distinct, places.reshape(item.shape)


def _index_in_halves(cells: Cells, items: list[Any], skipped: int, points: tuple[int, ...]) -> NDArray[Any]:
    """Is index for a key whose index arrays are broadcast to the shape points."""
    flat = {i: np.broadcast_to(item, points).ravel() for i, item in enumerate(items) if isinstance(item, np.ndarray)}
    order = np.lexsort([*flat.values()][::-1])  # Neighbours stay together, so few chunks are read twice.
    halves = [
        index(cells, tuple(flat[i][half] if i in flat else item for i, item in enumerate(items)))
        for half in np.array_split(order, 2)
    ]
    # numpy puts the points in the place of the arrays and integers if those are adjacent, and otherwise first.
    advanced = [i for i, item in enumerate(items) if isinstance(item, int | np.ndarray)]
    adjacent = advanced[-1] - advanced[0] < len(advanced)
    axis = sum(skipped if item is ... else 1 for item in items[: advanced[0]]) if adjacent else 0
    return np.concatenate(halves, axis, dtype=cells.dtype).take(np.argsort(order).reshape(points), axis)
