"""Wrote ocean.nc, with netCDF4 1.7.4."""
import netCDF4
import numpy as np

with netCDF4.Dataset("ocean.nc", "w") as f:
    for name, size in ("time", None), ("lat", 6), ("lon", 8), ("chars", 10):
        f.createDimension(name, size)
    f.createVariable("time", "f8", "time")[:] = [2.5]
    f.createVariable("sea/temp", "f4", ("time", "lat", "lon"), zlib=True)[:] = np.arange(48).reshape(1, 6, 8)
    f.createVariable("model", "S1", "chars")[:4] = np.frombuffer(b"nemo", "S1")
    f.createVariable("title", str)[0] = "spin-up"
