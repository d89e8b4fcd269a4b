"""Reads fixed-width text. Arrow cuts the lines into columns, a block at a time.

A short line may have lost only its trailing blanks, or some of its values. The file's first lines show which.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, islice, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import normalize
from goldseam.config.read_options import ReadOptions
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.csv import margins
from goldseam.formats.csv.body import Body
from goldseam.formats.csv.records import Dialect, Record, RecordSplitter
from goldseam.formats.csv.text import Utf8File, plain_text
from goldseam.formats.staging import StagingWriter, check_width

Span = tuple[int, int]

_SAMPLE_LINES = 1_000
_HABIT = 0.9
# DOS programs end a file with 0x1A.
_BLANK = " \t\r\n\x1a"
_RULE = re.compile(r"[-=+| ]*[-=]{2}[-=+| ]*")
_PADDED_ON_THE_LEFT = re.compile(r" |[-+]?0\d")
_BETWEEN_WORDS = re.compile(r" {2,}|(?<=[^\W\d]) ?(?=\d)")
_WHOLE_LINES = Dialect("\0", quote="")


def read(file: InputFile) -> ReadResult:
    options, text = file.options.read, plain_text(file)
    check_width(file.name, len(options.widths))
    spans, (body, header) = spans_of(options), _body(text, options)
    # A report in pages has its header and its rule on each.
    again = [line.rstrip(_BLANK) for line in header] if any(map(_RULE.fullmatch, header)) else []
    lines = (line for line in _filled(text.lines(body.start, body.end)) if line.strip("\f").rstrip() not in again)
    if not (sample := list(islice(lines, _SAMPLE_LINES))):
        return ReadResult(None, notes=text.notes)
    notes = [*text.notes, *body.notes, *_doubts_of_widths(file.name, sample, spans)]
    notes += _doubts_of_rule(file.name, header, spans) if options.check_skipped else ()
    if options.skip_footer is None:
        notes += islice(_doubts_of_footer(body, sample, spans), 1)
    for key, dropped in body.dropped.items() if options.check_skipped and not file.options.totals else ():
        gone, kept = (_records(each, _by_column(spans)) for each in ([row.text for row in dropped], sample[:100]))
        notes += margins.dropped_data(file.name, gone, kept, key)
    last = next(text.lines_backwards(body.start, body.end)).decode()
    habits, count = _habits(sample, spans, last.removesuffix("\x1a")), 0
    with StagingWriter(file.engine, file.scratch) as stage:
        for block in body.blocks():
            rows = pa.array(block.removesuffix(b"\x1a").splitlines(), pa.string())
            rows = rows.filter(
                pc.invert(pc.is_in(pc.ascii_rtrim(pc.ascii_ltrim(rows, "\f"), _BLANK), pa.array(["", *again])))
            )
            is_malformed = habits.malformed(rows)
            values = _values(pc.if_else(is_malformed, None, rows), spans)
            stage.add(len(rows), dict(enumerate(values)), pc.if_else(is_malformed, rows, None))
            count += len(rows)
    notes += margins.miscounted(file.name, count, body.counted)
    return ReadResult(Part(file.name, tuple(options.widths), stage.scan(len(spans))), notes=tuple(notes))


def spans_of(options: ReadOptions) -> list[Span]:
    """Returns where each column starts and ends."""
    return list(pairwise(accumulate(options.widths.values(), initial=0)))


def _body(text: Utf8File, options: ReadOptions) -> tuple[Body, list[str]]:
    """Returns the stretch of the text between its header and its footer, and the lines that were above it."""
    body = Body(text, RecordSplitter(text.name, _WHOLE_LINES), text.start, 1)
    header = body.take(max(options.header_rows, default=0))
    if options.header is None and options.skip_rows is None:
        top = [row for row in body.first_rows[:2] if row.text.strip(_BLANK)]
        if top and (count := _header_lines(text.name, list(_filled(row.text for row in top)), options, body.notes)):
            header = body.take(top[count - 1].line)
    body.narrow(options)
    header += [row for row in body.dropped.get("skip_rows", ()) if _RULE.fullmatch(row.text.strip(_BLANK))]
    return body, list(_filled(row.text for row in header))


def _filled(lines: Iterable[str]) -> Iterator[str]:
    return (line.rstrip("\r\n\x1a") for line in lines if line.strip(_BLANK))


def _doubts_of_footer(body: Body, sample: Sequence[str], spans: Sequence[Span]) -> Iterator[Doubt]:
    """Looks at the last lines by column and by word, since a footer's label may run across columns."""
    last = [line.decode() for line in islice(body.text.lines_backwards(body.start, body.end), margins.LAST_ROWS)][::-1]

    for cut in (_by_column(spans), _BETWEEN_WORDS.split):
        yield from margins.footer(body.name, _records(sample[: -margins.LAST_ROWS][:100], cut), _records(last, cut))


def _by_column(spans: Sequence[Span]) -> Callable[[str], list[str]]:
    return lambda line: [line[start:end] for start, end in spans]


def _records(lines: Sequence[str], cut: Callable[[str], list[str]]) -> list[Record]:
    filled = ((number, line) for number, each in enumerate(lines) for line in _filled([each]))
    found = (Record(number, line, [cell.strip() or None for cell in cut(line)]) for number, line in filled)
    return [each for each in found if any(each.fields)]


def _doubts_of_rule(name: str, header: Sequence[str], spans: Sequence[Span]) -> Iterator[Doubt]:
    """Doubts widths that cut through a column, where dashes below the header show the columns."""
    runs = [run.span() for line in header if _RULE.fullmatch(line) for run in re.finditer("[-=]+", line)]
    if len(runs) > 1 and any(start < edge < end for start, end in runs for _, edge in spans):
        advice = "Mend `read.widths`; if they are right, set `read: {check_skipped: false}`."
        message = f"The dashes in {name} show other columns than `read.widths`. {advice}"
        yield Doubt(message, "read.check_skipped", "false")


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
        notes.append(
            Doubt(
                f"{name}: the first row looks like a header. {advice}",
                "read.header",
                "False",
                likely={"header": ruled or 1},
            )
        )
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


def _habits(sample: Sequence[str], spans: Sequence[Span], last: str) -> _Habits:
    width, lengths = spans[-1][1], Counter(map(len, sample))
    usual = max(lengths, key=lambda length: (lengths[length], length == width), default=width)
    share = lengths[usual] / max(len(sample), 1)
    pads = any(len(line) == usual and line.endswith(" ") for line in sample)
    is_short = len(last) < min(usual, width) and not last.endswith(("\r", "\n"))
    is_cut_off = is_short and all(len(line) == usual for line in sample if line != last)
    return _Habits(
        width,
        usual if share >= 0.5 else None,
        pads,
        always_pads=pads and share >= _HABIT,
        trims=any(len(line.encode()) < width for line in sample),
        right_aligned=[span for span in spans if _is_right_aligned(sample, *span)],
        cut_off=last if is_cut_off else None,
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
