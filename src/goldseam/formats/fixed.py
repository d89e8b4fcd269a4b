"""Reads fixed-width text. Arrow cuts the lines into columns, a block at a time.

A short line may have lost only its trailing blanks, or some of its values. The file's first lines show which.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import normalize
from goldseam.config.read_options import ReadOptions
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.csv.headers import TOTAL, footer_doubt
from goldseam.formats.csv.text import Utf8File, plain_text
from goldseam.formats.encodings import BLOCK_BYTES
from goldseam.formats.staging import StagingWriter, check_width

Span = tuple[int, int]

_SAMPLE_LINES = 1_000
_HABIT = 0.9
# DOS programs end a file with 0x1A.
_BLANK = b" \t\x1a"
_RULE = re.compile(r"[-=+| ]*[-=]{2}[-=+| ]*")
_PADDED_ON_THE_LEFT = re.compile(r" |[-+]?0\d")
_TOTAL = re.compile(rf"\W*{TOTAL}(?: *:|  | +\d| *$)", re.IGNORECASE)


def read(file: InputFile) -> ReadResult:
    options, text = file.options.read, plain_text(file)
    check_width(file.name, len(options.widths))
    notes, spans = list(text.notes), spans_of(options)
    blocks = _row_blocks(text, options)
    first = [line.decode() for line in next(blocks, [])]
    if not first:
        return ReadResult(None, notes=text.notes)
    if options.header is None and options.skip_rows is None:
        del first[: _header_lines(file.name, first, options, notes)]
    habits = _habits(first[:_SAMPLE_LINES], spans, "" if options.skip_footer else _unended_line(text))
    notes += _doubts_of_widths(file.name, first[:_SAMPLE_LINES], spans)
    last = ""
    with StagingWriter(file.engine, file.scratch) as stage:
        for block in filter(None, chain([first], blocks)):
            lines = pa.array(block, pa.string())
            last = lines[-1].as_py()
            is_malformed = habits.malformed(lines)
            values = _values(pc.if_else(is_malformed, None, lines), spans)
            stage.add(len(lines), dict(enumerate(values)), pc.if_else(is_malformed, lines, None))
    ends_in_total = options.skip_footer is None and _TOTAL.match(last) is not None
    if ends_in_total:
        notes.append(footer_doubt(file.name, "the last row looks like a total"))
    part = Part(file.name, tuple(options.widths), stage.scan(len(spans)))
    return ReadResult(part, notes=tuple(notes), ends_in_total=ends_in_total)


def spans_of(options: ReadOptions) -> list[Span]:
    """Returns where each column starts and ends."""
    return list(pairwise(accumulate(options.widths.values(), initial=0)))


def _row_blocks(text: Utf8File, options: ReadOptions) -> Iterator[list[bytes]]:
    """Yields the lines that are rows: those with text, between the header and the footer."""
    header, footer = options.header, options.skip_footer or 0
    above, skipped = max(header) if isinstance(header, tuple) else header or 0, options.skip_rows or 0
    held: list[bytes] = []
    for block in text.blocks(text.start, text.size):
        lines = block.removesuffix(b"\x1a").splitlines()
        held, above = held + lines[above:], max(above - len(lines), 0)
        # The footer counts up from the last line with text.
        end = next((place for place in range(len(held), 0, -1) if held[place - 1].strip(_BLANK)), 0)
        start = max(end - footer, 0)
        rows, held = [line for line in held[:start] if line.strip(_BLANK)], held[start : end + footer]
        if rows[skipped:]:
            yield rows[skipped:]
        skipped = max(skipped - len(rows), 0)


def _unended_line(text: Utf8File) -> str:
    """Returns what follows the last line end."""
    with text.path.open("rb") as content:
        content.seek(max(text.size - BLOCK_BYTES, 0))
        return content.read().replace(b"\r", b"\n").rpartition(b"\n")[2].decode(errors="replace")


def _header_lines(name: str, lines: Sequence[str], options: ReadOptions, notes: list[Note]) -> int:
    """Counts the first lines that are surely an undeclared header and its rule, and doubts one that may be."""
    names = [normalize(each) for each in options.widths]
    cells = [normalize(lines[0][start:end]) for start, end in spans_of(options)]
    ruled = 2 * any(map(_RULE.fullmatch, lines[1:2]))
    if names in (cells, list(map(normalize, lines[0].split()))):
        notes.append(f"{name}: passed over the first line, which holds the columns' names.")
        return ruled or 1
    is_named = sum(len(cell) > 1 and each.startswith(cell) for cell, each in zip(cells, names, strict=True))
    if ruled or is_named * 2 >= len(names):
        advice = f"To drop it, set `read: {{header: {ruled or 1}}}`; if it is data, `read: {{header: false}}`."
        notes.append(Doubt(f"{name}: the first row looks like a header. {advice}", "read.header", "False"))
    return 0


def _doubts_of_widths(name: str, sample: Sequence[str], spans: Sequence[Span]) -> Iterator[Doubt]:
    """Compares the widths with the lines. One that is wrong shifts every column after it."""
    (start, width), lengths = spans[-1], set(map(len, sample))
    found = f"{name} has lines of {min(lengths, default=0):,} characters"
    found += f"{' or more' if len(lengths) > 1 else ''}, but `read.widths` add up to {width:,}."
    if sample and all(line[width:].strip(" ") for line in sample):
        raise LoadError(Code.RAW_SCHEMA, f"{found} Mend them, or add a column for the rest of the line.")
    has_a_set_length = any(line.endswith(" ") or line[start:].startswith(" ") for line in sample)
    if len(sample) > 1 and len(lengths) == 1 and min(lengths) < width and has_a_set_length:
        yield Doubt(f"{found} If a width is too great, the columns after it are shifted. Mend `read.widths`.")


@dataclass(frozen=True)
class _Habits:
    """How a file's sender ends its lines."""

    width: int
    usual: int | None
    """The length of most lines, if they have one."""
    pads: bool
    """Whether some of those end in a blank."""
    always_pads: bool
    """Whether nearly all lines are as long as those, so that a shorter one was not trimmed."""
    trims: bool
    right_aligned: Sequence[Span]
    """Columns whose values reach their right edge, so that no line can end inside one."""
    cut_off: str | None
    """The last line, if it has no line end and is the only short one."""

    def malformed(self, lines: pa.Array) -> pa.Array:
        length = pc.utf8_length(lines)
        signs = [pc.greater(pc.utf8_length(pc.utf8_rtrim(lines, " ")), self.width)]
        signs += [pc.and_(pc.greater(length, start), pc.less(length, end)) for start, end in self.right_aligned]
        if not self.trims:
            # The sender counted bytes, so all that follows an accented letter is shifted.
            signs.append(pc.and_(pc.less(length, self.width), pc.equal(pc.binary_length(lines), self.width)))
        if self.usual:
            is_short = pc.less(length, min(self.usual, self.width))
            signs.append(is_short if self.always_pads else pc.and_(is_short, pc.ends_with(lines, " ")))
        if self.usual and self.pads:
            signs.append(pc.greater(length, max(self.usual, self.width)))
        if self.cut_off:
            signs.append(pc.equal(lines, self.cut_off))
        return reduce(pc.or_, signs)


def _habits(sample: Sequence[str], spans: Sequence[Span], unended: str) -> _Habits:
    width, lengths = spans[-1][1], Counter(map(len, sample))
    usual = max(lengths, key=lambda length: (lengths[length], length == width), default=width)
    share = lengths[usual] / max(len(sample), 1)
    pads = any(len(line) == usual and line.endswith(" ") for line in sample)
    is_cut_off = len(unended) < min(usual, width) and all(len(line) == usual for line in sample if line != unended)
    return _Habits(
        width,
        usual if share >= 0.5 else None,
        pads,
        always_pads=pads and share >= _HABIT,
        trims=any(len(line.encode()) < width for line in sample),
        right_aligned=[span for span in spans if _is_right_aligned(sample, *span)],
        cut_off=unended if is_cut_off else None,
    )


def _is_right_aligned(sample: Sequence[str], start: int, end: int) -> bool:
    cells = [cell for line in sample if (cell := line[start:end]).strip(" ")]
    whole = [cell for cell in cells if len(cell) == end - start]
    if len(whole) * 2 < len(cells) or any(cell.endswith(" ") for cell in whole):
        return False
    is_date_or_code = len(whole) >= _HABIT * len(cells) and all(cell[-1].isdecimal() for cell in whole)
    return bool(whole) and (is_date_or_code or any(map(_PADDED_ON_THE_LEFT.match, whole)))


def _values(lines: pa.Array, spans: Sequence[Span]) -> Iterator[pa.Array]:
    """Yields each column without its padding, and null where that is all it holds."""
    is_ascii = pc.all(pc.string_is_ascii(lines), min_count=0).as_py()
    for start, end in spans:
        if is_ascii:
            cells = pc.binary_slice(lines.view(pa.binary()), start, end).view(pa.string())
        else:
            cells = pc.utf8_slice_codeunits(lines, start, end)
        cells = pc.ascii_trim(cells, " ")
        yield pc.if_else(pc.equal(cells, ""), None, cells)
