"""Rewrites DuckDB's casts, division, patterns and times where sqlglot's Spark would compute something else."""

import re

import pyarrow as pa
from sqlglot import ErrorLevel, exp

from goldseam.engines.base import UntranslatableError
from goldseam.engines.dialects.regex import java_template, to_java
from goldseam.engines.dialects.spark import SparkDialect
from goldseam.engines.translate.expressions import FUNCTIONS, TIME_FIELDS, constant, is_of, is_unknown

sql = SparkDialect()

PORTABLE = FUNCTIONS | {
    "DateFromParts",
    "GroupConcat",
    "DayOfWeekIso",
    "RegexpFullMatch",
    "Split",
    "TimeToUnix",
    "UnixToTime",
    "Week",
    "try_strptime",
}

_INTEGERS = tuple(exp.DataType.INTEGER_TYPES)
_ZONED = (exp.DType.TIMESTAMPTZ, exp.DType.TIMESTAMPLTZ)
_ZONELESS = (exp.DType.TIMESTAMP, exp.DType.TIMESTAMPNTZ, exp.DType.DATE)
_CALENDAR_FIELDS = {"year", "quarter", "month", "week", "day", "doy", "hour", "minute", "second"}
_FIELD_OF_FUNCTION = {exp.DayOfWeek: "dow", exp.DayOfWeekIso: "isodow", exp.TimeToUnix: "epoch"}
# DuckDB reads a number with or without its leading zero.
_READ_FIELDS = {field: java[0] if field[-1] in "mdHIMS" else java for field, java in TIME_FIELDS.items()}


def rewrite(node: exp.Expr) -> str | None:
    """Returns the node as Spark SQL, or None where sqlglot's own will do."""
    if isinstance(node, exp.Paren):
        node.type = node.this.type
    return _casts(node) or _arithmetic(node) or _texts(node) or _times(node)


def _sql(node: exp.Expr) -> str:
    return node.sql(dialect="spark", unsupported_level=ErrorLevel.RAISE, comments=False)


def _casts(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Try | exp.Columns | exp.Pivot | exp.SimilarTo | exp.Glob):
        raise UntranslatableError(f"Spark has nothing that works as DuckDB's {node.key.upper()} does")
    if isinstance(node, exp.Join) and node.method in ("ASOF", "POSITIONAL"):
        raise UntranslatableError(f"Spark has no {node.method} JOIN")
    if not isinstance(node, exp.Cast):
        return None
    cast, value, target = "TRY_CAST" if isinstance(node, exp.TryCast) else "CAST", _sql(node.this), _sql(node.to)
    if node.to.is_type(*exp.DataType.TEXT_TYPES):
        return _as_text(node.this)
    if node.to.is_type(*_INTEGERS) and not is_of(node.this, *_INTEGERS):
        # DuckDB rounds where Spark cuts: a double to the even number, and anything else away from zero.
        return (
            f"CASE WHEN typeof({value}) IN ('double', 'float') "
            f"THEN {cast}(bround({cast}({value} AS DOUBLE)) AS {target}) "
            f"ELSE {cast}({cast}({value} AS DECIMAL(38,0)) AS {target}) END"
        )
    if node.to.is_type(exp.DType.DATE) and is_of(node.this, *exp.DataType.TEXT_TYPES):
        # Spark would read a bare year, or a year and month, as a date.
        whole = sql.substitute(sql.substitute(value, r"^(\s*\d+)/(\d+)/", r"\1-\2-"), r"^\s*\d+(?:-\d+)?\s*$", "?")
        return f"{cast}({whole} AS DATE)"
    return f"{cast}({value} AS {target})"


def _as_text(node: exp.Expr) -> str:
    value = _sql(node)
    text = f"CAST({value} AS STRING)"
    if is_of(node, *exp.DataType.TEXT_TYPES, exp.DType.DATE):
        return text
    return (
        f"CASE WHEN typeof({value}) IN ('double', 'float') THEN {sql.as_text(f'CAST({text} AS DOUBLE)', pa.float64())} "
        f"WHEN typeof({value}) = 'timestamp' THEN {text} || '+00' ELSE {text} END"
    )


def _arithmetic(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Div):
        left, right = (f"CAST({_sql(side)} AS DOUBLE)" for side in (node.this, node.expression))
        return f"CASE WHEN {right} = 0 THEN {left} * CAST('inf' AS DOUBLE) ELSE {left} / {right} END"
    if isinstance(node, exp.IntDiv) and not all(is_of(side, *_INTEGERS) for side in (node.this, node.expression)):
        raise UntranslatableError("// can be translated only where both sides are known to be integers; cast them")
    if isinstance(node, exp.Sub) and is_of(node.this, exp.DType.DATE) and is_of(node.expression, exp.DType.DATE):
        return f"datediff({_sql(node.this)}, {_sql(node.expression)})"
    if isinstance(node, exp.Avg) and not is_of(node.this, *_ZONED, *_ZONELESS):
        # Spark would round a decimal's mean to four more places. The call itself stays, for its OVER or FILTER.
        value = node.this.expressions[0] if isinstance(node.this, exp.Distinct) else node.this
        value.replace(exp.Var(this=f"CAST({_sql(value)} AS DOUBLE)"))
    return None


def _texts(node: exp.Expr) -> str | None:
    if isinstance(node, exp.DPipe) and not is_of(node.this, exp.DType.ARRAY) and not is_unknown(node.this):
        return f"concat({_as_text(node.this)}, {_as_text(node.expression)})"
    if isinstance(node, exp.ConcatWs):
        return f"concat_ws({', '.join(map(_as_text, node.expressions))})"
    if isinstance(node, exp.Concat) and not is_of(node.expressions[0], exp.DType.ARRAY):
        return f"concat_ws('', {', '.join(map(_as_text, node.expressions))})"
    if isinstance(node, exp.Like | exp.ILike) and not isinstance(node.parent, exp.Escape):
        # A backslash is plain text to DuckDB.
        node.set("expression", exp.Var(this=rf"replace({_sql(node.expression)}, '\\', '\\\\')"))
    if isinstance(node, exp.RegexpLike | exp.RegexpFullMatch | exp.RegexpExtract | exp.RegexpReplace):
        return _patterns(node)
    return None


def _patterns(node: exp.Expr) -> str:
    given = next(filter(None, map(node.args.get, ("flag", "options", "modifiers", "parameters"))), None)
    flags = constant(given, "A regular expression's options") if given else ""
    if set(flags) - set("gics"):
        raise UntranslatableError(f"The regular expression options '{flags}' cannot be translated")
    text, switches = _sql(node.this), "".join(flag for flag in "is" if flag in flags)
    pattern = f"(?{switches}:{constant(node.expression, 'A regular expression')})"
    if isinstance(node, exp.RegexpFullMatch):
        return sql.matches(text, pattern)
    if isinstance(node, exp.RegexpLike):
        return sql.finds(text, to_java(pattern))
    if isinstance(node, exp.RegexpExtract):
        group = constant(node.args.get("group") or exp.Literal.number(0), "A group")
        return f"regexp_extract({text}, {sql.text(to_java(pattern))}, {group})"
    # Java replaces every match, even an empty one where the last ended. DuckDB replaces only the first unless told.
    java = rf"{to_java(pattern)}(?:\A|(?!\G))"
    template = constant(node.args.get("replacement"), "A replacement")
    if "g" not in flags:
        java = rf"\A((?s:.*?))({to_java(pattern)})"
        template = r"\1" + re.sub(r"\\(.)", lambda m: rf"\{int(m[1]) + 2}" if m[1].isdigit() else m[0], template)
        if re.search(r"\\[89]", constant(node.args["replacement"], "A replacement")):
            raise UntranslatableError("A replacement can be translated with groups up to 7")
    return f"regexp_replace({text}, {sql.text(java)}, {sql.text(java_template(template))})"


def _times(node: exp.Expr) -> str | None:
    match node:
        case exp.TimeToStr():
            return f"date_format({_sql(node.this)}, {_java_format(node.args['format'], reads=False)})"
        case exp.StrToTime():
            return f"to_timestamp_ntz({_sql(node.this)}, {_java_format(node.args['format'], reads=True)})"
        case exp.Anonymous() if node.name.lower() == "try_strptime":
            text, written = node.expressions
            return f"CAST(try_to_timestamp({_sql(text)}, {_java_format(written, reads=True)}) AS TIMESTAMP_NTZ)"
        case exp.AtTimeZone():
            return _in_zone(node)
        case exp.DayOfWeek() | exp.DayOfWeekIso() | exp.TimeToUnix():
            return _field(_FIELD_OF_FUNCTION[type(node)], _sql(node.this))
        case exp.UnixToTime():
            return _from_epoch(node)
        case exp.Week():
            return f"weekofyear({_sql(node.this)})"
        case exp.Extract():
            return _field(node.name.lower(), _sql(node.expression))
        case exp.DateDiff():
            return _boundaries_between(node)
        case exp.TimestampTrunc():
            cut = f"date_trunc('{_unit(node)}', {_sql(node.this)})"
            return cut if is_of(node.this, *_ZONED) else f"CAST({cut} AS TIMESTAMP_NTZ)"
        case exp.Add() | exp.Sub() if is_of(node.this, exp.DType.DATE) and isinstance(node.expression, exp.Interval):
            sign = "+" if isinstance(node, exp.Add) else "-"
            return f"CAST({_sql(node.this)} AS TIMESTAMP_NTZ) {sign} {_sql(node.expression)}"
    return None


def _java_format(written: exp.Expr, *, reads: bool) -> str:
    tokens = re.findall(r"%-?.|[^%]+", constant(written, "A date format"), re.S)
    pieces = []
    for index, token in enumerate(tokens):
        if token[0] != "%":
            pieces.append("'" + token.replace("'", "''") + "'")
        elif token not in TIME_FIELDS or (reads and token in ("%y", "%a", "%A")):
            raise UntranslatableError(f"Spark has no date format that {'reads' if reads else 'writes'} {token} alike")
        else:
            neighbours = [*tokens[max(index - 1, 0) : index], *tokens[index + 1 : index + 2]]
            stands_alone = not any(other[0] == "%" for other in neighbours)
            pieces.append((_READ_FIELDS if reads and stands_alone else TIME_FIELDS)[token])
    return sql.text("".join(pieces))


def _in_zone(node: exp.AtTimeZone) -> str:
    value, zone = _sql(node.this), _sql(node.args["zone"])
    is_zoned = is_of(node.this, *_ZONED)
    if not is_zoned and not is_of(node.this, *_ZONELESS):
        raise UntranslatableError("AT TIME ZONE needs its operand cast to TIMESTAMP or TIMESTAMPTZ")
    node.type = exp.DataType.build("timestampntz" if is_zoned else "timestamptz")
    if is_zoned:
        return f"CAST(from_utc_timestamp({value}, {zone}) AS TIMESTAMP_NTZ)"
    # Of an hour that comes twice, DuckDB takes the second and Spark the first.
    moment = f"to_utc_timestamp(CAST({value} AS TIMESTAMP), {zone})"
    later = f"{moment} + INTERVAL 1 HOUR"
    return f"CASE WHEN from_utc_timestamp({later}, {zone}) = CAST({value} AS TIMESTAMP) THEN {later} ELSE {moment} END"


def _from_epoch(node: exp.UnixToTime) -> str:
    """Translates `to_timestamp`, `make_timestamp` of one number, and `epoch_ms`, which also goes the other way."""
    value, unit = _sql(node.this), {"3": "millis", "6": "micros"}.get(node.text("scale"))
    if unit is None:
        node.type = exp.DataType.build("timestamptz")
        return f"timestamp_micros(CAST(bround(CAST({value} AS DOUBLE) * 1e6) AS BIGINT))"
    if is_of(node.this, *_ZONED, *_ZONELESS):
        raise UntranslatableError("epoch_ms() can be translated only for a number")
    node.type = exp.DataType.build("timestampntz")
    return f"CAST(timestamp_{unit}({value}) AS TIMESTAMP_NTZ)"


def _unit(node: exp.Expr) -> str:
    unit = node.text("unit").lower().removesuffix("s")
    if unit not in _CALENDAR_FIELDS:
        raise UntranslatableError(f"The date part '{unit}' cannot be translated")
    return unit


def _field(name: str, value: str) -> str:
    others = {"dow": f"dayofweek({value}) - 1", "isodow": f"weekday({value}) + 1", "second": f"second({value})"}
    others["epoch"] = f"unix_micros(CAST({value} AS TIMESTAMP)) / 1e6"
    if name not in others and name not in _CALENDAR_FIELDS:
        raise UntranslatableError(f"The date part '{name}' cannot be translated")
    return others.get(name, f"extract({name} FROM {value})")


def _boundaries_between(node: exp.DateDiff) -> str:
    """Counts the boundaries crossed between two times, as DuckDB does. Spark would count whole units."""
    if (unit := _unit(node)) == "week":
        return f"datediff({_sql(node.this)}, {_sql(node.expression)}) DIV 7"
    start, end = (f"date_trunc('{unit}', {_sql(side)})" for side in (node.expression, node.this))
    return f"timestampdiff({unit}, {start}, {end})"
