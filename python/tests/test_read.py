"""Reading, which needs no MPI."""

import datetime
import random
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import ckpt
from support import FIXTURES, Case, bytes_read, counter, cube, sample


class Fixtures(Case):
    def test_every_layout_and_codec(self):
        stores = [path.parents[1] for path in FIXTURES.glob("v*/*/ckpt-*/manifest.json")]
        self.assertGreaterEqual(len(stores), 6)
        for store in stores:
            with self.subTest(store):
                self.check_fixture(ckpt.read(store))

    def check_fixture(self, c):
        self.assertEqual((c.step, c.ranks, c.version, c.attrs), (7, 3, 3, {"mesh": "coarse"}))
        self.assert_same(np.asarray(c["flow/u"]), (np.arange(1536) ** 2 / 7).reshape(6, 16, 16))
        self.assert_same(c["patch"][:], np.array([0.0, 0, 0, 0, -1, -2, -3, 0, 0]))
        self.assert_same(c["patch"].saved[::-2], np.array([False, True, True, False, False]))

        particle = np.dtype([("X", "f4", 3), ("ID", "i4"), ("Age", "u8")])
        own = [np.array([((1, 2, i), rank, 1 << 40) for i in range(3 * rank)], particle) for rank in range(3)]
        self.assert_same(c["rows"][:], np.concatenate(own))
        for got, want in zip(c["rows"].by_rank, own, strict=True):
            self.assert_same(got, want)
        self.assert_same(c["single"][:], np.array([0.5, 1.5, 2.5], np.float32))

        self.assert_same(c["keyed"].ids[:], np.array([0, -1 << 40, -2 << 40]))
        self.assert_same(c["keyed"].lookup([-2 << 40, 0, -2 << 40]), np.array([2 - 1j, 0 - 1j, 2 - 1j]))
        self.assert_same(c["keyed"].lookup(-1 << 40), np.complex128(1 - 1j))
        self.assertEqual({key: block.tolist() for key, block in c["blocks"].items()}, {10: [], 9: [1], 8: [2, 2]})

        self.assert_same(c["step"], np.int64(7))
        self.assertEqual(c["title"], "fixture")
        self.assertEqual(c["config"], {"began": datetime.datetime.fromtimestamp(1_700_000_000, datetime.timezone.utc)})
        self.assertEqual(list(c["rng"]), [b"pcg:" + (rank << 64 | 9).to_bytes(16, "big") for rank in range(3)])
        self.assertEqual([dict(c.files(r)) for r in range(3)], [{f"own/{r}": b"of rank %d" % r} for r in range(3)])
        self.assertEqual(c.variables["rows"], ckpt.Info("rows", particle, (9,)))
        self.assertNotIn("ckpt.files", c)

    def test_packed_codec(self):
        y, x = np.mgrid[:96, :32]
        wave = ((2 * x - 19) * (2 * (y % 32) - 27) * (y + 50)).astype(np.float32) / np.float32(np.pi)
        wave[x + y % 32 > 44] = -1e34
        self.assert_same(ckpt.read(FIXTURES / "v2/node-zstd")["wave"][...], wave)

    def test_graph(self):
        c = ckpt.read(FIXTURES / "v4/node-zstd")
        self.assertIsInstance(c["web"][1], bytes)
        self.assertEqual(c["web[]float64"][600:603].tolist(), [1.0, 1.0, 1.0])

    def test_checkpoint_on_the_nodes(self):
        with self.assertRaisesRegex(ckpt.Error, "ckscavenge"):
            ckpt.read(FIXTURES / "v1/local-xor")


def random_key(rng, shape):
    """Returns any kind of index, which is not always valid."""
    points = rng.choice([(3,), (2, 2), (0,), (6,)])

    def item(n):
        def bound():
            return rng.choice([None, rng.randint(-n - 2, n + 2)])

        match rng.randrange(12):
            case 0 | 1:
                return rng.randint(-n, n)
            case 2 | 3 | 4:
                return np.array([rng.randrange(-n, n) for _ in range(np.prod(points))], np.int16).reshape(points)
            case 5:
                return [rng.random() < 0.5 for _ in range(n)]
        return slice(bound(), bound(), rng.choice([None, 1, -1, 2, -2, 3, 5, -100]))

    key = [item(n) for n in shape]
    lo = rng.randint(0, len(key))
    key[lo : rng.randint(lo, len(key))] = rng.choice([[...], [...], []])
    if rng.random() < 0.3:
        key.insert(rng.randint(0, len(key)), None)
    return tuple(key)


class Indexing(Case):
    def setUp(self):
        self.c = ckpt.read(sample("small"))

    def compare(self, lazy, want, keys):
        for key in keys:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error")  # Old releases only warn of some bad indexes.
                    expected = want[key]
            except (IndexError, DeprecationWarning):
                with self.assertRaises(IndexError, msg=key):
                    lazy[key]
            else:
                self.assert_same(lazy[key], expected, key)

    def test_random_keys_act_as_in_numpy(self):
        rng, want = random.Random(1), cube()
        self.compare(self.c["cube"], want, (random_key(rng, want.shape) for _ in range(1500)))

    def test_points_in_pieces_act_as_in_numpy(self):
        rng, want = random.Random(2), cube()
        with mock.patch("ckpt._indexing._MOST_CROSSED", 0):
            self.compare(self.c["cube"], want, (random_key(rng, want.shape) for _ in range(500)))

    def test_special_keys(self):
        want = cube()
        keys = [(), ..., None, [], [[1], [0]], range(3), np.uint8(2), np.array(3), (1, 2, 3, 0), (1, 2, 3, 0, ...)]
        keys += [want % 5 == 0, (..., want[0, 0] > 9), np.ix_([5, 0], [1, 1, 8], [10]), np.array([6], np.uint64)]
        keys += [1.0, 7, (0,) * 5, (..., ...), [0.5], [True], ([0, 1], [0, 1, 2]), [7], slice(0, 1 << 70, 1 << 65)]
        self.compare(self.c["cube"], want, keys)
        self.assert_same(np.array(list(self.c["cube"])), want)

    def test_comparing_needs_a_read(self):
        self.assertRaises(TypeError, lambda: self.c["cube"] == 0)
        self.assertRaises(TypeError, lambda: self.c["cube"] != 0)

    def test_fields_are_lazy_arrays(self):
        p = self.c["p"]
        self.assertEqual(p.dtype, np.dtype([("id", "i8"), ("pos", "f4", 3), ("flag", "i1")], align=True))
        self.assertIsInstance(p["pos"], ckpt.Array)
        self.assert_same(p["flag"][::-4], np.array([-16, -12, -8, -4, 0], np.int8))
        self.assert_same(p["pos"][2:4, ::2], np.array([[2, -1e-40], [3, -1e-40]], np.float32))
        self.assertRaises(KeyError, p.__getitem__, "mass")

    def test_go_values(self):
        v = self.c["settings"]
        self.assert_same(v.pop("Weights"), np.array([[0.5, -0.0], [1, 2]]))
        self.assertEqual(v.pop("Began").isoformat(), "2024-02-29T12:00:00.000001+05:30")
        want = {"Names": ["a", "", "\udcff"], "Unset": None, "Limit": 3, "Cells": {(1, 2): True}, "Empty": {}}
        self.assertEqual(v, want)
        self.assert_same(self.c["origin"], np.array([1.0, 2, 3]))
        self.assertEqual(self.c["blank"], "")
        self.assertEqual(self.c["none"][:].shape, (0, 3))
        self.assertEqual(self.c.files(0), {})


class LargeArrays(Case):
    def setUp(self):
        self.u = ckpt.read(sample("large"))["u"]  # u[i, j] is i % 1024 * 8192 + j

    def test_only_the_needed_chunks_are_read(self):
        before = bytes_read()
        self.assert_same(self.u[::4000, 5], np.array([5.0, 928 * 8192 + 5, 832 * 8192 + 5]))
        self.assertLess(bytes_read() - before, self.u.nbytes / 32)

    def test_scattered_cells_take_little_memory(self):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = counter("status", "VmHWM")
        i = np.arange(8192)
        self.assert_same(self.u[:, ::4096], np.add.outer(i % 1024 * 8192.0, [0, 4096]))
        self.assert_same(self.u[i, i], i % 1024 * 8192.0 + i)
        self.assertLess((counter("status", "VmHWM") - before) * 1024, self.u.nbytes / 4)


class Stores(Case):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.dir = Path(directory.name)
        self.store = shutil.copytree(sample("small"), self.dir / "störe\udcff")

    def test_steps(self):
        self.assertEqual(ckpt.steps(self.store), [10, 30, 20])
        self.assertEqual(ckpt.steps(self.dir), [])
        self.assertEqual(ckpt.read(self.store).step, 20)
        older = ckpt.read(self.store, step=30)
        self.assertEqual((older["step"], older.path), (30, self.store / "ckpt-00000002"))
        self.assertEqual(ckpt.read(older.path), older)
        self.assertNotEqual(ckpt.read(self.store), older)

    def test_steps_after_a_rollback(self):
        (self.store / "ckpt-00000003.rollback-to-00000001").touch()
        self.assertEqual((ckpt.steps(self.store), ckpt.read(self.store).step), ([10, 30, 20], 10))

    def test_what_is_missing(self):
        self.assertRaises(FileNotFoundError, ckpt.read, self.dir / "typo")
        self.assertRaises(FileNotFoundError, ckpt.steps, self.dir / "typo")
        self.assertRaises(NotADirectoryError, ckpt.read, self.store / "ckpt.lock")
        self.assertRaises(ckpt.NoCheckpointError, ckpt.read, self.dir)
        self.assertRaises(ckpt.NoCheckpointError, ckpt.read, self.store, step=15)
        self.assertRaises(OverflowError, ckpt.read, self.store, step=(1 << 64) + 10)
        self.assertRaises(ValueError, ckpt.read, f"{self.store}\0")
        c = ckpt.read(FIXTURES / "v1/node")
        self.assertRaises(KeyError, c.__getitem__, "typo")
        self.assertRaises(KeyError, c["keyed"].lookup, [0, 1])
        self.assertRaises(KeyError, c["blocks"].__getitem__, 0)
        self.assertRaises(IndexError, c.files, 3)

    def test_damage(self):
        c = ckpt.read(self.store)
        (data,) = c.path.glob("*.dat")
        stored = bytearray(data.read_bytes())
        stored[stored.index(cube()[6, 8, 10].tobytes())] ^= 1
        data.write_bytes(stored)
        with self.assertRaisesRegex(ckpt.CorruptError, "cube.*checksum"):
            c["cube"][6]
        self.assert_same(c["cube"][0], cube()[0])

        manifest = c.path / "manifest.json"
        manifest.write_text(manifest.read_text().replace('"step":20', '"step":21'))
        self.assertRaises(ckpt.CorruptError, ckpt.read, self.store)
        self.assertEqual(ckpt.steps(self.store), [10, 30])

    def test_pruning(self):
        c = ckpt.read(self.store)
        c["cube"][0]
        shutil.rmtree(c.path)
        with self.assertRaisesRegex(FileNotFoundError, "pruned"):
            c["cube"][0]

    def test_no_mpi(self):
        ckpt.read(self.store)["cube"][0]
        self.assertNotIn("mpi4py", sys.modules)
        self.assertNotIn("libmpi", Path("/proc/self/maps").read_text())
        with self.assertRaisesRegex(ckpt.UsageError, "built without MPI.*MPICC"):
            ckpt.open(self.dir)
