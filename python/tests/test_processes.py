"""Reading beside threads, signals and other processes."""

import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ckpt
from support import Case, bytes_read, cube, sample


class Processes(Case):
    def script(self, code):
        """Runs code in a new process, with the path of a store in `store`, and returns its output."""
        head = f"import ckpt, operator, os, pickle, sys, multiprocessing as mp\nstore = {str(sample('small'))!r}\n"
        argv = [sys.executable, "-c", head + textwrap.dedent(code)]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout.strip()

    def test_threads_share_a_checkpoint(self):
        lazy, want = ckpt.read(sample("small"))["cube"], cube()
        keys = [(i % 7, slice(i % 9, None)) for i in range(200)]
        with ThreadPoolExecutor(8) as pool:
            for key, got in zip(keys, pool.map(lazy.__getitem__, keys), strict=True):
                self.assert_same(got, want[key])

    def test_other_threads_run_during_a_call(self):
        u = ckpt.read(sample("large"))["u"]
        with ThreadPoolExecutor(1) as pool:
            for _ in range(50):  # The scheduler may let a whole read pass unseen.
                start, seen = bytes_read(), set()
                read = pool.submit(u.__getitem__, (slice(1024), 0))  # 64 MiB, in one call of the library
                while not read.done():
                    seen.add((bytes_read() - start) >> 24)
                if seen & {1, 2}:
                    return
        self.fail("this thread never ran while the other was reading")

    def test_ctrl_c_ends_a_long_read(self):
        u, start = ckpt.read(sample("large"))["u"], bytes_read()

        def interrupt(*_):
            if bytes_read() - start > 1 << 24 and signal.setitimer(signal.ITIMER_REAL, 0)[1]:
                signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have turned it off.
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        with self.assertRaises(KeyboardInterrupt):
            u[:, 0]
        self.assertLess(bytes_read() - start, u.nbytes * 0.8)
        self.assertEqual(u[1, 1], 8193)

    def test_a_signal_handler_may_use_ckpt(self):
        out = self.script("""
            import signal
            load = ckpt._library._load

            def interrupted():
                ckpt._library._load = load
                signal.raise_signal(signal.SIGALRM)
                return load()

            signal.signal(signal.SIGALRM, lambda *_: print(ckpt.steps(store)))
            ckpt._library._load = interrupted
            print(ckpt.read(store).step)
        """)
        self.assertEqual(out, "[10, 30, 20]\n20")

    def test_spawn_and_forkserver(self):
        out = self.script("""
            c = ckpt.read(store)
            for method in "spawn", "forkserver":
                with mp.get_context(method).Pool(1) as pool:
                    print(*pool.starmap(operator.getitem, [(c, "step"), (c["cube"], (0, 0, 1, 2))]))
        """)
        self.assertEqual(out, "20 5\n20 5")

    def test_fork_before_the_first_use(self):
        out = self.script("""
            with mp.get_context("fork").Pool(2) as pool:
                c = pool.apply(ckpt.read, [store])
                print(pool.apply(operator.getitem, (c["cube"], (0, 0, 1, 2))), c["step"])
        """)
        self.assertEqual(out, "5 20")

    def test_fork_after_use_says_why_not(self):
        out = self.script("""
            c = ckpt.read(store)
            with mp.get_context("fork").Pool(1) as pool:
                try:
                    pool.apply(operator.getitem, (c["cube"], 0))
                except ckpt.UsageError as error:
                    print(error, flush=True)
            if os.fork() == 0:
                del c  # runs its finalizer, as the exit does the others
                sys.exit()
            print(os.wait()[1], c["step"])
        """)
        self.assertRegex(out, "fork.*'spawn'.*\n0 20$")

    def test_a_pickle_keeps_to_its_checkpoint(self):
        with tempfile.TemporaryDirectory() as directory:
            store = shutil.copytree(sample("small"), Path(directory, "store"))
            newest = (store / "ckpt-00000003").rename(Path(directory, "aside"))
            c = ckpt.read(store)
            pickled = pickle.dumps(c)
            newest = newest.rename(store / "ckpt-00000003")
            self.assertEqual(pickle.loads(pickled)["step"], 30)
            shutil.rmtree(c.path)
            newest.rename(c.path)
            for stale in c, pickle.loads(pickled):
                with self.assertRaisesRegex(FileNotFoundError, "replaced"):
                    stale["step"]

    def test_reading_and_then_saving_use_one_runtime(self):
        out = self.script("""
            import tempfile
            step = ckpt.read(store)["step"]
            print("mpi4py" in sys.modules)
            os.environ["OMPI_MCA_ess_singleton_isolated"] = "1"
            os.environ.update(OMPI_MCA_pml="ob1", OMPI_MCA_btl="self")
            with tempfile.TemporaryDirectory() as directory:
                with ckpt.open(directory, log="off") as s:
                    s.save(1, {"step": step})
                print(ckpt.read(directory)["step"])
            print(*{line.split("/")[-1].strip() for line in open("/proc/self/maps") if "libckpt" in line})
        """)
        self.assertEqual(out.split(), ["False", "20", "libckpt.so.1"])

    def test_without_mpi4py(self):
        out = self.script("""
            sys.modules["mpi4py"] = None
            print(ckpt.read(store)["step"], "libmpi" in open("/proc/self/maps").read())
            try:
                ckpt.open(store)
            except ckpt.UsageError as error:
                print(error)
        """)
        self.assertRegex(out, "^20 False\n.*mpi4py is not installed")
