"""The back end behind xarray.open_dataset(path, engine="ckpt"). xarray finds it by an entry point."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from ._arrays import Array
from ._axes import name_axes
from ._checkpoint import read
from ._description import default_dims
from ._indexing import index, index_outer


class Backend(BackendEntrypoint):
    """Opens the arrays, rows, keyed data, plain values and strings of a checkpoint."""

    description = "Open a checkpoint of ckpt, or the newest one of a store"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "step", "dims")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        step: int | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
    ) -> xarray.Dataset:
        """Step is as for ckpt.read. Dims names the leading axes of some variables, in place of any saved names."""
        c, dims = read(filename_or_obj, step), dims or {}
        dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
        for name, axes in dims.items():
            if len(axes) > len(c.variables[name].shape):
                raise ValueError(f"variable {name!r} has the shape {c.variables[name].shape}, and not the axes {axes}")
        infos = {n: v for n, v in c.variables.items() if v.kind not in ("blocks", "local") and not v.dtype.hasobject}
        described = {name: c.description(name) for name in infos}
        described |= {name: replace(described[name], dims=tuple(dims[name])) for name in dims if name in infos}
        taken = set(c.variables)
        named, coords = name_axes(infos, described, taken)
        variables: dict[str, xarray.Variable] = {}
        for name, info in infos.items():
            if name in dropped:
                continue
            data, leading = c[name], named[name]
            if info.kind == "keyed":
                leading = leading or (f"{name}.index",)
            elif info.kind == "rows":
                leading = leading or (f"row_{len(data)}",)
            elif info.kind == "value":
                data = np.asarray(data)
            for path, leaf in _leaves(name, data):
                key = name if path == name else _claim(path, taken)
                variables[key] = _variable(leaf, leading, described[name].attrs)
            if info.kind == "keyed":
                coords[_claim(f"{name}.id", taken)] = _variable(c[name].ids, leading[:1], {})
        used = {dim for variable in variables.values() for dim in variable.dims}
        coords = {name: variable for name, variable in coords.items() if used.issuperset(variable.dims)}
        if "step" not in variables:
            coords["step"] = xarray.Variable((), c.step)
        return xarray.Dataset(variables, coords, c.attrs).drop_vars(dropped, errors="ignore")

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        if not isinstance(filename_or_obj, str | os.PathLike):
            return False
        path = Path(filename_or_obj)
        return (path.name.startswith("ckpt-") and (path / "manifest.json").is_file()) or (path / "ckpt.lock").is_file()


def _claim(name: str, taken: set[str]) -> str:
    """Returns a name for a field or for ids that nothing else has."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _leaves(name: str, data: Array | NDArray[Any]) -> Iterator[tuple[str, Array | NDArray[Any]]]:
    """Takes structs apart, since xarray cannot compute with them."""
    if data.dtype.names is None:
        yield name, data
    for field in data.dtype.names or ():
        yield from _leaves(f"{name}.{field}", data[field])


def _variable(data: Array | NDArray[Any], leading: tuple[str, ...], attrs: dict[str, Any]) -> xarray.Variable:
    if isinstance(data, Array) and data.tolerance:
        attrs = attrs | {"ckpt_tolerance": data.tolerance}
    lazy = indexing.LazilyIndexedArray(_Lazy(data)) if isinstance(data, Array) else data
    return xarray.Variable(default_dims(data.shape, leading), lazy, attrs)


class _Lazy(BackendArray):
    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        # LazilyIndexedArray makes every item of a vectorized key an array, so it means what it does in numpy.
        take = index if isinstance(key, indexing.VectorizedIndexer) else index_outer
        block = np.asarray(take(self.array._cells, key.tuple))
        if self.array.sparse and self.dtype.kind in "fc":  # xarray marks missing numbers with NaN.
            block[~take(self.array.saved._cells, key.tuple)] = np.nan
        return block
