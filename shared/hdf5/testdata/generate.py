"""Usage: generate.py DIRECTORY SEED

Writes the files that import_test.go reads. Those named random-* are netCDF of every format, and
cases.json says what netCDF4-python reads from them.
"""
import base64
import json
import os
import sys
import warnings

import h5py
import netCDF4
import numpy as np

os.chdir(sys.argv[1])
rng = np.random.default_rng(int(sys.argv[2]))
warnings.simplefilter("ignore")  # of attributes that do not fit
CLASSIC = ["i1", "i2", "i4", "f4", "f8"]
ALL = CLASSIC + ["u1", "u2", "u4", "i8", "u8"]
FORMATS = {"NETCDF3_CLASSIC": CLASSIC, "NETCDF3_64BIT_OFFSET": CLASSIC, "NETCDF3_64BIT_DATA": ALL, "NETCDF4_CLASSIC": CLASSIC, "NETCDF4": ALL}


def sometimes(share=0.3):
    return rng.random() < share


def add_variable(f, name, kind):
    axes = ["time"] * sometimes(0.6) + [str(axis) for axis in rng.permutation(["x", "y", "z"])[: rng.integers(3)]]
    pool = rng.integers(0 if kind[0] == "u" else -120, 120, 6).astype(kind)
    if kind[0] == "f":
        pool /= 7
    v = f.createVariable(name, kind, axes, fill_value=pool[0] if sometimes() else None)
    v.set_auto_maskandscale(False)
    real = np.float32 if kind == "f4" or kind != "f8" and sometimes(0.5) else np.float64
    low, high = np.sort(pool[3:5])
    attrs = {"scale_factor": real(rng.normal()), "add_offset": real(rng.normal(273)), "units": "m s-1"}
    attrs |= {"missing_value": 1e300 if sometimes() else pool[1 : rng.integers(2, 4)]}
    attrs |= {"valid_min": low, "valid_max": high, "valid_range": np.array([low, high])}
    if kind in ("i1", "i2", "i4"):
        attrs["_Unsigned"] = "true"
    v.setncatts({key: value for key, value in attrs.items() if sometimes()})
    return v, np.append(pool, np.array(netCDF4.default_fillvals[kind], kind))


def write(path, form, count):
    with netCDF4.Dataset(path, "w", format=form) as f:
        f.createDimension("time", None)
        for axis in "xyz":
            f.createDimension(axis, rng.integers(1, 6))
        # A variable may have the name of a dimension, whether or not it lies along it.
        names = rng.permutation(["time", "x", "y"] + [f"v{i}" for i in range(count)])[:count]
        for v, pool in [add_variable(f, str(name), str(rng.choice(FORMATS[form]))) for name in names]:
            shape = [rng.integers(5) if axis == "time" else len(f.dimensions[axis]) for axis in v.dimensions]
            if 0 not in shape:
                v[tuple(map(slice, shape)) or ...] = rng.choice(pool, shape)


def encoded(array, kind):
    return base64.b64encode(np.asarray(array, np.dtype(kind).newbyteorder("<")).tobytes()).decode()


def describe(v):
    meant = np.ma.filled(np.ma.asarray(v[...]).astype("f8"), np.nan)
    v.set_auto_maskandscale(False)
    case = {"Name": v.name, "Shape": v.shape, "Axes": v.dimensions, "Attrs": sorted(v.ncattrs())}
    return case | {"Stored": encoded(v[...], v.dtype), "Meant": encoded(meant, "f8")}


cases = {}
for form in FORMATS:
    for i, count in enumerate([1, 1, 2, 20, 20]):
        path = f"random-{form}-{i}.nc"
        write(path, form, count)
        with netCDF4.Dataset(path) as f:
            cases[path] = [describe(f[name]) for name in sorted(f.variables)]
with open("cases.json", "w") as out:
    json.dump(cases, out)

with netCDF4.Dataset("odd.nc", "w") as f:
    f.title, f.levels = "größe", [1.5, 2]
    f.createDimension("a", None), f.createDimension("b", None), f.createDimension("two", 2)
    f.createVariable("long", "i2", ("a", "b"))[:2, :3] = 0
    f.createVariable("sea/corner", "i2", ("a", "b"), fill_value=9)[:1, :2] = [[1, 2]]
    f.createVariable("huge", "f8", "two")[:] = [1, 1e300]
    f.createVariable("ticks", "i8", "two")[:] = [1, 2**53 + 1]
    f.createVariable("worded", "i2", "two").setncattr("scale_factor", "half")
    f.createVariable("misfit", "f4", "two").setncattr("missing_value", 1e20)
    f.createVariable("words", str, "two")

with h5py.File("virtuals.h5", "w") as f:
    f["data"], f["nowhere"] = [1.0, 2, 3, 4], h5py.SoftLink("/gone")
    f.create_dataset("lzf", data=np.ones(4), compression="lzf")
    sources = {"own": "data", "nested": "own", "loop": "loop", "lost": "gone", "filtered": "lzf"}
    for name, source in sources.items():
        layout = h5py.VirtualLayout((4,), "f8")
        layout[:] = h5py.VirtualSource(".", source, (4,))
        f.create_virtual_dataset(name, layout)
    for name, part in {"beyond": h5py.VirtualSource(".", "data", (6,))[2:], "shrunk": h5py.VirtualSource(".", "data", (6,))}.items():
        layout = h5py.VirtualLayout(part.shape, "f8")
        layout[:] = part
        f.create_virtual_dataset(name, layout)
    f.create_dataset("log", data=[1.0, 2, 3, 4], maxshape=(None,))
    for name, source in {"growing": "log", "pattern": "part%b"}.items():
        endless, properties = h5py.h5s.create_simple((4,), (h5py.h5s.UNLIMITED,)), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        endless.select_hyperslab((0,), (h5py.h5s.UNLIMITED,), (1,), (1,))
        properties.set_virtual(endless, b".", source.encode(), h5py.h5s.create_simple((1,)) if "%" in source else endless)
        h5py.h5d.create(f.id, name.encode(), h5py.h5t.IEEE_F64LE, endless, dcpl=properties)
