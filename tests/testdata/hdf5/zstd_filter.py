"""Reads and writes datasets that have the zstd filter.

Debian's hdf5plugin lacks that filter. There, libzstd is applied to the raw chunks.
"""
import ctypes

import h5py
import hdf5plugin  # noqa: F401 (registers the filters that it has)
import numpy as np

ID = 32015


def libzstd(function, capacity, data, *more):
    call = getattr(ctypes.CDLL("libzstd.so.1"), function)
    call.restype = ctypes.c_ssize_t
    out = ctypes.create_string_buffer(capacity)
    length = call(out, ctypes.c_size_t(capacity), data, ctypes.c_size_t(len(data)), *more)
    assert length > 0, (function, length)
    return out.raw[:length]


def filters(dataset):
    plist = dataset.id.get_create_plist()
    return [plist.get_filter(i)[0] for i in range(plist.get_nfilters())]


def read(dataset, region=()):
    """Returns dataset[region], where region is a slice for each axis, or empty."""
    if ID not in filters(dataset) or h5py.h5z.filter_avail(ID):
        return dataset[region]
    region = region or tuple(slice(0, n) for n in dataset.shape)
    start = np.array([s.start for s in region])
    out = np.zeros([s.stop - s.start for s in region], dataset.dtype)
    for i in range(dataset.id.get_num_chunks()):
        origin = dataset.id.get_chunk_info(i).chunk_offset
        lo, hi = np.maximum(origin, start), np.minimum(np.add(origin, dataset.chunks), start + out.shape)
        if (lo < hi).all():
            skipped, frame = dataset.id.read_direct_chunk(origin)
            assert not skipped
            planes = libzstd("ZSTD_decompress", int(np.prod(dataset.chunks)) * out.itemsize, frame)
            elements = np.frombuffer(planes, "u1").reshape(out.itemsize, -1).T.tobytes()
            chunk = np.frombuffer(elements, out.dtype).reshape(dataset.chunks)
            out[tuple(map(slice, lo - start, hi - start))] = chunk[tuple(map(slice, lo - origin, hi - origin))]
    return out


def write(file, name, data):
    """Stores data with one chunk for each plane."""
    chunks = (1, *data.shape[1:])
    dataset = file.create_dataset(name, data.shape, data.dtype, chunks=chunks, compression=ID, allow_unknown_filter=True)
    for i, plane in enumerate(data):
        dataset.id.write_direct_chunk((i, 0, 0), libzstd("ZSTD_compress", 2 * plane.nbytes, plane.tobytes(), 3))
