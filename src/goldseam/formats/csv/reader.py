"""Reads a CSV or TSV file: here in blocks, or on a cluster's executors where it is large and regular."""

from goldseam.engines.base import Cluster, CsvScan
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.csv.blocks import scan_of
from goldseam.formats.csv.layout import CsvLayout, find_layout
from goldseam.formats.csv.text import Utf8File, plain_text
from goldseam.formats.encodings import GZIP
from goldseam.formats.folder_columns import with_folder_columns


def read(file: InputFile) -> ReadResult:
    return file.on_executors(_read_on_executors) or _read_here(file)


def read_on_driver(file: InputFile) -> Part:
    """Reads a file again, once the executors have found that it is not regular after all."""
    file.report(f"reading {file.name} on the driver, since the executors alone cannot read it exactly")
    part = _read_here(file).part
    assert part is not None
    return with_folder_columns(part, file.options.folder_columns)


def _read_here(file: InputFile) -> ReadResult:
    text = plain_text(file)
    if (layout := find_layout(text, file.options)) is None:
        return ReadResult(None)
    return ReadResult(Part(file.name, layout.header, scan_of(text, layout)), notes=text.notes + layout.notes)


def _read_on_executors(file: InputFile, cluster: Cluster) -> ReadResult | None:
    head, tail = file.head(), file.tail()
    head, tail = head[: head.rfind(b"\n") + 1], tail.partition(b"\n")[2]
    if head.startswith(GZIP) or not head or not tail.strip():
        return None
    ends = file.with_content(head + tail)
    text = plain_text(ends)
    # Only the whole file shows whether it is UTF-8 in spite of a declared code page.
    layout = find_layout(text, file.options) if text.path == ends.local and not text.notes else None
    if layout is None or not _holds_for_the_whole_file(text, layout, len(head)):
        return None
    columns = tuple(f"c{place}" for place in range(len(layout.header)))
    scan = CsvScan(file.in_place(), columns, layout.delimiter, skip_lines=layout.first_line - 1)
    # This checks the encoding, while there is still time to guess another and say so.
    cluster.scan(scan)
    return ReadResult(Part(file.name, layout.header, scan), notes=layout.notes)


def _holds_for_the_whole_file(text: Utf8File, layout: CsvLayout, head_bytes: int) -> bool:
    """Tells whether the layout of a file's ends holds for all of it. A trailing delimiter's meaning needs every row."""
    sampled = layout.start + sum(len(row.text.encode()) for row in layout.first_rows)
    return (
        layout.suits_engines
        and {len(row.fields) for row in layout.first_rows} == {len(layout.header)}
        and sampled < head_bytes // 2
        and not any(block.strip(b"\r\n") for block in text.blocks(layout.end, text.size))
    )
