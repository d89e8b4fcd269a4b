"""Unpacks the members of a zip archive to scratch space. A member's name is only a label, and never a path."""

import errno
import posixpath
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo, compressor_names  # type: ignore[attr-defined]

from goldseam.batch import part_name
from goldseam.codes import Code, LoadError
from goldseam.codes.phrases import listed
from goldseam.config.names import normalize
from goldseam.formats.base import END_BYTES, FormatOptions, InputFile, unreadable
from goldseam.formats.file_names import columns_named_in, is_not_data, natural_order
from goldseam.formats.registry import format_by_extension, is_zip_name
from goldseam.formats.totals.control_files import MAX_BYTES, ControlFile, parse_control
from goldseam.storage.base import Entry, Folder
from goldseam.storage.folder import LocalFolder

MAX_MEMBERS = 10_000
MAX_RATIO = 250
"""How many times its own size an archive may unpack to, once that is more than `ANY_RATIO_BYTES`."""
ANY_RATIO_BYTES = 100_000_000

_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_OF_WORKBOOKS = {"[Content_Types].xml", "mimetype"}
_IS_ENCRYPTED = 0x1


def is_archive(file: InputFile) -> bool:
    """Tells by a file's name or, where its format is declared, by its content. A workbook is a zip file, but none."""
    if not is_zip_name(file.name):
        # A table may have thousands of Parquet files, and each look at one is a request.
        may_be_misnamed = file.options.declared_format and format_by_extension(file.name) != "parquet"
        if not (may_be_misnamed and file.size and file.folder.read_range(file.path, 0, 4) in _SIGNATURES):
            return False
    if not file.size:
        return True
    with _opened(file) as archive:
        return _OF_WORKBOOKS.isdisjoint(archive.namelist())


def names_in(folder: Folder, archive: Entry) -> list[str]:
    """Lists an archive's members from its end alone, without fetching it. A damaged one has none."""
    try:
        tail = folder.read_range(archive.path, max(archive.size - END_BYTES, 0), archive.size) if archive.size else b""
        return [_name_of(each) for each in ZipFile(BytesIO(tail)).infolist()]
    except (BadZipFile, NotImplementedError, ValueError):
        return []


def members_of(file: InputFile) -> dict[str, ZipInfo]:
    """Returns an archive's members by name, in order, without folders and what the packing program added."""
    if not file.size:
        return {}
    with _opened(file) as archive:
        if len(entries := archive.infolist()) > MAX_MEMBERS:
            raise unreadable(file.name, f"has more than {MAX_MEMBERS:,} members, which is the limit")
        # Opening a member checks its name. With a damaged one, it could be passed over.
        for entry in (each for each in entries if not _obstacle(each)):
            archive.open(entry).close()
    # `zipfile` does not notice when a damaged entry has swallowed those after it.
    if int.from_bytes(file.tail().rpartition(_SIGNATURES[1])[2][6:8], "little") not in (len(entries), 0xFFFF):
        raise unreadable(file.name, "is a damaged zip archive")
    named = [(_name_of(each), each) for each in entries]
    if any("_delta_log" in name.split("/") for name, _ in named):
        raise unreadable(file.name, "holds a Delta table, whose files also keep replaced rows. Have it sent unpacked")
    named = [(name, each) for name, each in named if _is_data(name)]
    if twice := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise unreadable(file.name, f"has two members with the same name: {listed(twice)}")
    return dict(sorted(named, key=lambda member: natural_order(member[0])))


def _chosen(file: InputFile, members: dict[str, ZipInfo]) -> dict[str, ZipInfo]:
    """Returns the members that `read.members` names. Raises if it names none, or if one has no known format."""
    if glob := file.options.read.members:
        held, members = list(members), {name: each for name, each in members.items() if _matches(name, glob)}
        if not members:
            message = f"{file.name} has no member that matches `read.members: {glob}`."
            raise LoadError(Code.RAW_SCHEMA, f"{message} It holds {listed(held, 10) or 'no file'}.")
    unknown = [name for name in members if not (format_by_extension(name) or is_zip_name(name))]
    if unknown and not file.options.declared_format:
        raise LoadError(
            Code.CFG_INVALID,
            f"The format of {listed(unknown)} in {file.name} cannot be told from its name. Choose the data with "
            '`read: {members: "*.csv"}` or the like, or set the entity\'s `format`.',
        )
    return members


def unpacked(file: InputFile) -> Iterator[InputFile]:
    """Yields each member that is to be read as a file of its own."""
    members, wanted = members_of(file), file.options.control_name
    controls = _control_files(file, {name: each for name, each in members.items() if wanted and wanted.is_one(name)})
    members = _chosen(file, {name: each for name, each in members.items() if name not in controls})
    for control in controls.values():
        control.require_listed(members, lambda name: _is_wanted(name, file.options.read.members))
    if not members:
        return
    # The declared sizes can be trusted, since `zipfile` reads no further and then finds the checksum wrong.
    if (size := sum(each.file_size for each in members.values())) > max(MAX_RATIO * file.size, ANY_RATIO_BYTES):
        fault = f"would unpack to {size // 10**6:,} MB, more than {MAX_RATIO} times its size, which is the limit"
        raise unreadable(file.name, fault)
    with _opened(file) as archive:
        for name, entry in members.items():
            _require_readable(part_name(file.name, name), entry)
            scratch = Path(mkdtemp(dir=file.scratch))
            with archive.open(entry) as packed, (scratch / "member").open("wb") as copy:
                shutil.copyfileobj(packed, copy)
            columns = (*file.options.folder_columns, *columns_named_in(PurePosixPath(name).parent))
            options = replace(
                _with_control(file, name, controls),
                folder_columns=tuple({normalize(c.name): c for c in columns}.values()),
            )
            member = InputFile(
                part_name(file.name, name), LocalFolder(scratch), "member", options, file.engine, scratch, file.report
            )
            if is_zip_name(name) or is_archive(member):
                raise unreadable(member.name, "is an archive inside an archive. Have it sent packed only once")
            yield member


def _control_files(file: InputFile, members: Mapping[str, ZipInfo]) -> dict[str, ControlFile]:
    found: dict[str, ControlFile] = {}
    if not (members and (totals := file.options.totals)):
        return found
    with _opened(file) as archive:
        for name, entry in members.items():
            _require_readable(label := part_name(file.name, name), entry)
            with archive.open(entry) as packed:
                found[name] = parse_control(label, packed.read(MAX_BYTES + 1), totals)
    return found


def _is_wanted(name: str, glob: str | None) -> bool:
    return _matches(name, posixpath.basename(glob)) if glob else format_by_extension(name) is not None


def _with_control(file: InputFile, name: str, controls: Mapping[str, ControlFile]) -> FormatOptions:
    """Returns a member's options, with its control file if the archive has one."""
    wanted = file.options.control_name
    places = [*wanted.places(name), *wanted.places(posixpath.basename(file.name))] if wanted else []
    found = next((controls[each] for each in places if each in controls), None)
    return replace(file.options, stated_for=found.stated_for) if found else file.options


def _name_of(entry: ZipInfo) -> str:
    return entry.filename.replace("\\", "/").removeprefix("./")


def _is_data(name: str) -> bool:
    *folders, own = name.split("/")
    hidden = (is_not_data(each, is_folder=True) for each in folders if each not in (".", ".."))
    return bool(own) and not is_not_data(own, is_folder=False) and not any(hidden)


def _matches(name: str, glob: str) -> bool:
    """Matches in any letter case and below any folder, since senders often pack a folder around their files."""
    name, glob = f"/{name.lower()}", glob.lower().replace("\\", "/").removeprefix("./").lstrip("/")
    if "/" not in glob:
        name = name[name.rindex("/") :]
    return name.endswith(f"/{glob}") or fnmatchcase(name, "*/" + glob.replace("**/", "*"))


def _require_readable(name: str, entry: ZipInfo) -> None:
    if obstacle := _obstacle(entry):
        raise unreadable(name, obstacle)


def _obstacle(entry: ZipInfo) -> str | None:
    if entry.flag_bits & _IS_ENCRYPTED:
        return "is encrypted. Have the archive sent without a password"
    # `zipfile` puts no bound on the memory that the other methods take.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        method = compressor_names.get(entry.compress_type, f"method {entry.compress_type}")
        return f"is packed with {method}. Have it packed with deflate, the usual method"
    return None


@contextmanager
def _opened(file: InputFile) -> Iterator[ZipFile]:
    with file.local.open("rb") as content:
        starts_well = content.read(4) in _SIGNATURES
        try:
            archive = ZipFile(content)
        except (BadZipFile, NotImplementedError, ValueError) as cause:
            fault = "is cut short or damaged: its zip directory cannot be read" if starts_well else "is no zip archive"
            raise unreadable(file.name, fault, str(cause)) from cause
        try:
            yield archive
        except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError) as cause:
            # A damaged offset makes `zipfile` seek before the start.
            if isinstance(cause, OSError) and cause.errno != errno.EINVAL:
                raise
            raise unreadable(file.name, "is a damaged zip archive", str(cause)) from cause
