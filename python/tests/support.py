"""What the tests share. tests/languages/python_test.go installs the package, saves the samples and runs them."""

import os
import unittest
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parents[2] / "tests/testdata/format"


def sample(name):
    """Returns a store that Go has saved."""
    return Path(os.environ["SAMPLES"], name)


def cube():
    """Returns the array "cube" of the sample "small", which is stored in 12 chunks."""
    return np.arange(7 * 9 * 11 * 3, dtype=np.int32).reshape(7, 9, 11, 3)


def counter(file, name):
    """Returns a number from a file of /proc/self."""
    return int(Path("/proc/self", file).read_text().split(f"{name}:")[1].split()[0])


def bytes_read():
    return counter("io", "rchar")


class Case(unittest.TestCase):
    def assert_same(self, got, want, note=None):
        """Compares types, shapes and bits."""
        self.assertIs(type(got), type(want), note)
        got, want = np.asarray(got), np.asarray(want)
        self.assertEqual((got.dtype, got.shape), (want.dtype, want.shape), note)
        for name in want.dtype.names or ():  # Padding has no meaning.
            self.assert_same(got[name], want[name], note)
        if want.dtype.names is None and got.tobytes() != want.tobytes():
            self.fail(f"{note}: got\n{got}, want\n{want}")
