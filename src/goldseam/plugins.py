"""What a package imports to add a kind of source. Unlike the other modules below `goldseam`, this one is public."""

from goldseam.batch import Position
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt
from goldseam.config.base import Duration, Section
from goldseam.config.entity import Entity
from goldseam.config.source_kinds import Connection, SourceKind
from goldseam.config.templates import fill_date
from goldseam.sources.base import Checkpoint, DatasetName, Plan, Source, SourceContext

__all__ = [
    "Checkpoint",
    "Code",
    "Connection",
    "DatasetName",
    "Doubt",
    "Duration",
    "Entity",
    "LoadError",
    "Plan",
    "Position",
    "Section",
    "Source",
    "SourceContext",
    "SourceKind",
    "fill_date",
]
