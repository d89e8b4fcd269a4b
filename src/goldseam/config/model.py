"""A model: one gold table."""

from typing import Literal

from pydantic import Field

from goldseam.config.base import Document, Duration, Faults, Name, Section
from goldseam.config.common import Attempts, EngineConfig, Roles, Volume


class ModelExpectation(Section):
    """A condition on each row of a model's result. A row for which it is null passes."""

    sql: str = Field(description="A boolean SQL expression.")
    on_violation: Literal["fail", "keep"] = Field("fail", description="Fail the model, or only count the row.")


class Model(Document, Attempts):
    """`models/NAME.yml` builds `gold.NAME`. Its dependencies are read from the SQL."""

    sql: str | None = Field(None, description="One SELECT over `silver.*`, `gold.*` and the other schemas.")
    sql_file: str | None = Field(None, description="A file that holds the SELECT.")
    description: str | None = Field(None, description="What the table holds; written into the Delta table.")
    domain: Name | None = Field(None, description="The business area; that of its inputs by default.")
    roles: Roles = Field(default_factory=Roles, description="Who holds each role here.")
    expectations: dict[Name, ModelExpectation] = Field({}, description="Checked before the commit, by name.")
    engine: EngineConfig | None = Field(None, description="Replaces the project's engine for this model.")
    volume: Volume = Field(default_factory=Volume, description="What an unusual row count does.")
    freshness: Duration | None = Field(None, description="How old the table may get before it is reported stale.")
    critical: bool = Field(False, description="Its failures pass through quiet hours.")
    enabled: bool = Field(True, description="`false` parks it.")

    def _faults(self) -> Faults:
        if bool(self.sql) == bool(self.sql_file):
            yield (), "A model needs `sql` or `sql_file`, once"
