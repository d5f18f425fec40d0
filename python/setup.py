"""Builds the Go libraries that the package loads, from the checkout around this directory."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py
from setuptools.errors import SetupError

ROOT = Path(__file__).resolve().parent.parent


def build_reader(target: Path) -> None:
    """Builds the library that only reads, and needs no MPI."""
    flags = ["-trimpath", "-buildvcs=false", "-buildmode=c-shared", "-tags=nompi"]
    with tempfile.TemporaryDirectory() as work:  # Go writes a header beside the library.
        library, exports = Path(work, target.name), shutil.copy(ROOT / "capi/exports.map", work)
        flags.append(f"-ldflags=-w -extldflags -Wl,--version-script,{exports}")
        environment = {**os.environ, "CGO_ENABLED": "1"}
        subprocess.run(["go", "build", *flags, "-o", library, "./capi"], cwd=ROOT, env=environment, check=True)
        shutil.copy(library, target)


def build_full(target: Path) -> None:
    """Builds libckpt as make install does."""
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run([ROOT / "scripts/install.sh", prefix, "c"], env={**os.environ, "DESTDIR": ""}, check=True)
        shutil.copy(Path(prefix, "lib", target.name), target)


class BuildWithLibraries(build_py):
    def run(self) -> None:
        if not (ROOT / "capi").is_dir():
            raise SetupError("the package must be built within a checkout of ckpt")
        if not shutil.which("go"):
            raise SetupError("the package needs Go to build, and there is no go in $PATH")
        super().run()
        package = ROOT / "python/src/ckpt" if self.editable_mode else Path(self.build_lib, "ckpt")
        build_reader(package / "libckpt-reader.so")
        full, mpicc = package / "libckpt.so.1", os.environ.get("MPICC")
        full.unlink(missing_ok=True)
        if mpicc == "none" or not (mpicc or shutil.which("mpicc")):
            return
        try:
            build_full(full)
        except subprocess.CalledProcessError:
            if mpicc:
                raise SetupError(f"libckpt does not build with MPICC={mpicc}") from None
            self.warn("libckpt does not build with the mpicc in $PATH, so the package will only read")


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


# A fresh directory keeps the checkout clean, and the library of an earlier build out of this one.
with tempfile.TemporaryDirectory() as build:
    setup(
        cmdclass={"build_py": BuildWithLibraries},
        distclass=BinaryDistribution,
        options={"build": {"build_base": build}, "egg_info": {"egg_base": build}},
    )
