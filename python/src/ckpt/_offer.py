"""The checkpoint that a restore offers to the program."""

import ctypes
import itertools
import json
import os
from collections.abc import Iterable
from ctypes import byref, c_int, c_int64, c_void_p
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import NOT_FOUND
from ._library import CCheckpoint, CFile, CInfo, c_string, check, library
from ._types import Info, info_of, integer, time_of
from ._values import text_of
from ._variables import State, Variables, data_of


class Offer:
    """A checkpoint, during the function of Store.restore_with. Its methods are collective."""

    step: int
    ranks: int
    """The number of ranks that saved."""
    time: datetime
    version: int
    """The program's own, from the option of that name."""
    attrs: dict[str, str]
    variables: dict[str, Info]

    def __init__(self, store: c_void_p, offered: CCheckpoint, reads: list[Variables]) -> None:
        self._store, self._reads = store, reads
        self.step, self.ranks, self.version = offered.step, offered.ranks, offered.version
        self.time = time_of(round(offered.time * 1e6))
        attrs = (offered.attrs[i] for i in itertools.count())
        texts = [text_of(text) for text in itertools.takewhile(lambda text: text is not None, attrs)]
        self.attrs = dict(zip(texts[::2], texts[1::2], strict=True))
        self.variables = {}
        lib, v = library(), CInfo()
        for i in range(offered.vars):
            check(lib.ckpt_inquire_at(store, i, byref(v)))
            element = json.loads(lib.ckpt_type_json(v.type))
            self.variables[v.name.decode()] = info_of(v.kind.decode(), v.form.decode(), element, v.shape[: v.axes])

    def read(self, state: State) -> dict[str, Any]:
        """Loads variables, and returns their data by name. Ranks may pass different variables."""
        variables = Variables(state, restoring=True, saved=self.variables)
        self._reads.append(variables)
        check(library().ckpt_read(self._store, variables.list, variables.count))
        return {name: variables.result(name) if name in self.variables else data_of(state[name]) for name in state}

    def ids(self, name: str) -> NDArray[np.int64]:
        """Returns an even part of the ids of a keyed variable. All ranks pass the same name."""
        first, count = c_void_p(), c_int64()
        check(library().ckpt_read_ids(self._store, c_string(name), byref(first), byref(count)))
        ids = np.empty(count.value, np.int64)
        ctypes.memmove(ids.ctypes.data, first, ids.nbytes)
        return ids

    def files(self, old_ranks: Iterable[int] | None = None) -> dict[int, dict[str, Path]]:
        """Brings back files of Store.save_files, and returns their paths by old rank and name.

        By default they are those of the caller's own rank or, on another number of ranks, of an even part
        of the old ranks. They stay until the next save or the close.
        """
        lib, ranks = library(), [integer(rank, 32) for rank in (() if old_ranks is None else old_ranks)]
        wanted = None if old_ranks is None else (c_int * len(ranks))(*ranks)
        check(lib.ckpt_read_files(self._store, wanted, len(ranks)))
        paths: dict[int, dict[str, Path]] = {}
        file = CFile()
        for i in itertools.count():
            if (code := lib.ckpt_file_at(self._store, i, byref(file))) == NOT_FOUND:
                break
            check(code)
            paths.setdefault(file.old_rank, {})[os.fsdecode(file.name)] = Path(os.fsdecode(file.path))
        return paths
