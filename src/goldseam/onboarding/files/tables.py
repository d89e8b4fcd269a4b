"""Finds the tables that an outline's files hold, and the keys with which each is read right."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from posixpath import splitext

from goldseam.codes.doubts import Doubt, doubts_among
from goldseam.config.names import normalize
from goldseam.formats import archives
from goldseam.formats.base import InputFile
from goldseam.formats.csv.headers import is_value
from goldseam.formats.json.reader import nested_lists
from goldseam.formats.parquet.ancient_dates import DateFixNeededError
from goldseam.formats.registry import format_by_extension
from goldseam.onboarding.files import exporters
from goldseam.onboarding.files.folders import as_glob, grouped, may_be_data
from goldseam.onboarding.files.outline import Outline, name_in
from goldseam.onboarding.files.sampling import Sample, Sampler

# A wrong guess of one of these shows in the drafted columns. A code page or a lost sheet stays a doubt.
_DECLARED = ("read.header", "read.delimiter", "records")
# These change nothing in a file that lacks their sign. The others would drop or shift its rows.
_HARMLESS = {"escape", "quote", "formulas"}
_MONTH = re.compile(r"(?i)(?:jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-zäé]{0,6}\b")
_MOST_PARENT_COLUMNS = 5


def tables_of(sampler: Sampler, outline: Outline) -> Iterator[Outline]:
    """Yields an outline for each table: an archive, a workbook, a dump or files named alike may hold several."""
    if outline.keys.get("format") == "delta":
        yield outline
        return
    for packed in _by_member(sampler, outline):
        file = sampler.first_member(packed)
        found = exporters.format_of(file)
        known = packed if found == format_by_extension(file.name) else packed.having(format=found)
        if found == "excel":
            tables = _by_sheet(sampler, known, file)
        else:
            tables = exporters.laid_out(known, file) if found in ("csv", "tsv") else [known]
        yield from (each for table in tables for each in _by_header(sampler, table))


def settled(sampler: Sampler, outline: Outline) -> tuple[Outline, Sample]:
    """Reads a table again and again, each time with the keys that the signs in its files call for."""
    try:
        sample = sampler.read(outline)
    except DateFixNeededError as error:
        outline = outline.having(parquet_date_fix=error.fix)
        sample = sampler.read(outline)
    if sample.delimiter and "header" not in outline.read and _header_is_data(sample):
        outline = outline.reading(
            "The first row is data, so the columns are numbered. `read.names` names them.", header=False
        )
        sample = sampler.read(outline)
    while sign := _sign(sample, outline.read):
        seen, keys = sign.message.split(". ")[0], " and ".join(f"`{key}`" for key in sign.likely)
        remark = f"{'' if sign.is_evident else 'AMBIGUOUS: '}{seen}. Hence {keys}."
        outline = outline.reading(remark, **sign.likely)
        sample = sampler.read(outline)
    doubts = doubts_among(sample.notes)
    for (key, assumed), count in Counter((doubt.key, doubt.assumed) for doubt in doubts).items():
        if key in _DECLARED and assumed is not None and count == sample.parts:
            value = assumed if key != "read.header" else assumed.isdecimal() and int(assumed)
            outline = outline.having(records=value) if key == "records" else outline.reading(**{key[5:]: value})
    if sample.format == "json" and sample.count == 1 < len(sample.header) and sample.is_nested("{"):
        remark = "AMBIGUOUS: read as one row. If each key is a record's id, have the records sent as a list."
        outline = outline.having(remark)
    if sample.format in ("csv", "tsv", "excel", "fixed") and (odd := sample.odd_rows()):
        advice = "If they are no data, set `read.header`, `skip_rows`, `skip_footer` or `range`, and mend the types."
        outline = outline.having(f"AMBIGUOUS: some rows are unlike the others: {', '.join(map(str, odd))}. {advice}")
    return outline, sample


def lists_in(sampler: Sampler, outline: Outline, sample: Sample, key: str | None) -> Iterator[Outline]:
    """Yields an outline for each list of objects inside a JSON table's records. `key` is the table's, as sent."""
    if sample.format not in ("json", "jsonl"):
        return
    found = nested_lists(sampler.first_member(outline))
    for path, fields in found.items():
        above = [other for other in found if path.startswith(f"{other}.")]
        owner = normalize(above[-1].rpartition(".")[2]) if above else outline.name
        own = [name for name in fields if (name == key and not above) or normalize(name) == "id"]
        parent = {normalize(f"{owner.removesuffix('s')}_{name}"): name for name in own or fields[:_MOST_PARENT_COLUMNS]}
        child = replace(outline, remarks=()).named(f"{owner}_{path.rpartition('.')[2]}")
        yield child.having(f"The items of a list inside each of {owner}.", records=path, parent=parent)


def _sign(sample: Sample, declared: Mapping[str, object]) -> Doubt | None:
    signs = [doubt for doubt in doubts_among(sample.notes) if doubt.likely.keys() - declared.keys()]
    for sign in signs:
        if sign.likely.keys() <= _HARMLESS or sum(each.likely == sign.likely for each in signs) == sample.parts:
            return sign
    return None


def _header_is_data(sample: Sample) -> bool:
    """Tells whether the header has numbers and dates just where the rows do, and is not a run of years."""
    values = [cell.strip() for cell in sample.header if is_value(cell)]
    if not values or all(re.fullmatch(r"(?:19|20)\d\d", value) for value in values):
        return False
    own = sample.header[: len(sample.header) - len(sample.from_folders)]
    filled = [(cell, sample.examples(place)) for place, cell in enumerate(own) if cell and cell != "\\N"]
    return not any(examples and all(map(is_value, examples)) and not is_value(cell) for cell, examples in filled)


def _by_member(sampler: Sampler, outline: Outline) -> list[Outline]:
    file = sampler.first_file(outline)
    if not archives.is_archive(replace(file, options=replace(file.options, format="csv"))):
        return [outline]
    members = list(archives.members_of(file))
    data = [name for name in members if may_be_data(name)]
    if len(members) <= 1 or not data:
        return [outline]
    groups = [outline.named(name_in(files[0])).reading(members=glob) for glob, files in grouped(data, members).items()]
    extensions = {splitext(name)[1] for name in data}
    if (
        len(groups) > 1
        and len(extensions) == 1
        and len({*(_names(h) for each in groups for h in sampler.headers(each).values())}) == 1
    ):
        remark = "AMBIGUOUS: the archive's files have the same columns, and are read as one table."
        return [outline.reading(remark, members=f"*{extensions.pop()}")]
    return groups if len(groups) > 1 else [replace(groups[0], name=outline.name)]


def _by_sheet(sampler: Sampler, outline: Outline, file: InputFile) -> list[Outline]:
    from goldseam.formats.workbooks.sheets import SUMMARY, open_workbook

    with open_workbook(file.name, file.local) as book:
        sizes = {name: (cells.height, cells.width) for name in book.visible if (cells := book.sheet(name).cells).height}
        first = book.named(None)
    tables = [name for name, size in sizes.items() if min(size) > 1] or sorted(sizes, key=sizes.__getitem__)[-1:]
    if [*sizes] in (first, []):
        return [outline]
    headers = {name: next(iter(sampler.headers(outline.reading(sheet=name)).values()), ()) for name in tables}
    # A summary repeats the other sheets' figures.
    groups = [*_alike({name: header for name, header in headers.items() if not SUMMARY.search(name)})]
    groups += [[name] for name in tables if SUMMARY.search(name)]
    if left := [name for name in sizes if name not in tables]:
        outline = outline.having(f"Not read, since they hold no table: the sheets {', '.join(left)}.")
    found = []
    for sheets in groups:
        kinds = {re.sub(r"\d+", "9", _MONTH.sub("9", name)) for name in sheets}
        are_periods = len(kinds) == 1 and "9" in min(kinds)
        remark = f"{', '.join(sheets)} have the same columns, and are read as one table."
        remarks = [remark if are_periods else f"AMBIGUOUS: {remark}"]
        chosen: object = sheets if len(sheets) > 1 else sheets[0]
        # The next workbook may have one more of them.
        if len(sheets) > 1 or _MONTH.match(sheets[0]):
            others = [f"!{name}" for name in sizes if name not in sheets]
            chosen = ["*", *others] if others else "*"
        is_named = len(groups) > 1 and len(sheets) == 1
        own = outline.named(f"{outline.name}_{sheets[0]}") if is_named else outline
        found.append(own.reading(*remarks[: len(sheets) - 1], sheet=chosen))
    return found


def _by_header(sampler: Sampler, outline: Outline) -> list[Outline]:
    """Parts the files that are named alike but have other columns, such as `table1.csv` and `table2.csv`."""
    files = sampler.files(outline)
    if len(files) == 1 or len(files) > sampler.MOST_FILES or outline.keys.get("mode"):
        return [outline]
    headers = sampler.headers(outline)
    # Without a header, the first rows would be compared.
    if (
        len(_alike(headers)) == 1
        or headers.keys() != set(files)
        or any(any(map(is_value, h)) for h in headers.values())
    ):
        return [outline]
    return [replace(outline, remarks=()).named(splitext(path)[0]).having(path=as_glob(path)) for path in files]


def _alike(headers: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Groups those that share most of their columns with the first of a group."""
    groups: dict[frozenset[str], list[str]] = {}
    for name, header in headers.items():
        own = _names(header)
        first = next((other for other in groups if len(own & other) * 3 >= len(own | other) * 2), own)
        groups.setdefault(first, []).append(name)
    return list(groups.values())


def _names(header: Sequence[str]) -> frozenset[str]:
    return frozenset(map(normalize, header))
