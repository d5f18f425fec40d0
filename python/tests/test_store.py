"""Saving and restoring. It runs on each of 3 ranks, which share the directory $STORES."""

import contextlib
import datetime
import os
import signal
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
from mpi4py import MPI

import ckpt
from support import Case

world = MPI.COMM_WORLD
rank = world.rank
PARTICLE = np.dtype([("id", "i8"), ("pos", "f4", 3), ("flag", "?")], align=True)


def noise(shape, dtype=np.float64):
    """Returns random bits, which are the same on all ranks."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(size).bytes(size), dtype).reshape(shape).copy()


def own_cell(number=0.0):
    return ckpt.array(np.full(1, number), [3], [rank])


class Store(Case):
    def setUp(self):
        self.path = Path(os.environ["STORES"], self.id())

    def open(self, comm=None, **options):
        return ckpt.open(self.path, comm, log="off", **options)

    def test_descriptions(self):
        u = own_cell(float(rank)).describe(dims="x", origin=np.ones(1), spacing=[0.5], attrs={"units": "a=é"})
        with self.open() as store:
            for bad in {"dims": ("y", "x")}, {"origin": [0]}, {"attrs": {"n": 1}}, {"attrs": {"n": str(rank)}}:
                with self.assertRaises(ckpt.MismatchError):
                    store.save(1, {"u": u.describe(**bad)})
            store.save(1, {"u": u, "x": ckpt.rows(np.zeros((2, 3))).describe(dims=["particle"])})
            self.assertEqual(store.restore({"u": own_cell().describe(origin=[0, 0])})["u"], rank)
        c = ckpt.read(self.path)
        self.assertEqual(c.description("u"), ckpt.Description(("x",), (1,), (0.5,), {"units": "a=é"}))
        self.assertEqual((c["u"].attrs, c["x"].dims), ({"units": "a=é"}, ("particle", "dim1_3")))

    def test_restore_on_fewer_ranks(self):
        u, v, heat = noise((6, 8)), noise((6, 2), np.complex64), noise((12, 2), np.float32)
        p = np.array([(i, (i, 0.1, -0.0), i % 2) for i in range(6)], PARTICLE)
        values = {"time": 0.1, "n": -1 << 63, "ok": True, "z": 1j, "small": noise((), np.float32)[()]}
        values |= {"blob": b"\0\xff", "blank": ""}
        values |= {"title": "Wärme\0\udcff", "p0": p[1], "matrix": noise((2, 3), np.uint16)}
        ids = np.arange(rank, 12, 3)
        with self.open() as store:
            state = {
                "u": ckpt.array(np.pad(u[2 * rank :][:2], [(1, 2), (3, 3)]), u.shape, (2 * rank, 0), halo=[(1, 2), 3]),
                "v": [ckpt.array(v[i : i + 1], [6], [i]) for i in range(6) if i % 2 == rank],
                "p": ckpt.rows(p[[0, 0, 2][rank] : [0, 2, 6][rank]]),
                "heat": ckpt.keyed(ids, heat[ids]),
                "seed": ckpt.local(f"of {rank}"),
            }
            store.save(5, state | values)
            self.assert_same(store.restore({"p": ckpt.rows(p[:0])})["p"], state["p"].data)
        self.assert_same(ckpt.read(self.path)["u"][...], u)

        pair = world.Split(0 if rank < 2 else MPI.UNDEFINED)
        if rank == 2:
            return
        padded = np.full((8, 6), 9.0)
        blanks = {
            name: np.zeros_like(x) if isinstance(x, np.ndarray) else type(x)()
            for name, x in values.items()
            if name != "p0"
        }
        state = {
            "u": ckpt.array(padded, u.shape, (0, 4 * rank), halo=1),
            "v": ckpt.array(np.empty_like(v), [6]),
            "p": ckpt.rows(p[:0]),
            "heat": ckpt.keyed([11, rank, 11], np.empty((3, 2), np.float32), partial=True),
            "seed": ckpt.local("", old_rank=2 - rank),
            "p0": p[0],
            "new": ckpt.rows(p, optional=True),
        }
        with self.open(pair) as store:
            got = store.restore(state | blanks)
        self.assertEqual((got.step, got.fresh, got["seed"]), (5, False, f"of {2 - rank}"))
        self.assert_same(padded, np.pad(u[:, 4 * rank :][:, :4], 1, constant_values=9))
        self.assert_same(got["v"], v)
        self.assert_same(got["p"], p[3 * rank :][:3])
        self.assert_same(got["heat"], heat[[11, rank, 11]])
        self.assertIs(got["new"], p)
        self.assertEqual(p["id"][0], 0)
        for name, want in values.items():
            self.assert_same(got[name], want, name)

    def test_sparse_and_rounded(self):
        with self.open() as store:
            store.save(1, {"s": ckpt.array(np.full(1, 0.1), [6], [2 * rank], sparse=True, float32=True)})
        self.assert_same(ckpt.read(self.path)["s"][:], np.array([0.1, 0] * 3, np.float32))

    def test_tolerances(self):
        u, p = np.linspace(0.125, 8.125, 30), np.zeros(2, PARTICLE)
        mine, p["id"], p["pos"] = u[10 * rank :][:10], 7, rank + 0.125
        state = {
            "u": ckpt.array(mine, [30], [10 * rank], tolerance=np.float32(0.25)),
            "k": ckpt.keyed(np.arange(10) + 10 * rank, mine, relative_tolerance=1 / 64),
            "p": ckpt.rows(p, tolerance=1),
            "exact": ckpt.rows(mine),
        }
        with self.open() as store:
            for bad in 0, -1, np.nan, True, "0.5", [0.5], 1j, 0.25:
                with self.assertRaisesRegex(ckpt.MismatchError, "tolerance"):
                    store.save(1, {"x": ckpt.rows(mine, tolerance=bad if rank == 1 else 0.5)})
            with self.assertRaisesRegex(ckpt.MismatchError, "both"):
                store.save(1, {"x": ckpt.rows(mine, tolerance=1, relative_tolerance=1)})
            store.save(1, state)
        c = ckpt.read(self.path)
        self.assertEqual([c.description(name).tolerance for name in state], [0.25, 0.125, 1, 0])
        self.assertEqual([x.tolerance for x in (c["k"], c["p"], c["p"]["pos"], c["p"]["id"])], [0.125, 1, 1, 0])
        for name in "u", "k":
            self.assertTrue(0 < abs(c[name][:] - u).max() <= c[name].tolerance, name)
        self.assert_same(c["p"]["id"][:], np.full(6, 7))
        self.assert_same(c["exact"][:], u)

    def test_a_record_array_may_have_a_field_called_mask(self):
        cells = np.ones(2, [("mask", "?")])
        with self.open() as store:
            store.save(1, {"x": ckpt.rows(cells.view(np.recarray))})
        self.assert_same(ckpt.read(self.path)["x"][:2], cells)

    def test_fresh_start(self):
        with self.open() as store:
            got = store.restore({"u": own_cell(1.0), "time": 0.5})
            self.assertEqual((got.step, got.fresh, got["time"], got["u"].tolist()), (0, True, 0.5, [1]))
            self.assertRaises(ckpt.NoCheckpointError, store.restore_with, self.fail)
            store.save(1, {"time": 1.0})
            self.assertRaises(ckpt.LockedError, self.open)
        self.assertRaises(ckpt.UsageError, store.save, 2, {})
        with self.open() as store:
            self.assertRaises(ckpt.ExistsError, store.save, 2, {"time": 1.0})

    def test_a_mistake_on_one_rank_raises_on_all(self):
        def box(data, **keywords):
            return {"u": ckpt.array(data, (6, 2), (2, 0), **keywords)}

        u = np.zeros((2, 2))
        mistakes = {
            "not contiguous": box(np.zeros((2, 4))[:, ::2]),
            "Fortran order": box(np.asfortranarray(u)),
            "byte order": box(u.astype(">f8")),
            "dtype object": box(u.astype(object)),
            "dtype float16": box(u.astype([("half", "f2")])),
            "not a list": box(u.tolist()),
            "not a MaskedArray": box(np.ma.array(u)),
            "halo 2 exceeds": box(u, halo=2),
            "negative": box(u[:1, :0], halo=-1),
            "data has 1": box(np.zeros(4)),
            "outside shape": box(np.zeros((2, 3))),
            "a number for each axis": {"u": ckpt.array(u, 6, 2)},
            "an axis for the rows": {"u": ckpt.rows(np.array(1.0))},
            "64 bits": {"u": ckpt.array(u, (6, 2), (2 + (1 << 64), 0))},
            "ids must be integers": {"u": ckpt.keyed([0.5, 1], u)},
            "do not match": {"u": ckpt.keyed([1], u)},
            "not a dict": {"u": {}},
            "too many for a value": {"u": np.zeros(1 << 18)},
            "without NUL": {"u\0": 1},
            "must map names": [u],
        }
        good = {"u": ckpt.array(u, (6, 2), (2 * rank, 0))}
        with self.open() as store:
            store.save(1, good)
            for text, bad in mistakes.items():
                state = bad if rank == 1 else good
                self.assertRaisesRegex(ckpt.MismatchError, text, store.save, 2, state)
                self.assertRaisesRegex(ckpt.MismatchError, text, store.restore, state)
            self.assertRaisesRegex(ckpt.MismatchError, "step", store.save_async, 2.5 if rank == 1 else 2, good)
            fields = box(np.zeros((2, 2), PARTICLE)[["id", "flag"]])
            self.assertRaisesRegex(ckpt.MismatchError, "some fields", store.restore, fields if rank == 1 else good)
            u.flags.writeable = rank != 1
            self.assertRaisesRegex(ckpt.MismatchError, "read-only", store.restore, good)
            store.save(3, good)
        self.assertEqual(ckpt.steps(self.path), [1, 3])

    def test_an_empty_list_does_not_drop_saved_rows(self):
        with self.open() as store:
            store.save(1, {"x": ckpt.rows(np.ones(2))})
            state = {"x": [] if rank == 1 else ckpt.rows(np.ones(0))}
            self.assertRaisesRegex(ckpt.MismatchError, "empty list", store.restore, state)

    def test_an_int_that_has_become_a_float(self):
        with self.open() as store:
            store.save(1, {"time": 0.1, "own": ckpt.local(rank + 0.5), "count": 3})
            saved = store.restore({"time": 0, "own": ckpt.local(0), "count": 0})
        self.assertEqual(dict(saved), {"time": 0.1, "own": rank + 0.5, "count": 3})
        self.assertIs(type(saved["count"]), int)

    def test_a_fresh_start_checks_the_data(self):
        with self.open() as store:
            for text, bad in {"Fortran order": {"u": np.zeros((2, 3)).T}, "must map names": None}.items():
                state = bad if rank == 1 else {"u": np.zeros((3, 2))}
                self.assertRaisesRegex(ckpt.MismatchError, f"rank 1.*{text}", store.restore, state)

    def test_a_mistake_shows_in_the_first_tick_or_the_one_that_saves(self):
        good, bad = {"u": own_cell()}, {"u": None if rank == 1 else own_cell()}
        with self.open(interval=3) as store:
            self.assertRaisesRegex(ckpt.MismatchError, "NoneType", store.tick, 1, bad)
            self.assertFalse(store.tick(1, good) or store.tick(2, bad))
            self.assertRaisesRegex(ckpt.MismatchError, "NoneType", store.tick, 3, bad)

    def test_bad_options(self):
        self.assertRaisesRegex(ckpt.Error, 'no option "kep"', self.open, **({"kep": 1} if rank == 1 else {}))
        self.assertRaisesRegex(ckpt.MismatchError, "rank 1", ckpt.open, None if rank == 1 else self.path)
        self.assertRaises(ckpt.UsageError, self.open, MPI.COMM_NULL)
        self.assertRaises(NotADirectoryError, ckpt.open, Path(__file__, "store"))

    def test_fallback(self):
        offered = []

        def load(offer):
            offered.append((offer.step, offer.ranks, offer.version, offer.attrs, offer.variables["u"]))
            got = offer.read({"u": own_cell(), "x": ckpt.rows(np.empty(0), optional=True)})
            if offer.step == 2 and rank == 1:
                raise ckpt.SkipError
            return got

        with self.open(keep=3, version=4, attrs={"mesh": "a=b", "none": ""}, compress="none") as store:
            store.save(1, {"u": own_cell(1.25)})
            for step in 2, 3:
                store.save(step, {"u": own_cell(step + 0.25), "x": ckpt.rows(np.ones(9))})
            if rank == 0:
                for file in ckpt.read(self.path).path.glob("*.dat"):
                    file.write_bytes(file.read_bytes().replace(np.float64(3.25).tobytes(), bytes(8)))
            world.Barrier()
            got = store.restore_with(load)
        self.assertEqual((got["u"].tolist(), got["x"].tolist()), ([1.25], []))
        described = (3, 4, {"mesh": "a=b", "none": ""}, ckpt.Info("array", np.dtype(float), (3,)))
        self.assertEqual(offered, [(step, *described) for step in (3, 2, 1)])

    def test_an_exception_in_a_function_reaches_all(self):
        def load(offer):
            return 1 / (rank - 1), offer.read({"u": own_cell()})

        expected = ZeroDivisionError if rank == 1 else ckpt.CancelledError
        with self.open() as store:
            store.save_files(1, lambda directory: (directory / "own").write_text(f"of {rank}"), {"u": own_cell()})
            self.assertRaises(expected, store.restore_with, load)
            self.assertRaises(expected, store.save_files, 2, lambda _: 1 / (rank - 1))
            files = store.restore_with(lambda offer: offer.files(range(rank)))
            self.assertEqual([paths["own"].read_text() for paths in files.values()], ["of 0", "of 1"][:rank])
        self.assertEqual(ckpt.steps(self.path), [1])

    def test_an_exception_on_one_rank_while_the_others_close(self):
        expectation = self.assertRaises(ZeroDivisionError) if rank == 1 else contextlib.nullcontext()
        with expectation, self.open() as store:
            store.save_async(1, {"u": own_cell()})
            1 / (rank - 1)
        self.assertEqual(ckpt.steps(self.path), [1])

    def test_a_generator_that_ends_early_has_not_failed(self):
        def steps():
            with self.open():
                yield

        with mock.patch("ckpt._store._PATIENCE", 0.01):
            running = steps()
            next(running)
            time.sleep(0.1 * rank)
            running.close()

    def test_background_saves_do_not_copy_in_python(self):
        u, want = noise(1 << 20), noise(1 << 20)
        state = {"u": ckpt.array(u, [3 << 20], [rank << 20]), "x": ckpt.rows(u)}
        with self.open(local_dir=self.path.with_suffix(".local"), flush_every="never") as store:
            tracemalloc.start()
            store.save_async(1, state)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            u[:] = 0
            store.flush()
            self.assert_same(ckpt.read(self.path)["x"].by_rank[rank], want)
        self.assertLess(peak, u.nbytes / 8)

    def test_ticks_save_and_stop(self):
        with self.open(interval=4, keep="all", watchdog=datetime.timedelta(minutes=9)) as store:
            for step in range(1, 10):
                self.assertFalse(store.tick(step, {"u": own_cell(float(step))}))
            if rank == 1:
                signal.raise_signal(signal.SIGUSR2)
            step = 10
            while not store.tick(step, {"u": own_cell(float(step))}):
                step += 1
            self.assertEqual(store.stopped, "signal")
        self.assertEqual(ckpt.steps(self.path)[:2], [4, 8])
        self.assert_same(ckpt.read(self.path)["u"][:], np.full(3, float(step)))

    def test_ctrl_c_at_the_start_of_a_restore(self):
        lib = ckpt._library.library()
        begin = lib.ckpt_restore_begin

        def interrupted(*arguments):
            begin(*arguments)
            raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt), self.open() as store:
            store.save(1, {"u": own_cell()})
            with mock.patch.object(lib, "ckpt_restore_begin", interrupted):
                store.restore({"u": own_cell()})

    def test_ctrl_c_closes_the_store(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have turned it off.
        with self.assertRaises(KeyboardInterrupt), self.open(interval=1) as store:
            store.tick(1, {"u": own_cell()})
            os.kill(os.getpid(), signal.SIGINT)
            signal.pause()
        self.assertEqual(ckpt.steps(self.path), [1])
