"""Makes Arrow arrays from their buffers, and reads them. `pa.array` would import pandas wherever that is installed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


def string_array(texts: Sequence[str | None]) -> pa.Array:
    encoded = [text.encode() if text else b"" for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)])
    return strings_at(b"".join(encoded), offsets, np.array([text is not None for text in texts], bool))


def strings_at(data: Any, offsets: Integers, is_valid: Mask | None = None) -> pa.Array:
    """Returns the UTF-8 bytes between each two offsets, without copying them."""
    buffers = [_bitmap(is_valid), pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def taken(array: pa.Array, places: Integers) -> pa.Array:
    """Returns the values at these places, and null for a negative one."""
    buffers = [_bitmap(places >= 0), pa.py_buffer(places)]
    return array.take(pa.Array.from_buffers(pa.from_numpy_dtype(places.dtype), len(places), buffers))


def mask_of(booleans: pa.Array) -> Mask:
    """Returns booleans that hold no null."""
    return np.from_dlpack(booleans.cast(pa.uint8())).astype(bool)


def _bitmap(mask: Mask | None) -> pa.Buffer | None:
    return None if mask is None or mask.all() else pa.py_buffer(np.packbits(mask, bitorder="little"))
