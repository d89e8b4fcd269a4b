"""Makes Arrow arrays from their buffers, and reads them. `pa.array` would import pandas wherever that is installed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


def string_array(texts: Sequence[str | None]) -> pa.Array:
    filled = [text for text in texts if text is not None]
    joined = "".join(filled)
    sizes = np.fromiter(map(len, filled if joined.isascii() else map(str.encode, filled)), np.int32, len(filled))
    array = strings_at(joined.encode(), np.append(0, sizes.cumsum()))
    if len(filled) == len(texts):
        return array
    is_valid = np.frombuffer(bytes([text is not None for text in texts]), bool)
    return taken(array, np.where(is_valid, is_valid.cumsum() - 1, -1))


def strings_at(data: Any, offsets: Integers) -> pa.Array:
    """Returns the UTF-8 bytes between each two offsets, without copying them."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def taken(array: pa.Array, places: Integers) -> pa.Array:
    """Returns the values at these places, and null for a negative one."""
    is_valid = places >= 0
    bitmap = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [bitmap, pa.py_buffer(places)]
    return array.take(pa.Array.from_buffers(pa.from_numpy_dtype(places.dtype), len(places), buffers))


def mask_of(booleans: pa.Array) -> Mask:
    """Returns booleans that hold no null."""
    return np.frombuffer(booleans.cast(pa.uint8()).buffers()[1], bool, len(booleans)).copy()
