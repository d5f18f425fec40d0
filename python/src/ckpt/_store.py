"""Saves and restores the state of a program that uses mpi4py."""

import atexit
import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from ctypes import byref, c_char_p, c_int, c_void_p
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._errors import AGAIN, CancelledError, Error, MismatchError, NoCheckpointError, UsageError
from ._library import REINSTALL, CCheckpoint, StrPath, c_string, check, forked, library, need_saving
from ._offer import Offer
from ._types import integer
from ._variables import State, Variables, data_of

if TYPE_CHECKING:
    from mpi4py import MPI

T = TypeVar("T")

Stop = Literal["deadline", "signal", "halt"]
_STOPS: tuple[Stop | None, ...] = (None, "deadline", "signal", "halt")  # by their constants in ckpt.h

_PATIENCE = 10.0  # the seconds for which a rank that has failed waits for the others


def open(
    path: StrPath, comm: "MPI.Comm | None" = None, *, attrs: Mapping[str, str] | None = None, **options: object
) -> "Store":
    """Opens the store in a directory that all nodes see, or at an s3:// URL, and creates it if needed.

    It is collective over comm, by default MPI.COMM_WORLD. Each CKPT_ setting is an option, such as keep=3 or
    interval="20m", and so are read_only, fresh, version and log. Attrs are stored in each checkpoint.
    """
    need_saving()
    from mpi4py import MPI

    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise UsageError("a store needs a running MPI")
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Comm) or comm == MPI.COMM_NULL or comm.Is_inter():
        raise UsageError(f"comm must be an intracommunicator of mpi4py, not {comm!r}")
    mistake = ""
    try:
        items = [f"{name}={_option(given)}" for name, given in options.items() if given is not None]
        items += [f"attr.{name}={text}" for name, text in (attrs or {}).items()]
        if any("=" in name for name in attrs or {}):
            raise ValueError("the name of an attribute cannot have an equals sign")
        directory, encoded = c_string(path), (c_char_p * (len(items) + 1))(*map(c_string, items))
    except Exception as error:
        mistake = str(error) or repr(error)
    _agree(comm, "open", mistake)
    handle = c_void_p()
    code = library().ckpt_open_handle(comm.py2f(), directory, encoded, byref(handle))
    if code == UsageError._code:  # mpi4py's MPI is running, and the library's is not.
        raise UsageError(f"mpi4py uses {MPI.get_vendor()[0]}, but ckpt was built with another MPI; {REINSTALL}")
    check(code)
    return Store(handle, comm.Dup())


def _agree(comm: "MPI.Comm", call: str, mistake: str) -> None:
    """Raises on all ranks if any has a mistake. It is collective."""
    from mpi4py import MPI

    if text := comm.allreduce(mistake and f"{call}: rank {comm.rank}: {mistake}", MPI.MAX):
        raise MismatchError(text)


def _option(given: object) -> str:
    if isinstance(given, timedelta):
        return f"{given.total_seconds():f}s"
    return os.fsdecode(given) if isinstance(given, os.PathLike) else str(given)


class Restored(dict[str, Any]):
    """The data of each variable after Store.restore."""

    def __init__(self, data: Mapping[str, Any], step: int, fresh: bool) -> None:
        super().__init__(data)
        self.step = step
        self.fresh = fresh
        """The store had no checkpoint. The step is then 0, and the data is as it was passed."""


class Store:
    """The checkpoints of a job. All methods are collective, and raise on all ranks or on none.

    A store serves one thread at a time. Below MPI_THREAD_MULTIPLE, that is the thread that started MPI.
    """

    stopped: Stop | None
    """Why the job should stop, once tick or due has found that it should."""

    def __init__(self, handle: c_void_p, comm: "MPI.Comm") -> None:
        self._handle, self._comm, self._closed, self.stopped = handle, comm, False, None
        self._ticked = False
        self._counted: int | None = None  # the step that due has counted for the next tick
        atexit.register(self._at_exit)  # which runs before mpi4py ends MPI

    def save(self, step: int, state: State) -> None:
        """Writes a checkpoint, and returns once it would survive a power cut."""
        step, variables = _describe(step, state)
        check(library().ckpt_save(self._handle, step, variables.list, variables.count))

    def save_async(self, step: int, state: State) -> None:
        """Like save, but returns once the caller may change its data. The next call reports a failure."""
        step, variables = _describe(step, state)
        check(library().ckpt_save_async(self._handle, step, variables.list, variables.count))

    def save_files(self, step: int, write: Callable[[Path], object], state: State | None = None) -> None:
        """Calls write with an empty directory, and saves what it has put there along with state.

        If write runs out of room, it may be called again with a directory in another place.
        """
        lib, (step, variables) = library(), _describe(step, {} if state is None else state)

        def fill() -> None:
            directory = c_char_p()
            check(lib.ckpt_path(self._handle, b".", byref(directory)))
            write(Path(os.fsdecode(directory.value or b"")))

        _between(
            lambda: lib.ckpt_save_begin(self._handle, step),
            fill,
            lambda status: lib.ckpt_save_end(self._handle, status, variables.list, variables.count),
        )

    def wait(self) -> None:
        """Finishes a background save, and raises its error."""
        check(library().ckpt_wait(self._handle))

    def flush(self) -> None:
        """Like wait, and then brings the newest checkpoint from a local tier to the store's directory."""
        check(library().ckpt_flush(self._handle))

    def tick(self, step: int, state: State) -> bool:
        """Counts a step, and saves in the background if that is due. Call it once in each step.

        After a signal, near the deadline or on `ckpt halt`, it saves durably and returns True.
        """
        # Describing the state takes time. Only a save needs it, and the first tick, which sizes the buffers.
        needed = not self._ticked or self._counted == step or self.due(step)
        self._ticked, self._counted = True, None
        if not needed:
            return False
        variables, stop = Variables(state), c_int()
        code = library().ckpt_tick(self._handle, integer(step), variables.list, variables.count, byref(stop))
        self.stopped = _STOPS[stop.value]
        check(code)
        return self.stopped is not None

    def due(self, step: int) -> bool:
        """Counts a step, and reports whether tick would save at it. The program then ticks, or saves in any way."""
        due, stop = c_int(), c_int()
        check(library().ckpt_due(self._handle, integer(step), byref(due), byref(stop)))
        self.stopped, self._counted = _STOPS[stop.value], step
        return bool(due)

    def restore(self, state: State) -> Restored:
        """Loads the newest good checkpoint, if the store has ever had one."""
        try:
            return self.restore_with(lambda offer: Restored(offer.read(state), offer.step, fresh=False))
        except NoCheckpointError:
            mistake = Variables(state, restoring=True).mistake
        # The first save may be hours away, and be the job's last chance.
        _agree(self._comm, "restore", mistake)
        return Restored({name: data_of(given) for name, given in state.items()}, 0, fresh=True)

    def restore_with(self, load: Callable[[Offer], T]) -> T:
        """Calls load with the newest checkpoint, and returns its result. An empty store is a NoCheckpointError.

        If the checkpoint proves damaged, or load raises SkipError, it is called again with the one before.
        """
        lib, offered = library(), CCheckpoint()
        reads: list[Variables] = []  # The library undoes the reads of a rejected checkpoint, after load.

        def end(status: int) -> int:
            code: int = lib.ckpt_restore_end(self._handle, status)
            reads.clear()
            return code

        return _between(
            lambda: lib.ckpt_restore_begin(self._handle, byref(offered)),
            lambda: load(Offer(self._handle, offered, reads)),
            end,
        )

    def close(self) -> None:
        """Finishes background work, raises its error, and releases the store.

        In a finally or except clause, it treats the exception as the end of a with block does.
        """
        self._close(sys.exc_info()[1])

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Closes the store. If an exception leaves the block and the other ranks do not follow, it aborts the job."""
        if not forked():
            self._close(error)

    def _at_exit(self) -> None:
        self.__exit__(None, getattr(sys, "last_value", None), None)

    def _close(self, error: BaseException | None) -> None:
        from mpi4py import MPI

        if self._closed:
            return
        lib, self._closed = library(), True
        atexit.unregister(self._at_exit)
        if MPI.Is_finalized():
            check(lib.ckpt_close(self._handle))
            return
        # After a failure, the other ranks may be waiting for a message from this one, and never close.
        all_closing = self._comm.Ibarrier()
        if _is_failure(error) and not _completes(all_closing):
            traceback.print_exception(error)
            print(f"ckpt: rank {self._comm.rank} has failed alone; aborting the job", file=sys.stderr, flush=True)
            self._comm.Abort(1)
        try:
            check(lib.ckpt_close(self._handle))
        finally:
            if _completes(all_closing):
                self._comm.Free()


def _is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return error is not None and not isinstance(error, GeneratorExit)


def _completes(request: "MPI.Request") -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def _describe(step: int, state: State) -> tuple[int, Variables]:
    """Returns the arguments of a save. A bad step spoils the variables, so that every rank hears of it."""
    try:
        return integer(step), Variables(state)
    except (TypeError, OverflowError) as error:
        return 0, Variables({}, mistake=ValueError(f"the step: {error}"))


def _between(begin: Callable[[], int], body: Callable[[], T], end: Callable[[int], int]) -> T:
    """Runs body between a begin and an end of ckpt.h, as often as the end asks for."""
    while True:
        refused = 0
        try:  # Ctrl-C during begin is raised as it returns, and then needs an end too.
            check(refused := begin())
            result = body()
        except BaseException as error:
            if refused:
                raise
            code = end(error._code if isinstance(error, Error) else CancelledError._code)
            if code == AGAIN and isinstance(error, Exception):
                continue
            if isinstance(error, Error) and code != CancelledError._code:
                check(code)  # which knows of the checkpoints before, too
            raise
        if (code := end(0)) != AGAIN:
            check(code)
            return result
