"""Checks, with h5py, files that hold h5State of hdf5_test.go."""
import sys

import h5py
import numpy as np
from numpy.testing import assert_array_equal

from zstd_filter import filters, read


def ramp(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


def same(dataset, want, dtype):
    assert dataset.dtype == np.dtype(dtype), (dataset.name, dataset.dtype)
    assert dataset.shape == np.shape(want), (dataset.name, dataset.shape)
    assert_array_equal(read(dataset), want, dataset.name)


def check(f, compressed):
    attrs = dict(f.attrs)
    assert attrs.pop("saved").endswith("Z")
    assert attrs == {"step": 7, "ranks": 3, "version": 4, "case": "wing é", '"step"': "mine"}, attrs

    same(f["flow/u"], ramp(61, 50, 70) / 2, "<f8")
    same(f["flow/<a&b>"], ramp(9, 11), "<f4")
    same(f["line"], ramp(300_001), "<i4")
    same(f["waves"], ramp(5, 4) * (1 - 2j), "<c16")
    same(f["mask"], ramp(10) % 3 == 0, "?")
    same(f["nothing"], np.zeros((0, 3)), "<u2")
    for name in "flow/u", "line":
        assert filters(f[name]) == ([h5py.h5z.FILTER_SHUFFLE, 32015] if compressed else [])
        assert (f[name].id.get_storage_size() < f[name].nbytes / 2) == compressed
        assert (f[name].chunks is not None) == compressed

    tracers = read(f["tracers"])
    assert tracers.dtype.names == ("x", "ID", "Alive") and tracers.dtype.itemsize == 32, tracers.dtype
    assert_array_equal(tracers["ID"], ramp(3000))
    assert_array_equal(tracers["x"], ramp(3000, 1) + np.array([0, 0.25, 0.5]))
    assert_array_equal(tracers["Alive"], ramp(3000) % 2 == 1)
    same(f[".ckpt_/ends/tracers"], [0, 1000, 3000], "<i8")
    same(f[".ckpt"], 1, "<i8")

    same(f["time"], 0.125, "<f8")
    assert f["title"].shape == () and f["title"].asstr()[()] == "größe"
    assert f["blank"].shape == () and f["blank"][()] == b""
    assert f["table"].dtype == "u1" and "ckpt_tagged" in f["table"].attrs

    ocean = f["ocean"]
    assert ocean.shape == (1 << 28, 1 << 28)
    for rank in range(3):
        at = (1 << 27) + 37 * rank
        want = np.zeros((37, 302))
        want[:, 1:-1] = 1 + rank
        assert_array_equal(read(ocean, np.s_[at : at + 37, 1000 * rank : 1000 * rank + 302]), want)
    assert not read(ocean, np.s_[0:100, 0:100]).any()


for path in sys.argv[1:]:
    with h5py.File(path, "r") as file:
        check(file, "hdf5-zstd" in path and "export" not in path)
