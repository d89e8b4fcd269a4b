"""The one map from any Arrow type to the plain Delta type that holds its values."""

import pyarrow as pa

TIMESTAMP = pa.timestamp("us", "UTC")

_KEPT = {pa.type_for_alias(name).id for name in ("string", "binary", "bool", "date32", "float", "double")}
_KEPT |= {kind.id for kind in (pa.int8(), pa.int16(), pa.int32(), pa.int64())}
_WIDER = {
    pa.null(): pa.string(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def plain_type(arrow_type: pa.DataType) -> pa.DataType:
    """Returns the Delta type that holds an Arrow type: the same, a wider one, or text. Timestamps are UTC."""
    types = pa.types
    if arrow_type.id in _KEPT:
        return arrow_type
    if isinstance(arrow_type, pa.BaseExtensionType):
        return pa.string()
    if types.is_dictionary(arrow_type):
        return plain_type(arrow_type.value_type)
    if types.is_map(arrow_type):
        return pa.map_(plain_type(arrow_type.key_type), plain_type(arrow_type.item_type))
    if types.is_struct(arrow_type):
        return pa.struct([(field.name, plain_type(field.type)) for field in arrow_type])
    if types.is_list(arrow_type) or types.is_large_list(arrow_type) or types.is_fixed_size_list(arrow_type):
        return pa.list_(plain_type(arrow_type.value_type))
    if types.is_timestamp(arrow_type):
        return TIMESTAMP
    if types.is_decimal(arrow_type) and 0 <= arrow_type.scale <= arrow_type.precision <= 38:
        return pa.decimal128(arrow_type.precision, arrow_type.scale)
    if types.is_fixed_size_binary(arrow_type):
        return pa.binary()
    return _WIDER.get(arrow_type, pa.string())


def plain_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, plain_type(field.type)) for field in schema])


def type_name(arrow_type: pa.DataType) -> str:
    """Returns a plain type's name as users write it in a contract."""
    if pa.types.is_decimal(arrow_type):
        return f"decimal({arrow_type.precision},{arrow_type.scale})"
    return next((name for name, known in _NAMED.items() if known == arrow_type), str(arrow_type))


def named_type(name: str) -> pa.DataType:
    if name.startswith("decimal("):
        return pa.decimal128(*map(int, name[8:-1].split(",")))
    return _NAMED[name]


def scalar_type(name: str | None) -> pa.DataType | None:
    """Returns the plain type that `type_name` gave this name. None for a nested one."""
    if name is None or "<" in name:
        return None
    return named_type(name) if name in _NAMED or name.startswith("decimal(") else pa.type_for_alias(name)


def type_family(kind: pa.DataType) -> str | None:
    """Returns `number` or `time`. A value may be held in another type of its family."""
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    return "time" if pa.types.is_temporal(kind) else None


_NAMED = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": TIMESTAMP,
}


def holds_map(kind: pa.DataType) -> bool:
    return pa.types.is_map(kind) or any(holds_map(kind.field(place).type) for place in range(kind.num_fields))
