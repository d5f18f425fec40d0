"""Decides which variables share an axis in xarray, by the rules of the HDF5 file."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import xarray

from ._description import Description
from ._types import Info

_MOST_COORDINATES = 1 << 21  # xarray holds them all in memory.

_Grid = tuple[float, float] | None  # an origin and a spacing


@dataclass
class _Axis:
    name: str
    length: int
    grid: _Grid
    stored: bool  # A variable holds its coordinates.


def name_axes(
    infos: dict[str, Info], described: dict[str, Description], taken: set[str]
) -> tuple[dict[str, tuple[str, ...]], dict[str, xarray.Variable]]:
    """Returns the names of each variable's leading axes, which it adds to taken, and the coordinates of grids.

    Axes of one name and length are the same, unless their grids differ.
    """
    known: dict[tuple[str, int, _Grid], _Axis] = {}  # Under no grid is the first of a name and length.
    clashes: Counter[str] = Counter()

    def find(wanted: str, length: int, grid: _Grid, stored: bool) -> str:
        axis, first = known.get((wanted, length, grid)), known.get((wanted, length, None))
        if axis is None and first is not None and first.grid is None:
            axis, first.grid = first, grid
        if axis is None:
            name = wanted
            while name in taken and not stored:
                clashes[wanted] += 1
                name = f"{wanted}_{clashes[wanted] + 1}"
            taken.add(name)
            axis = _Axis(name, length, grid, stored)
        known[wanted, length, grid] = axis
        known.setdefault((wanted, length, None), axis)
        return axis.name

    def is_coordinate(name: str) -> bool:
        return described[name].dims == (name,) and len(infos[name].shape) == 1 and infos[name].dtype.kind in "iuf"

    named = {}
    for name in sorted(infos, key=lambda name: not is_coordinate(name)):
        d = described[name]
        grids = dict(enumerate(zip(d.origin, d.spacing, strict=True)))
        wanted = (*d.dims, *(f"axis{i}" for i in grids if i >= len(d.dims)))
        shape, stored = infos[name].shape, is_coordinate(name)
        named[name] = tuple(find(dim, shape[i], grids.get(i), stored) for i, dim in enumerate(wanted))

    coords, room = {}, _MOST_COORDINATES
    for axis in known.values():
        if axis.grid and not axis.stored and axis.name not in coords and axis.length <= room:
            coords[axis.name] = xarray.Variable(axis.name, axis.grid[0] + np.arange(axis.length) * axis.grid[1])
            room -= axis.length
    return named, coords
