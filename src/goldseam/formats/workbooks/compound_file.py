"""Reads a stream out of the container that holds an xls workbook, as specified in [MS-CFB]."""

import struct
from collections.abc import Sequence

SIGNATURE = bytes.fromhex("d0cf11e0a1b11ae1")

_LAST_SECTOR = 0xFFFFFFFA
_ENTRY = struct.Struct("<64sHB49xII4x")


class CompoundFile:
    def __init__(self, content: bytes) -> None:
        shift, small_shift = struct.unpack_from("<HH", content, 30)
        directory, _, self._cutoff, small_table, _, more, _ = struct.unpack_from("<7I", content, 48)
        self._size, self._small_size = 1 << shift, 1 << small_shift
        self._sectors = memoryview(content)[self._size :]
        table_sectors = _numbers(content[76:512])
        while more <= _LAST_SECTOR and len(table_sectors) * self._size < len(content):
            *listed, more = _numbers(self._sector(more))
            table_sectors += listed
        self._table = _numbers(b"".join(self._sector(number) for number in table_sectors if number <= _LAST_SECTOR))
        self._small_table = _numbers(self._large(small_table))
        entries = list(_ENTRY.iter_unpack(self._large(directory)))
        self._small_start: int = entries[0][3]
        self._streams = {
            name[: length - 2].decode("utf-16-le", "replace").lower(): (start, size)
            for name, length, kind, start, size in reversed(entries)
            if kind == 2
        }

    def stream(self, name: str) -> bytes | None:
        if name.lower() not in self._streams:
            return None
        start, size = self._streams[name.lower()]
        if size >= self._cutoff:
            return self._large(start)[:size]
        return _chain(memoryview(self._large(self._small_start)), self._small_size, self._small_table, start)[:size]

    def _sector(self, number: int) -> bytes:
        return bytes(self._sectors[number * self._size : (number + 1) * self._size])

    def _large(self, start: int) -> bytes:
        return _chain(self._sectors, self._size, self._table, start)


def _chain(sectors: memoryview, size: int, table: Sequence[int], number: int) -> bytes:
    pieces: list[memoryview] = []
    while number <= _LAST_SECTOR:
        if len(pieces) > len(table):
            raise ValueError("a chain of sectors runs in a circle")
        pieces.append(sectors[number * size : (number + 1) * size])
        number = table[number]
    return b"".join(pieces)


def _numbers(content: bytes) -> list[int]:
    return list(struct.unpack_from(f"<{len(content) // 4}I", content))
