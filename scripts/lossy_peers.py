"""Measures the error-bounded compressors SZ3, SPERR and ZFP of hdf5plugin on raw fields.

Run it with $(scripts/conda.sh h5py)/bin/python. Each peer gets a whole field at once, in memory.
The ratio is that of the field itself. Small inputs understate speeds, so those are for the field
mirrored to at least 32 MiB, and are the best of several runs in processor time. "error" is the
largest error on either input, as a share of the bound.

Each peer gets a field in the form that suits it:
- Axes beyond three are merged into the first.
- SPERR and ZFP cannot take NaN or fill values. They get those cells filled smoothly, which is not
  timed, and a compressed bitmap of the cells counts towards their size.
- A table of at most 8 columns goes to SZ3 by rows, to ZFP one column after another, and to SPERR
  with each column folded into a rectangle.
"""

import argparse
import math
import os
import statistics
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

os.environ["OMP_NUM_THREADS"] = "1"  # before the filters are loaded

import h5py  # type: ignore[import-not-found]
import hdf5plugin  # type: ignore[import-not-found]
import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

FILL = 1e20  # the smallest magnitude of a fill value
TIMED_BYTES = 32 << 20
MAX_COLUMNS = 8
TYPES = {".f32": "<f4", ".f64": "<f8"}
PEERS: dict[str, Callable[[float], Any]] = {
    "SZ3": lambda bound: hdf5plugin.SZ3(absolute=bound),
    # Without swap, SPERR takes the axes in the wrong order.
    "SPERR": lambda bound: hdf5plugin.Sperr(absolute=bound, swap=True),
    "ZFP": lambda bound: hdf5plugin.Zfp(accuracy=bound),
}


class Field(NamedTuple):
    name: str
    data: Numbers
    valid: Mask
    span: float


class Trip(NamedTuple):
    """One encoding and decoding."""

    stored: int
    encoding: float  # seconds
    decoding: float
    error: float


class Figures(NamedTuple):
    ratio: float
    encoding: float  # MB/s
    decoding: float
    error: float  # as a share of the bound


def read_field(text: str) -> Field:
    name, _, sizes = text.rpartition(":")
    path = Path(name)
    try:
        if path.suffix not in TYPES:
            raise ValueError("write PATH.f32:SHAPE or PATH.f64:SHAPE, as in u.f64:16x128x128")
        shape = [int(n) for n in sizes.lower().split("x")]
        if min(shape) < 1 or math.prod(shape) * np.dtype(TYPES[path.suffix]).itemsize != path.stat().st_size:
            raise ValueError(f"the shape does not fit the file's {path.stat().st_size} bytes")
        data = np.fromfile(path, TYPES[path.suffix]).reshape(shape).squeeze()
    except (OSError, ValueError) as e:
        raise argparse.ArgumentTypeError(f"{text}: {e}") from e
    if data.ndim > 3:
        data = data.reshape(-1, *data.shape[-2:])
    valid = np.abs(data) < FILL
    span = float(data[valid].max()) - float(data[valid].min()) if valid.any() else 0
    if span == 0:
        raise argparse.ArgumentTypeError(f"{text}: the field has no range")
    return Field(path.stem, data, valid, span)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not positive and finite")
    return float(text)


def read_shares(text: str) -> list[float]:
    return [positive(word) for word in text.split(",")]


def filled(field: Field) -> Numbers:
    """Lets the valid cells diffuse into the others."""
    data = np.where(field.valid, field.data, field.data[field.valid].mean()).astype(np.float64)
    inner = (slice(1, -1),) * data.ndim
    for _ in range(500):
        padded = np.pad(data, 1, "edge")
        around = sum(np.roll(padded, step, axis)[inner] for axis in range(data.ndim) for step in (-1, 1))
        data = np.where(field.valid, data, (data + around) / (2 * data.ndim + 1))
    return data.astype(field.data.dtype)


def is_table(data: NDArray[Any]) -> bool:
    return data.ndim == 1 or (data.ndim == 2 and data.shape[1] <= MAX_COLUMNS)


def mirrored(data: Numbers, valid: Mask) -> tuple[Numbers, Mask]:
    """Doubles the shortest axis, or a table's rows, until the data is large enough to time."""
    while data.nbytes < TIMED_BYTES:
        axis = 0 if is_table(data) else int(np.argmin(data.shape))
        data = np.concatenate([data, np.flip(data, axis)], axis)
        valid = np.concatenate([valid, np.flip(valid, axis)], axis)
    return data, valid


def arranged(peer: str, data: NDArray[Any]) -> tuple[NDArray[Any], tuple[int, ...]]:
    """Returns the data as a peer gets it, and the shape of its chunks."""
    if peer == "SZ3" or not is_table(data):
        return data, data.shape
    if peer == "ZFP":
        return data.T.ravel(), (data.size,)
    rows = len(data)
    side = max(n for n in range(1, math.isqrt(rows) + 1) if rows % n == 0)
    return np.ascontiguousarray(data.T).reshape(-1, side, rows // side), (1, side, rows // side)


def round_trip(peer: str, data: Numbers, valid: Mask, bound: float) -> Trip:
    (data, chunks), (valid, _) = arranged(peer, data), arranged(peer, valid)
    given, back = data.copy(), np.ones_like(data)  # a filter may work in place
    # Without a chunk cache, the write encodes and the read decodes.
    with h5py.File("field", "w", driver="core", backing_store=False, rdcc_nbytes=0) as file:
        dataset = file.create_dataset("field", data.shape, data.dtype, chunks=chunks, **PEERS[peer](bound))
        began = time.process_time()
        dataset.write_direct(given)
        file.flush()
        encoded = time.process_time()
        dataset.read_direct(back)
        decoded = time.process_time()
        if any(dataset.id.get_chunk_info(i).filter_mask for i in range(dataset.id.get_num_chunks())):
            raise SystemExit(f"{peer} refuses a field of the shape {data.shape}")
        stored = dataset.id.get_storage_size()
    errors = np.abs(back[valid].astype(np.float64) - data[valid])
    error = float(np.nan_to_num(errors, nan=math.inf).max())
    if peer == "SZ3" and not np.array_equal(back[~valid], data[~valid], equal_nan=True):
        error = math.inf
    return Trip(stored, encoded - began, decoded - encoded, error)


def measure(peer: str, field: Field, bound: float, runs: int) -> Figures:
    data, bitmap = field.data, 0
    if peer != "SZ3" and not field.valid.all():
        data, bitmap = filled(field), len(zlib.compress(np.packbits(field.valid).tobytes(), 9))
    plain = round_trip(peer, data, field.valid, bound)
    large, valid = mirrored(data, field.valid)
    timed = [round_trip(peer, large, valid, bound) for _ in range(runs)]
    return Figures(
        data.nbytes / (plain.stored + bitmap),
        large.nbytes / 1e6 / min(t.encoding for t in timed),
        large.nbytes / 1e6 / min(t.decoding for t in timed),
        max(t.error for t in [plain, *timed]) / bound,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fields", nargs="+", type=read_field, metavar="PATH:SHAPE", help="as in u.f64:16x128x128")
    parser.add_argument("--shares", type=read_shares, default="1e-3,1e-6", help="of the range (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="of each timing (default: %(default)s)")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be positive")
    width = max(len(name) for name in ["geometric mean", *(field.name for field in args.fields)])

    def show(name: str, share: float, peer: str, f: Figures) -> None:
        figures = f"{f.ratio:8.2f} {f.encoding:11.0f} {f.decoding:11.0f} {f.error:7.3f}"
        print(f"{name:{width}} {share:7g} {peer:5} {figures}{' exceeds the bound' if f.error > 1 else ''}", flush=True)

    print(f"{'field':{width}}   share peer     ratio encode MB/s decode MB/s   error")
    for share in args.shares:
        for peer in PEERS:
            results = []
            for field in args.fields:
                results.append(measure(peer, field, share * field.span, args.runs))
                show(field.name, share, peer, results[-1])
            if len(results) > 1:
                ratio, encoding, decoding = (statistics.geometric_mean(f[i] for f in results) for i in range(3))
                show("geometric mean", share, peer, Figures(ratio, encoding, decoding, max(f.error for f in results)))


if __name__ == "__main__":
    main()
