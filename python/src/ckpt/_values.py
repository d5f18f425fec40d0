"""Turns the stored forms of values into Python objects."""

from base64 import b64decode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import CorruptError
from ._library import ask, library
from ._types import dtype_of, time_of


def decode(form: str, stored: NDArray[Any]) -> Any:
    """Returns one value of a value or local."""
    if form == "plain" and len(stored) == 1:
        return stored[0]
    if form == "text":
        return text_of(stored.tobytes())
    if form == "tagged":
        return _from_tree(ask(library().ckpt_private_tree, stored.ctypes.data, stored.nbytes))
    if form == "graph":  # Only its program can read it.
        return stored.tobytes()
    raise CorruptError(f"checkpoint is damaged: a value of the form {form!r} has {len(stored)} elements")


def text_of(data: bytes) -> str:
    """Decodes a string, which need not be UTF-8, so that bytes_of undoes it."""
    return data.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _from_tree(tree: list[Any]) -> Any:
    """Converts a node of slicer.Tree."""
    match tree:
        case ["element", described, data]:
            (element,) = _from_tree(["elements", described, data])
            return element.item() if isinstance(described, str) else element
        case ["elements", described, data]:
            return np.frombuffer(bytearray(b64decode(data or "")), dtype_of(described))
        case ["string", data]:
            return text_of(b64decode(data or ""))
        case ["bytes", data]:
            return b64decode(data or "")
        case ["list", *items]:
            return [_from_tree(item) for item in items]
        case ["map", *items]:
            return {_as_key(_from_tree(k)): _from_tree(v) for k, v in zip(items[::2], items[1::2], strict=True)}
        case ["time", seconds, nanoseconds, east]:
            return time_of(seconds * 1_000_000 + nanoseconds // 1000, east)
    return None


def _as_key(key: Any) -> Any:
    """Turns the structs and arrays in the key of a map into tuples, which can be hashed."""
    if isinstance(key, np.ndarray | np.generic):
        key = key.tolist()
    if isinstance(key, dict):
        key = list(key.values())
    return tuple(map(_as_key, key)) if isinstance(key, list | tuple) else key
