"""Reading from a bucket, with the library that has no MPI. The process starts with a wrong secret key."""

import os
import pickle
import sys
from pathlib import Path

import xarray

import ckpt
from support import Case, cube

sys.modules["mpi4py"] = None
URL = os.environ["SAMPLES"] + "/small"


class Bucket(Case):
    def setUp(self):
        os.environ["AWS_SECRET_ACCESS_KEY"] = os.environ["RIGHT_SECRET"]

    def test_read(self):
        c = ckpt.read(URL + "/", step=30)
        self.assertEqual((c.path, ckpt.steps(URL)), (URL + "/ckpt-00000002", [10, 30, 20]))
        self.assert_same(c["cube"][1:, ::2], cube()[1:, ::2])
        self.assert_same(pickle.loads(pickle.dumps(c["cube"]))[...], cube())
        self.assertEqual(ckpt.read(c.path), c)
        self.assertEqual(ckpt.read(Path(URL)).path, URL + "/ckpt-00000003")
        self.assertIn("libckpt-reader.so", Path("/proc/self/maps").read_text())

    def test_xarray(self):
        self.assert_same(xarray.open_dataset(URL, engine="ckpt")["cube"].values, cube())

    def test_errors(self):
        self.assertRaises(FileNotFoundError, ckpt.read, URL + "-typo")
        self.assertRaises(ckpt.NoCheckpointError, ckpt.read, URL, step=5)
        for call in ckpt.read, ckpt.steps:
            self.setUp()
            self.assertRaisesRegex(ckpt.Error, "NoSuchBucket", call, "s3://no-such-bucket/run")
            os.environ["AWS_SECRET_ACCESS_KEY"] = "wrong"
            self.assertRaisesRegex(PermissionError, "SignatureDoesNotMatch", call, URL)
