"""Loads the Go library, and declares its functions.

There are two builds of it: the full one, which is linked to an MPI, and one that only reads. A process
must never have both, since each brings a Go runtime, and those do not get along.
"""

import ctypes
import importlib.util
import json
import os
import threading
from contextlib import suppress
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from ._errors import UsageError, error_of

MAX_AXES = 16
StrPath = str | os.PathLike[str]


class CAxis(ctypes.Structure):
    _fields_ = (("start", c_int64), ("step", c_int64), ("len", c_int64), ("list", c_void_p))


class CSelection(ctypes.Structure):
    _fields_ = (
        *(("array", c_int64), ("axis_count", c_int64), ("axes", POINTER(CAxis))),
        *(("parts", CAxis), ("width", c_int64), ("mask", c_int64)),
    )


class CVar(ctypes.Structure):
    _fields_ = (("opaque", c_int64 * 112),)


class CField(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("offset", c_size_t), ("type", c_int32), ("optional", c_int))


class CCheckpoint(ctypes.Structure):
    _fields_ = (
        *(("step", c_int64), ("version", c_int64), ("time", c_double)),
        *(("ranks", c_int), ("vars", c_int), ("attrs", POINTER(c_char_p)), ("reserved", c_int64 * 8)),
    )


class CInfo(ctypes.Structure):
    _fields_ = (
        *(("name", c_char_p), ("kind", c_char_p), ("form", c_char_p)),
        *(("type", c_int32), ("axes", c_int), ("shape", c_int64 * MAX_AXES), ("reserved", c_int64 * 16)),
    )


class CFile(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("path", c_char_p), ("old_rank", c_int), ("reserved", c_int64 * 4))


_P, _TYPE = c_void_p, c_int32

# For each function of capi/reader.c and ckpt.h, the types of its result and its arguments
_READING: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "errno": (c_int,),
    "private_open": (c_int, c_char_p, _P, _P, _P),
    "private_reopen": (c_int, c_char_p, c_char_p, _P),
    "private_steps": (c_int, c_char_p, _P),
    "private_plan": (c_int, _P, _P, _P),
    "private_turn": (c_int, _P, _P, c_int64, _P),
    "private_tree": (c_int, _P, c_int64, _P),
    "private_listing": (c_int, _P, c_int64, c_int64, _P),
    "private_release": (c_int, _P),
}
_SAVING: dict[str, tuple[Any, ...]] = {
    "vector": (_TYPE, _TYPE, c_int64),
    "struct": (_TYPE, c_size_t, _P, c_int),
    "type_json": (c_char_p, _TYPE),
    "private_invalid": (CVar, c_char_p, c_char_p),
    "array": (CVar, c_char_p, _TYPE, _P, c_int, _P, _P, _P),
    "rows": (CVar, c_char_p, _TYPE, _P, _P),
    "keyed": (CVar, c_char_p, _TYPE, _P, _P, c_int64),
    "value": (CVar, c_char_p, _TYPE, _P),
    "text": (CVar, c_char_p, _P, _P),
    "halo": (CVar, CVar, _P, _P),
    "axes": (CVar, CVar, _P),
    "grid": (CVar, CVar, _P, _P),
    "attrs": (CVar, CVar, _P),
    "from": (CVar, CVar, c_int),
    **dict.fromkeys(("sparse", "local", "optional", "partial", "float32"), (CVar, CVar)),
    **dict.fromkeys(("tolerance", "relative_tolerance"), (CVar, CVar, c_double)),
    "open_handle": (c_int, c_int32, c_char_p, _P, _P),
    **dict.fromkeys(("close", "wait", "flush"), (c_int, _P)),
    **dict.fromkeys(("save", "save_async"), (c_int, _P, c_int64, _P, c_int)),
    "tick": (c_int, _P, c_int64, _P, c_int, _P),
    "due": (c_int, _P, c_int64, _P, _P),
    "restore_begin": (c_int, _P, _P),
    "inquire_at": (c_int, _P, c_int, _P),
    "read": (c_int, _P, _P, c_int),
    "read_ids": (c_int, _P, c_char_p, _P, _P),
    "read_files": (c_int, _P, _P, c_int),
    "file_at": (c_int, _P, c_int, _P),
    "restore_end": (c_int, _P, c_int),
    "save_begin": (c_int, _P, c_int64),
    "path": (c_int, _P, c_char_p, _P),
    "save_end": (c_int, _P, c_int, _P, c_int),
}

_SONAME = "libckpt.so.1"
_PRIVATE_VERSION = 1  # as in capi/reader.c
REINSTALL = "install ckpt again with $MPICC set to the compiler of mpi4py's MPI"

_lock = threading.RLock()  # A signal's handler may use ckpt while its thread holds this.
_loader: int | None = None  # the process that has begun to load the library


def library() -> ctypes.CDLL:
    """Returns the library, which the first call loads."""
    return _loaded()[0]


def need_saving() -> None:
    """Raises unless the library is the full one."""
    if obstacle := _loaded()[1]:
        raise UsageError(f"ckpt can only read checkpoints here, because {obstacle}")


def forked() -> bool:
    """Reports whether the library belongs to an ancestor of this process."""
    return _loader not in (None, os.getpid())


def _loaded() -> tuple[ctypes.CDLL, str]:
    global _loader
    if forked():  # This comes first, since the lock may belong to a thread that the fork has left behind.
        raise UsageError(
            "ckpt cannot work in a fork of a process that has already used it, because a fork lacks the "
            "library's threads; use multiprocessing's start method 'spawn' or 'forkserver'"
        )
    _loader = os.getpid()
    with _lock:
        return _load()


@cache
def _load() -> tuple[ctypes.CDLL, str]:
    lib, obstacle = _choose()
    if lib.ckpt_private_version() != _PRIVATE_VERSION:
        raise UsageError(f"this process has loaded the {_SONAME} of another release of ckpt than the package's")
    for name, (result, *arguments) in (_READING if obstacle else _READING | _SAVING).items():
        function = getattr(lib, f"ckpt_{name}")
        function.restype, function.argtypes = result, arguments
    return lib, obstacle


def _choose() -> tuple[ctypes.CDLL, str]:
    """Returns a library and, if it only reads, the reason."""
    with suppress(OSError):  # An extension module, or a program that embeds Python, may have brought one.
        return ctypes.CDLL(_SONAME, os.RTLD_NOLOAD), ""
    here = Path(__file__).absolute().parent
    if importlib.util.find_spec("mpi4py") is None:
        obstacle = "mpi4py is not installed"
    elif not (here / _SONAME).exists():
        obstacle = f"it was built without MPI; {REINSTALL}"
    else:
        try:
            return ctypes.CDLL(str(here / _SONAME)), ""
        except OSError as error:
            obstacle = f"its library for saving does not load ({error}); {REINSTALL}"
    return ctypes.CDLL(str(here / "libckpt-reader.so")), obstacle


def check(code: int) -> None:
    """Raises the error of the calling thread's last call, unless its code is 0."""
    if code != 0:
        lib = library()
        raise error_of(code, lib.ckpt_error().decode(errors="replace").removeprefix("ckpt: "), lib.ckpt_errno())


def c_string(text: StrPath) -> bytes:
    """Encodes a path or a name, which C would silently cut short at a NUL."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a NUL")
    return encoded


class Allocation(c_void_p):
    """A pointer to memory that the library has taken from malloc, and that is freed along with it."""

    _free = ctypes.CFUNCTYPE(None, c_void_p)(("free", ctypes.CDLL(None)))

    def __del__(self) -> None:
        self._free(self.value)


def ask(function: Any, *arguments: object) -> Any:
    """Calls a function of the reader whose last result is JSON."""
    text = Allocation()
    check(function(*arguments, ctypes.byref(text)))
    return json.loads(ctypes.string_at(text))


class Handle(c_void_p):
    """An object of the reader, which is released along with this one."""

    def __init__(self) -> None:
        super().__init__()
        self._release = library().ckpt_private_release  # In a fork, it fails at once.

    def __del__(self) -> None:
        if self.value:
            self._release(self.value)
