"""A drafted entity before it has a contract: its name, its keys so far, and what to tell the user about them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from goldseam.config.names import normalize


@dataclass(frozen=True)
class Outline:
    name: str
    keys: Mapping[str, object]
    """The entity's keys, but for `read`."""
    read: Mapping[str, object] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    """One that starts with `AMBIGUOUS:` marks what only the user can know."""

    @property
    def entity(self) -> dict[str, object]:
        return {**self.keys, **({"read": dict(self.read)} if self.read else {})}

    def having(self, *remarks: str, **keys: object) -> "Outline":
        return replace(self, keys={**self.keys, **keys}, remarks=(*self.remarks, *remarks))

    def reading(self, *remarks: str, **read: object) -> "Outline":
        return replace(self, read={**self.read, **read}, remarks=(*self.remarks, *remarks))

    def named(self, name: str) -> "Outline":
        return replace(self, name=normalize(name)[:60].strip("_") or self.name)


def name_in(path: str) -> str:
    """Returns a file's name without its extensions, dates and serial numbers, or else the name of a folder above it."""
    *folders, own = PurePosixPath(re.sub(r"(?i)(?:\.(?:gz|gzip|zip|snappy|zstd))+(?=\.|$)", "", path)).parts
    plain = [each for each in reversed(folders) if "=" not in each]
    # Below `key=value` folders, a file's own name is that of a part.
    for step in (*[PurePosixPath(own).stem] * (len(plain) == len(folders)), *plain):
        words = [
            word
            for word in normalize(step).split("_")
            if not re.fullmatch(r"[\dtz]*\d[\dtz]*|[\da-f]*\d[\da-f]{3,}", word)
        ]
        if words and words[0] != "part":
            return "_".join(words)[:60].strip("_")
    return "data"
