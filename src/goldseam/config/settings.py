"""The project's settings: the keys of goldseam.yml."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from goldseam.config.base import Document, Duration, Name, Retention, Scalar, Section, Texts, Zone
from goldseam.config.calendars import Holidays
from goldseam.config.common import EngineConfig, Roles
from goldseam.config.owners import Channel, Owner


class Locks(Section):
    """When a lock's holder is reported, and whether a dead one is released unasked."""

    zombie_after: Duration = Field(
        timedelta(hours=4), description="A holder not provably alive after this is reported as OPS-LOCK-01."
    )
    release_dead_holders: bool = Field(False, description="Release a lock whose holder is proved dead on this host.")


class Endorsement(Section):
    """Who may certify a table, and after how long."""

    reviewers: Texts = Field((), description="Owners who may certify any table.")
    domain_reviewers: dict[str, Texts] = Field({}, description="Owners who may certify one domain's tables.")
    stable_for: Duration = Field(timedelta(days=21), description="The run history that certifying needs.")


class Audit(Section):
    """What `audit` counts as drift."""

    ran_within: Duration = Field(timedelta(days=7), description="An enabled entity should have run this recently.")


class ConsoleToken(Section):
    """A named token for the console."""

    token: str = Field(description="The secret itself.")
    access: Literal["read", "operate"] = Field("read", description="`operate` also allows the actions.")


class Watch(Section):
    """A Delta table that another tool writes."""

    path: str = Field(description="Its folder or URL.")
    owner: str | None = Field(None, description="Who hears when it is late or short.")
    freshness: Duration | None = Field(None, description="How old it may get; learned from its commits otherwise.")


def _http_url(text: str) -> str:
    if text and "${" not in text and not re.match(r"https?://[^/?#\s]+[^?#\s]*$", text, re.IGNORECASE):
        raise ValueError("write it like https://lineage.example.com, and put a query in `endpoint`")
    return text


def _parent_run(text: str) -> str:
    if text and "${" not in text and not re.fullmatch(r".+/[^/]+/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text):
        raise ValueError("write it as NAMESPACE/JOB/RUN_ID, with a UUID for the run")
    return text


def _writable(location: str) -> str:
    if location.lower().startswith("sftp://"):
        raise ValueError("an SFTP server is only read, so sftp:// serves only as the `root` of a `files` connection")
    return location


_Writable = Annotated[str, AfterValidator(_writable)]


class OpenLineage(Section):
    """Where OpenLineage events go; needs the `openlineage` extra."""

    url: Annotated[str, AfterValidator(_http_url)] = Field(description="The server's base URL; blank sends nothing.")
    endpoint: str = Field("api/v1/lineage", description="The path below `url` that takes events.")
    api_key: str | None = Field(None, description="Sent as a bearer token.")
    namespace: str = Field("goldseam", min_length=1, description="The namespace of the project's jobs.")
    parent: Annotated[str, AfterValidator(_parent_run)] = Field(
        "", description="The orchestrator's run that started this one, as `NAMESPACE/JOB/RUN_ID`."
    )
    timeout: Duration = Field(
        timedelta(seconds=5), description="How long one request may take, and an ended run waits for its last events."
    )


class Settings(Document):
    """The project's settings. Every key is optional."""

    lake: _Writable = Field("lake", description="Where the tables live: a folder, `s3://…` or `abfss://…`.")
    storage_options: dict[str, Scalar] = Field({}, description="Credentials and endpoints for object storage.")
    scratch: _Writable = Field(
        ".goldseam/scratch", description="Spill and staging; shared storage for a Spark cluster."
    )
    state: _Writable = Field(".goldseam/state.db", description="The state store: a SQLite file, or `postgresql://…`.")
    config_store: _Writable = Field("deployed", description="Where `deploy` publishes: a folder or URL.")
    keep_bronze: Retention | None = Field(
        None, description="`maintain` expires batches whose date is older than this; `forever` by default."
    )
    erasure_key: str | None = Field(
        None, description="A secret without which nobody can try values against the hashes of erased ones. Keep it."
    )
    timezone: Zone = Field("UTC", description='The zone of "today", of schedules and of quiet hours.')
    holidays: Holidays = Field(
        (), description="A country such as `US`, a subdivision such as `DE-BY`, dates, or a list of these."
    )
    engine: EngineConfig = Field(default_factory=EngineConfig, description="The default engine.")
    sql_dialect: Literal["duckdb", "spark"] = Field("duckdb", description="How the project's own SQL is written.")
    max_parallel: int | None = Field(
        None, ge=1, description="Tasks at once; by default what the machine's cores and free memory allow."
    )
    locks: Locks = Field(default_factory=Locks, description="Dead and overdue lock holders.")
    roles: Roles = Field(default_factory=Roles, description="The default owner of each role.")
    owners: dict[str, Owner] = Field({}, description="Owners by name, and how to reach them.")
    channels: dict[str, Channel] = Field({}, description="Channels by name.")
    endorsement: Endorsement = Field(default_factory=Endorsement, description="The gate for certified tables.")
    audit: Audit = Field(default_factory=Audit, description="Limits of the drift audit.")
    catch_up_days: int = Field(7, ge=0, description="How many missed snapshot dates the scheduler goes back for.")
    heartbeat_url: str | None = Field(None, description="Called after each tick.")
    console_url: str | None = Field(None, description="The console's address, for links in alerts.")
    console_tokens: dict[str, ConsoleToken] = Field({}, description="Tokens by their holder's name.")
    openlineage: OpenLineage | None = Field(
        None, description="Sends an OpenLineage event as each task starts and ends."
    )
    watch: dict[Name, Watch] = Field({}, description="Other tools' Delta tables, known here as `watch.NAME`.")
