"""The back end for xarray."""

import pickle
from pathlib import Path

import numpy as np
import xarray

from support import FIXTURES, Case, bytes_read, counter, cube, sample


class Backend(Case):
    def test_every_kind(self):
        ds = xarray.open_dataset(FIXTURES / "v1/shared-zstd", engine="ckpt", drop_variables=["single", "rows.Age"])
        self.assertEqual(set(ds), {"flow/u", "patch", "rows.X", "rows.ID", "keyed", "step", "title"})
        self.assertEqual((ds.attrs, ds["title"].item(), ds["step"].item()), ({"mesh": "coarse"}, "fixture", 7))
        self.assert_same(ds["flow/u"].values, (np.arange(1536) ** 2 / 7).reshape(6, 16, 16))
        self.assert_same(ds["patch"][3:8].values, np.array([np.nan, -1, -2, -3, np.nan]))
        self.assert_same(ds["patch"][xarray.DataArray([[5, 0]])].values, np.array([[-2, np.nan]]))
        self.assert_same(ds["rows.X"].isel(row_9=ds["rows.ID"] == 1)[:, 2].values, np.arange(3, dtype=np.float32))
        self.assert_same(ds["keyed"]["keyed.id"].values, np.array([0, -1 << 40, -2 << 40]))

    def test_names_that_clash(self):
        ds = xarray.open_dataset(sample("clashing"), engine="ckpt")
        got = {name: variable.values.item() for name, variable in ds.variables.items()}
        self.assertEqual(got, {"n.id_": 1, "n.id": 2, "n.mass_": 3, "n.mass": 4, "step": 1})

    def test_tolerance(self):
        ds = xarray.open_dataset(sample("rounded"), engine="ckpt")
        self.assertEqual((ds["p.X"].attrs, ds["p.ID"].attrs), ({"units": "m", "ckpt_tolerance": 0.25}, {"units": "m"}))
        self.assert_same(ds["p.X"].values, np.arange(1000.0))

    def test_descriptions(self):
        ds = xarray.open_dataset(sample("described"), engine="ckpt")
        got = {name: " ".join(variable.dims) for name, variable in ds.items()}
        want = {"a": "y x", "b": "z", "u": "y x", "v": "y x_2", "w": "x_3", "ocean": "axis0", "pos": "particle dim1_3"}
        self.assertEqual(got, {**want, "time": ""})
        coords = {name: variable.values.tolist() for name, variable in ds.coords.items()}
        self.assertEqual(coords, {"y": [10, 8], "x": [0.5, 0.75, 1], "x_3": [5, 6, 7], "z": [0, 1, 2, 3], "step": 1})
        self.assertEqual((ds["u"].sel(y=8, x=1).item(), ds["u"].attrs, ds["time"].units), (5, {"units": "m/s"}, "s"))
        renamed = xarray.open_dataset(sample("described"), engine="ckpt", dims={"u": ["lat"]})
        self.assertEqual((renamed["u"].dims, renamed["lat"].values.tolist()), (("lat", "axis1"), [10, 8]))

    def test_indexing(self):
        ds = xarray.open_dataset(sample("small"), step=10, dims={"cube": ("z", "y", "x")})
        self.assertEqual(ds["step"].item(), 10)
        eager = xarray.DataArray(cube(), dims=("z", "y", "x", "dim3_3"))
        points = xarray.DataArray([3, 0, 3], dims="point")
        for key in (
            {"z": 2, "x": slice(None, None, -3)},
            {"z": [4, 0, 4], "y": 1, "x": [10, 2]},
            {"z": points, "x": points},
            {"z": 1, "y": 2, "x": 3, "dim3_3": -1},
            {"y": slice(3, 3)},
        ):
            self.assert_same(pickle.loads(pickle.dumps(ds))["cube"].isel(key).values, eager.isel(key).values, key)
            self.assert_same(ds["cube"].isel(key).T.values, eager.isel(key).T.values, key)

    def test_points_take_little_memory(self):
        u, i = xarray.open_dataset(sample("large"), engine="ckpt")["u"], np.arange(8192)
        points = xarray.DataArray(i, dims="point")
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = counter("status", "VmHWM")
        self.assert_same(u[points, points].values, i % 1024 * 8192.0 + i)
        self.assertLess((counter("status", "VmHWM") - before) * 1024, u.nbytes / 4)

    def test_is_lazy(self):
        xarray.open_dataset(sample("small"), engine="ckpt").load()  # Imports are reads too.
        before = bytes_read()
        ds = xarray.open_dataset(sample("large"), engine="ckpt")
        self.assertEqual((ds["u"][1, 2].item(), ds["step"].item()), (8194, 1))
        self.assertLess(bytes_read() - before, ds["u"].nbytes / 32)
