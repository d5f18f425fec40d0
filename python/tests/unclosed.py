"""Usage: unclosed.py STORE with|finally|forget. It ends without a close on every rank."""

import contextlib
import sys

import numpy as np
from mpi4py import MPI

import ckpt

world = MPI.COMM_WORLD
store = ckpt.open(sys.argv[1])
store.save_async(1, {"x": ckpt.rows(np.ones(1 << 20))})
if sys.argv[2] != "forget":
    ckpt._store._PATIENCE = 0.2
    with store if sys.argv[2] == "with" else contextlib.closing(store):
        if world.rank == 1:
            raise ValueError("the solver has diverged")
        world.Barrier()
