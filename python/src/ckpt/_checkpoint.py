"""Reads checkpoints without MPI."""

import os
from base64 import b64decode
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, Blocks, Keyed, Parts, Rows, damage
from ._description import Description, description_of
from ._errors import VersionError
from ._library import StrPath, ask, c_string, library
from ._source import Cells, Source, open_source
from ._types import Info, info_of, time_of
from ._values import decode

_FILES, _LISTING = "ckpt.files", "ckpt.files.list"


def read(path: StrPath, step: int | None = None) -> "Checkpoint":
    """Opens the checkpoint in a directory or, if that is a store, its newest one, or its newest of a step.

    It reads only the manifest, and never falls back to an older checkpoint. The path may be an s3:// URL.
    """
    return Checkpoint(*open_source(path, step))


def steps(path: StrPath) -> list[int]:
    """Returns the steps of the checkpoints that read can open in a store, in the order of their saves."""
    return list(ask(library().ckpt_private_steps, c_string(path)))


class Checkpoint(Mapping[str, Any]):
    """The variables of one checkpoint, by name. It holds no file open, and threads may share it.

    Each variable is an Array, Rows, a Keyed, Blocks, a value or, for a local, the sequence of the ranks' values.
    """

    path: Path | str
    """The checkpoint's directory or, as a str, its URL."""
    step: int
    ranks: int
    """The number of ranks that saved."""
    time: datetime
    version: int
    """The program's own, from the option of that name."""
    attrs: dict[str, str]
    variables: dict[str, Info]

    def __init__(self, source: Source, manifest: dict[str, Any]) -> None:
        self.path, self.step, self.ranks = source.path, manifest["step"], manifest["ranks"]
        self.time, self.version = time_of(manifest["time"]), manifest.get("program_version", 0)
        self.attrs = manifest.get("attrs", {})
        self._source = source
        self._stored = {(a["name"], a.get("part", "")): (i, a) for i, a in enumerate(manifest["arrays"] or [])}
        self.variables = {
            name: info_of(a["kind"], a.get("form", ""), a["type"], a["shape"])
            for (name, part), (_, a) in self._stored.items()
            if not part and name not in (_FILES, _LISTING)
        }

    def __getitem__(self, name: str) -> Any:
        kind = self.variables[name].kind
        data = self._data(name)
        to_value = partial(decode, self._stored[name, ""][1].get("form"))
        match kind:
            case "array":
                return data
            case "rows":
                return Rows(name, data._cells, self._companion(data, "ends"))
            case "keyed":
                return Keyed(name, data._cells, self._companion(data, "keys"))
            case "blocks":
                return Blocks(data, self._companion(data, "keys"), self._companion(data, "lengths"))
            case "value":
                return to_value(data[:])
            case "local":
                return Parts(data, self._companion(data, "ends")[:], to_value)
        raise VersionError(f"checkpoint needs a newer ckpt: variable {name!r} is of the kind {kind!r}")

    def description(self, name: str) -> Description:
        """Returns the axes, the grid, the attributes and the tolerance that a variable of any kind was saved with."""
        if name not in self.variables:
            raise KeyError(name)
        return description_of(self._stored[name, ""][1])

    def files(self, rank: int) -> Mapping[str, bytes]:
        """Returns the files that a rank wrote itself, by name. Each is read on demand."""
        if (_FILES, "") not in self._stored or (_LISTING, "") not in self._stored:
            return {}
        data, listings = self._data(_FILES), self._data(_LISTING)
        span = Parts(data, self._companion(data, "ends")[:], np.asarray)._span(rank)
        listing = Parts(listings, self._companion(listings, "ends")[:], np.asarray)[rank]
        slices, start = {}, span.start
        for entry in ask(library().ckpt_private_listing, listing.ctypes.data, listing.nbytes, len(span)) or []:
            if not entry.get("dir"):
                end = start + entry.get("size", 0)
                slices[os.fsdecode(b64decode(entry["name"]))], start = slice(start, end), end
        return _Files(data, slices)

    def _data(self, name: str) -> Array:
        return Array(name, Cells.of(self._source, *self._stored[name, ""]))

    def _companion(self, data: Array, part: str) -> Array:
        if (data.name, part) not in self._stored:
            raise damage(data, f"its {part} are not recorded")
        return Array(f"{data.name}.{part}", Cells.of(self._source, *self._stored[data.name, part]))

    def __contains__(self, name: object) -> bool:
        return name in self.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __eq__(self, other: object) -> bool:
        """Reports whether both come from the same save."""
        return isinstance(other, Checkpoint) and other._source.attempt == self._source.attempt

    def __hash__(self) -> int:
        return hash(self._source.attempt)

    def __repr__(self) -> str:
        lines = [f"\n  {name}: {v.kind} {v.dtype.name} {v.shape}" for name, v in self.variables.items()]
        return f"<ckpt.Checkpoint of step {self.step} in {self.path}{''.join(lines)}>"


class _Files(Mapping[str, bytes]):
    def __init__(self, data: Array, slices: dict[str, slice]) -> None:
        self._data, self._slices = data, slices

    def __getitem__(self, name: str) -> bytes:
        return bytes(self._data[self._slices[name]].data)

    def __contains__(self, name: object) -> bool:
        return name in self._slices

    def __iter__(self) -> Iterator[str]:
        return iter(self._slices)

    def __len__(self) -> int:
        return len(self._slices)

    def __repr__(self) -> str:
        return f"<files {list(self)}>"
