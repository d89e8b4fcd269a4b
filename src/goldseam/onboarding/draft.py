"""Drafts a load from a file or a folder: an entity for each table there, with a contract that its rows pass."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from goldseam.codes import Code, LoadError, UsageError
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed, plural, run_hint
from goldseam.config.names import normalize, numbered
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.onboarding.files.contract import DraftContract, draft_contract
from goldseam.onboarding.files.folders import as_glob, tables_in
from goldseam.onboarding.files.outline import Outline, name_in
from goldseam.onboarding.files.sampling import Sampler
from goldseam.onboarding.files.tables import lists_in, settled, tables_of
from goldseam.onboarding.files.trial import try_load
from goldseam.onboarding.yaml_text import comment, flow

_MOST_NOTES = 5


@dataclass
class Draft:
    sample: Path
    entities: dict[str, list[str]] = field(default_factory=dict)
    """Each one's lines of YAML."""
    faults: list[LoadError] = field(default_factory=list)
    """Why tables are left out."""
    passed_over: Sequence[str] = ()

    @property
    def root(self) -> Path:
        return self.sample if self.sample.is_dir() else self.sample.parent

    @property
    def notes(self) -> list[str]:
        others = [f"Not taken for data: {listed(self.passed_over, 10)}."] if self.passed_over else []
        return [*(f"Left out: {fault.message}" for fault in self.faults), *others]

    def text(self, root: str) -> str:
        if not self.entities:
            raise next(iter(self.faults), UsageError(f"{self.sample} holds no file of a format that Goldseam reads."))
        domain = (normalize(self.sample.name) or "data" if self.sample.is_dir() else entity_name(self.sample)).title()
        return "\n".join(
            [
                comment(f"Drafted from {self.sample.name}. The types and keys are guesses: check them."),
                *map(comment, self.notes),
                f"domain: {flow(domain.replace('_', ''))}",
                "source: Files",
                f"connection: {flow({'type': 'files', 'root': root})}",
                "entities:",
                *(line for name, lines in self.entities.items() for line in (f"  {flow(name)}:", *_indented(lines, 4))),
                "",
            ]
        )


def entity_name(sample: Path) -> str:
    """Returns the file's name without its extensions, dates and serial numbers."""
    return name_in(sample.name)


def draft_files(project_folder: Path, sample: Path) -> tuple[dict[str, str], list[str]]:
    """Returns the files that a project needs to load the sample, by their paths in it, and notes for the user.

    The draft is run on the sample first. An entity that fails is left out, and one that is doubted says so.
    """
    sample, folder = sample.resolve(), project_folder.resolve()
    if not sample.exists():
        raise UsageError(f"There is no file or folder {sample}.")
    draft = _drafted(sample)
    for name, result in try_load(draft.text(draft.root.as_posix())).items():
        said = result.message.removesuffix(run_hint(result.next_command))
        if result.status == "FAILED":
            del draft.entities[name]
            draft.faults.append(
                LoadError(Code(result.code or Code.CFG_INVALID), f"The draft of {name} fails on the sample. {said}")
            )
        elif result.code == Code.RAW_SUSPECT and not any("# AMBIGUOUS" in line for line in draft.entities[name]):
            draft.entities[name].insert(0, comment(f"AMBIGUOUS: {said}"))
    root = Path(os.path.relpath(draft.root, folder)) if sample.is_relative_to(folder) else draft.root
    text, file = draft.text(root.as_posix()), f"loads/{normalize(sample.name.partition('.')[0]) or 'sample'}.yml"
    marked = text.count("AMBIGUOUS:")
    notes = [f"Check {plural(marked, 'line')} marked AMBIGUOUS in {file}."] if marked else []
    return {file: text}, [*draft.notes, *notes]


def draft_load(sample: Path, root: str) -> str:
    """Returns the YAML of a load that finds the sample below `root`. It has not been run."""
    return _drafted(sample.absolute()).text(root)


def _drafted(sample: Path) -> Draft:
    draft = Draft(sample)
    if sample.is_dir():
        outlines, draft.passed_over = tables_in(sample)
    else:
        outlines = [Outline(entity_name(sample), {"path": as_glob(sample.name)})]
    with TemporaryDirectory(prefix="goldseam-") as scratch, embedded_engine() as engine:
        sampler = Sampler(engine, draft.root, Path(scratch))
        for outline in outlines:
            with _noting(draft.faults):
                for table in tables_of(sampler, outline):
                    with _noting(draft.faults):
                        for contract in _contracts(sampler, table):
                            name = next(each for each in numbered(contract.outline.name) if each not in draft.entities)
                            draft.entities[name] = list(_entity(contract))
    return draft


@contextmanager
def _noting(faults: list[LoadError]) -> Iterator[None]:
    """Lets the other tables be drafted."""
    try:
        yield
    except LoadError as error:
        faults.append(error)


def _contracts(sampler: Sampler, table: Outline) -> Iterator[DraftContract]:
    """Yields the contract of a table, and of each list inside its records."""
    contract = draft_contract(*settled(sampler, table))
    outline, sample = contract.outline, contract.sample
    if sample.malformed > sample.count:
        fault = f"Most rows of {outline.keys['path']} have more or fewer fields than its header."
        raise LoadError(Code.RAW_UNREADABLE, f"{fault} Write its load by hand, with `read: {{delimiter, header}}`.")
    children = list(lists_in(sampler, outline, sample, None if contract.key is None else sample.header[contract.key]))
    if not (children and sample.is_nested("{[")):
        yield contract
    for child in children:
        yield draft_contract(*settled(sampler, child))


def _entity(contract: DraftContract) -> Iterator[str]:
    outline, sample = contract.outline, contract.sample
    doubts = [f"AMBIGUOUS: {note}" for note in sample.notes if isinstance(note, Doubt)]
    others = [note for note in sample.notes if isinstance(note, str) and "as `read." not in note]
    yield comment(f"The sample has {plural(sample.count, 'row')}.")
    yield from map(comment, [*outline.remarks, *doubts[:_MOST_NOTES], *others[:_MOST_NOTES]])
    if sample.malformed:
        yield comment(f"Malformed rows, which a run will quarantine: {sample.malformed:,}.")
    for key, value in outline.entity.items():
        dated = _with_date(str(value)) if key == "path" else value
        if value:
            yield f"{key}: {flow(value)}" + (
                f"  {comment(f'for a file a day: {flow(dated)}')}" if dated != value else ""
            )
    yield "contract:"
    yield from _indented(contract.lines(), 2)


def _with_date(path: str) -> str:
    year, month, day = r"(?<!\d)20\d\d", "(?:0[1-9]|1[0-2])", r"[0-3]\d(?!\d)"
    dated = re.sub(rf"{year}([-_.]?){month}\1{day}", r"{date:%Y\1%m\1%d}", path, count=1)
    return dated.replace("{date:%Y-%m-%d}", "{date}")


def _indented(lines: Iterable[str], spaces: int) -> Iterator[str]:
    return (" " * spaces + line for line in lines)
