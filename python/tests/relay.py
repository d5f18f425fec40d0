"""Usage: relay.py FROM TO. It is a relay as tests/languages/relay_test.go describes them."""

import shutil
import sys

import numpy as np
from mpi4py import MPI

import ckpt

world = MPI.COMM_WORLD


def blank(offer, name):
    """Returns a variable with room for this rank's part of a saved one."""
    info = offer.variables[name]
    match info.kind:
        case "array":  # cut along the last axis, and with a halo
            lo, hi = (info.shape[-1] * rank // world.size for rank in (world.rank, world.rank + 1))
            data = np.zeros([n + 2 for n in (*info.shape[:-1], hi - lo)], info.dtype)
            return ckpt.array(data, info.shape, [0] * (data.ndim - 1) + [lo], halo=1)
        case "rows":
            return ckpt.rows(np.empty((0, *info.shape[1:]), info.dtype))
        case "keyed":
            ids = offer.ids(name)[::-1]
            return ckpt.keyed(ids, np.empty((len(ids), *info.shape[1:]), info.dtype))
    return np.zeros(info.shape, info.dtype)[()]


def load(offer):
    state = {name: blank(offer, name) for name in offer.variables}
    for name, data in offer.read(state).items():
        if offer.variables[name].kind == "rows":
            state[name] = ckpt.rows(data)
        elif offer.variables[name].kind == "value":
            state[name] = data
    return offer.step, state, offer.files()


def write(directory):
    for paths in files.values():
        for name, path in paths.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, directory / name)


with ckpt.open(sys.argv[1], read_only=True) as source, ckpt.open(sys.argv[2]) as target:
    step, state, files = source.restore_with(load)
    target.save_files(step + 1, write, state)
