"""The parts of a table's full name, `SCHEMA.TABLE`. Nothing else takes one apart."""


def schema_of(full_name: str) -> str:
    return full_name.partition(".")[0]


def without_schema(full_name: str) -> str:
    return full_name.partition(".")[2]
