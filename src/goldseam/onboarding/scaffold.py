"""The `init` command: writes a new project that runs as it is."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from goldseam.codes import UsageError
from goldseam.config.json_schema import json_schema
from goldseam.config.reader import SETTINGS_FILES

_SCHEMA_FILE = "goldseam.schema.json"
_SQLITE_HEADER = b"SQLite format 3\0"
_LIKE_URL = re.compile(r"\w\w:/|[:/].*@|^\$\{|(password|pwd)=", re.IGNORECASE)
_NO_DATABASES = {
    "https?": "Save a reply or download a sample, and draft from that. An API then takes a `rest` connection.",
    "sftp|s3[an]?|abfss?|az|wasbs?": "Copy a sample here and draft from that, then set the connection's `root`.",
    "file": "Give the path without file://.",
    "ftps?|gs|gcs|hdfs|smb|ssh": "Copy the files here, and draft from those.",
}

_SETTINGS = """\
template_version: "1.1"
lake: lake              # a folder, s3://... or abfss://...
timezone: UTC           # of "today", schedules and quiet hours

# Who answers for what, and how to reach them. `goldseam validate --strict` asks for these.
# roles: {admin: data-team}
# owners:
#   data-team: {urgent: [team-chat], digest: [team-chat]}
# channels:
#   team-chat: {type: slack, url: "${SLACK_URL}"}
"""

_LOAD = """\
domain: Sales
source: Shop
connection: {type: files, root: landing}
entities:
  orders:
    path: orders.csv    # for a file a day: "orders/{date}.csv"
    contract:
      key: [order_id]
      columns:
        order_id: long
        order_date: {type: date, required: true}
        currency: {type: string, allowed: [EUR, USD, GBP]}
        amount: {type: "decimal(12,2)", min: 0}
"""

_ORDERS = """\
order_id,order_date,currency,amount
1,2026-01-05,EUR,19.90
2,2026-01-05,USD,250.00
3,2026-01-06,GBP,7.25
"""

_EXAMPLE = {"loads/Sales_Shop.yml": _LOAD, "landing/orders.csv": _ORDERS}


class Written(list[Path]):
    """The files that `init` wrote. Its `notes` say what was left out, or how a database differs from its load."""

    def __init__(self, files: Iterable[Path], notes: Iterable[str] = ()) -> None:
        super().__init__(files)
        self.notes = list(notes)


def init(folder: str | Path = ".", sample: str | Path | None = None, tables: str | Sequence[str] = ()) -> Written:
    """Scaffolds a project, or adds a drafted load to one. Returns the files written; overwrites none.

    `sample` is a file, a folder or a database's URL, and `tables` are globs that choose among a database's tables.
    For a database that the project reads already, it writes nothing, and the `notes` say what has changed.
    """
    folder = Path(folder)
    is_project = any((folder / name).exists() for name in SETTINGS_FILES)
    if is_project and sample is None:
        raise UsageError(f"{folder} is a project already. To add a load to it, run: goldseam init --from SOURCE")
    settings = {} if is_project else {"goldseam.yml": _SETTINGS}
    patterns = [each.strip() for text in ([tables] if isinstance(tables, str) else tables) for each in text.split(",")]
    if sample is not None and (database := _as_database(sample)):
        return _from_database(folder, database, patterns, settings)
    if patterns:
        raise UsageError("--tables chooses among a database's tables. Give its URL to --from.")
    files, notes = _EXAMPLE, list[str]()
    if sample is not None:
        from goldseam.onboarding.draft import draft_files

        files, notes = draft_files(folder, Path(sample))
    return Written(write_project(folder, {**settings, **files}), notes)


def _as_database(sample: str | Path) -> str | Path | None:
    """Returns a URL, or the path of a SQLite file. A mistyped URL counts too, since no message may show it."""
    with suppress(OSError):
        if Path(sample).is_file():
            with Path(sample).open("rb") as stream:
                return Path(sample) if stream.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER else None
        if Path(sample).exists():
            return None
    for schemes, advice in _NO_DATABASES.items():
        if re.match(rf"\s*({schemes}):/", str(sample), re.IGNORECASE):
            takes = "--from takes a file or folder on this machine, or a database's URL."
            raise UsageError(f"{takes} {advice}")
    return str(sample) if _LIKE_URL.search(str(sample)) else None


def _from_database(folder: Path, database: str | Path, patterns: list[str], settings: Mapping[str, str]) -> Written:
    from goldseam.onboarding.database.draft import draft_database
    from goldseam.onboarding.dotenv_file import add_variables

    draft = draft_database(folder, database, patterns)
    written = write_project(folder, {**settings, **draft.files}) if draft.files else []
    with _writing():
        written += add_variables(folder, draft.variables) if draft.variables else []
    return Written(written, draft.notes)


def write_project(folder: Path, files: Mapping[str, str]) -> list[Path]:
    if taken := [name for name in files if (folder / name).exists()]:
        raise UsageError(f"{folder / taken[0]} exists already, and nothing is overwritten.")
    extras = {
        _SCHEMA_FILE: json.dumps(json_schema(), indent=1) + "\n",
        ".gitignore": ".env\n.goldseam/\nlake/\ndeployed/\n",
    }
    written = {**files, **{name: text for name, text in extras.items() if not (folder / name).exists()}}
    with _writing():
        for name, text in written.items():
            if name.endswith(".yml"):
                text = f"# yaml-language-server: $schema={'../' * name.count('/')}{_SCHEMA_FILE}\n{text}"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in written]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be written: {error.strerror}.") from error
