"""Writes, with h5py, the file that hdf5_import_test.go imports."""
import sys

import h5py
import numpy as np

import zstd_filter

path = sys.argv[1]
ramp = np.arange(30 * 20 * 10).reshape(30, 20, 10)
with h5py.File(path, "w") as f:
    f.create_dataset("deflated", data=ramp, dtype=">f8", chunks=(7, 6, 5), compression="gzip", shuffle=True)
    zstd_filter.write(f, "zstd", ramp.astype("<f4"))
    f.create_dataset("deep/down/short", data=ramp, dtype=">i2")
    f.create_dataset("half", data=ramp % 2048, dtype="f2")
    f.create_dataset("large", data=np.arange(1200 * 1000).reshape(1200, 1000), dtype="<f8")
    f["link"] = h5py.SoftLink("/deflated")

    rows = np.zeros(100, [("name", "S5"), ("Alive", "?"), ("ID", ">i2"), ("x", ">f4", 3), ("unused", "g")])
    rows["ID"], rows["Alive"] = np.arange(100), np.arange(100) % 2
    rows["x"] = np.arange(100)[:, None] + [0, 0.25, 0.5]
    f["tracers"], f["positions"] = rows, rows["x"]

    f["time"], f["count"], f["wave"], f["done"] = 0.125, np.int16(-3), np.complex64(1 - 2j), True
    f["title"], f["fixed"], f["origin"] = "größe", np.array(b"abc", "S8"), [1.0, 2.0, 3.0]

    f["long"], f["int64"], f["words"] = np.ones(4, "g"), np.ones(4, "i8"), ["a", "b", "c", "d"]
    f.create_dataset("lzf", data=np.ones(4), compression="lzf")  # a filter that only h5py has
    layout = h5py.VirtualLayout((4,), "f8")
    layout[:] = h5py.VirtualSource("gone.h5", "u", (4,))
    f.create_virtual_dataset("virtual", layout)
    broken = f.create_dataset("broken", data=np.ones(4), fletcher32=True).id.get_chunk_info(0).byte_offset

with open(path, "r+b") as raw:
    raw.seek(broken)
    raw.write(b"\1")
