"""Read checkpoints with numpy, and checkpoint programs that use mpi4py.

Reading needs no MPI::

    c = ckpt.read("run/checkpoints")
    c.step, c["flow/u"][10:20, ::2]

A program saves and restores through a store::

    with ckpt.open("run/checkpoints") as store:
        saved = store.restore({"u": ckpt.array(u, shape, offset), "time": 0.0})
        ...
        store.save(step, {"u": ckpt.array(u, shape, offset), "time": time})

docs/python.md is the manual.
"""

from ._arrays import Array, Blocks, Keyed, Rows
from ._checkpoint import Checkpoint, read, steps
from ._description import Description
from ._errors import (
    CancelledError,
    CorruptError,
    Error,
    ExistsError,
    LockedError,
    MismatchError,
    NoCheckpointError,
    SkipError,
    UsageError,
    VersionError,
)
from ._offer import Offer
from ._store import Restored, Store, open
from ._types import Info
from ._variables import State, Var, array, keyed, local, rows, value

__all__ = [
    "Array",
    "Blocks",
    "CancelledError",
    "Checkpoint",
    "CorruptError",
    "Description",
    "Error",
    "ExistsError",
    "Info",
    "Keyed",
    "LockedError",
    "MismatchError",
    "NoCheckpointError",
    "Offer",
    "Restored",
    "Rows",
    "SkipError",
    "State",
    "Store",
    "UsageError",
    "Var",
    "VersionError",
    "array",
    "keyed",
    "local",
    "open",
    "read",
    "rows",
    "steps",
    "value",
]
