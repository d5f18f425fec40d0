"""Checks, with h5py, the files of hdf5_tolerance_test.go. Each is followed by the bytes that a restore gives."""
import sys
from pathlib import Path

import h5py

from zstd_filter import read

for path, restored in zip(sys.argv[1::2], sys.argv[2::2]):
    with h5py.File(path) as f:
        assert read(f["u"]).tobytes() == Path(restored).read_bytes(), path
        bound = f["u"].attrs["ckpt_tolerance"]
        assert bound.shape == () and bound == 1e-3, (path, bound)
        assert "ckpt_tolerance" not in f["exact"].attrs, path
