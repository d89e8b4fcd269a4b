"""Rewrites Spark's SQL, in ANSI mode, where sqlglot's translation to DuckDB would compute something else."""

from sqlglot import ErrorLevel, exp

from goldseam.engines.base import UntranslatableError
from goldseam.engines.dialects.duckdb import DuckDbDialect
from goldseam.engines.dialects.regex import re2_template, to_re2
from goldseam.engines.translate.expressions import FUNCTIONS, constant, is_of

sql = DuckDbDialect()

_MICROSECONDS = {"timestamp_seconds": 10**6, "timestamp_millis": 10**3, "timestamp_micros": 1}

PORTABLE = FUNCTIONS | {
    "AddMonths",
    "DateTrunc",
    "FromTimeZone",
    "Nvl2",
    "RegexpSplit",
    "SafeDivide",
    "TimeStrToTime",
    "TsOrDsAdd",
    "TsOrDsToDate",
    "TimestampDiff",
    "make_date",
    *_MICROSECONDS,
}

_INTEGERS = tuple(exp.DataType.INTEGER_TYPES)
_SAME_FIELDS = {"year", "quarter", "month", "week", "day", "doy", "hour", "minute"}


def rewrite(node: exp.Expr) -> str | None:
    """Returns the node as DuckDB's SQL, or None where sqlglot's own will do."""
    return _casts(node) or _patterns(node) or _times(node)


def _sql(node: exp.Expr) -> str:
    return node.sql(dialect="duckdb", unsupported_level=ErrorLevel.RAISE, comments=False)


def _casts(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Div):
        right = _sql(node.expression)
        return f"CASE WHEN {right} = 0 THEN error('Division by zero') ELSE {_sql(node.this)} / {right} END"
    if not isinstance(node, exp.Cast):
        return None
    # sqlglot reads every Spark CAST as a TRY_CAST, which it is only outside ANSI mode.
    cast, value = "TRY_CAST" if node.args.get("safe") else "CAST", _sql(node.this)
    text = f"CAST({value} AS VARCHAR)"
    if node.to.is_type(*exp.DataType.TEXT_TYPES):
        return f"CASE WHEN typeof({value}) = 'TIMESTAMP WITH TIME ZONE' THEN {text}[:-4] ELSE {text} END"
    if not node.to.is_type(*_INTEGERS) or is_of(node.this, *_INTEGERS, exp.DType.BOOLEAN):
        return f"{cast}({value} AS {_sql(node.to)})"
    # Spark cuts a fraction off a number, and refuses one in a text. DuckDB would round both.
    whole = (
        f"CASE WHEN typeof({value}) = 'VARCHAR' THEN regexp_replace({text}, '[^-+0-9\\s]', '?') "
        f"WHEN typeof({value}) = 'BOOLEAN' THEN CAST(TRY_CAST({text} AS BOOLEAN) AS INT)::VARCHAR "
        f"WHEN contains({text}, 'e') THEN CAST(trunc(TRY_CAST({text} AS DOUBLE)) AS VARCHAR) "
        f"ELSE regexp_replace({text}, '\\.\\d*$', '.0') END"
    )
    return f"{cast}({whole} AS {_sql(node.to)})"


def _patterns(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Like | exp.ILike) and not isinstance(node.parent, exp.Escape):
        return f"{_sql(node)} ESCAPE '\\'"
    if not isinstance(node, exp.RegexpLike | exp.RegexpExtract | exp.RegexpReplace | exp.RegexpSplit):
        return None
    if node.args.get("position") or node.args.get("limit"):
        raise UntranslatableError("A regular expression's position or limit cannot be translated")
    written = constant(node.expression, "A regular expression")
    operands = f"{_sql(node.this)}, {sql.text(to_re2(written, only_tests=isinstance(node, exp.RegexpLike)))}"
    if isinstance(node, exp.RegexpExtract):
        return f"regexp_extract({operands}, {constant(node.args.get('group') or exp.Literal.number(1), 'A group')})"
    if isinstance(node, exp.RegexpReplace):
        template = re2_template(constant(node.args.get("replacement"), "A replacement"))
        return f"regexp_replace({operands}, {sql.text(template)}, 'g')"
    return f"{'regexp_matches' if isinstance(node, exp.RegexpLike) else 'string_split_regex'}({operands})"


def _times(node: exp.Expr) -> str | None:
    match node:
        case exp.AtTimeZone():
            return f"CAST(timezone({_sql(node.args['zone'])}, CAST({_sql(node.this)} AS TIMESTAMPTZ)) AS TIMESTAMPTZ)"
        case exp.FromTimeZone():
            zone, local = _sql(node.args["zone"]), f"CAST({_sql(node.this)} AS TIMESTAMP)"
            # Of an hour that comes twice, Spark takes the first and DuckDB the second.
            moment = f"timezone({zone}, {local})"
            earlier = f"{moment} - INTERVAL 1 HOUR"
            return f"CASE WHEN timezone({zone}, {earlier}) = {local} THEN {earlier} ELSE {moment} END"
        case exp.Anonymous() if node.name.lower() in _MICROSECONDS and len(node.expressions) == 1:
            ticks = f"({_sql(node.expressions[0])}) * CAST({_MICROSECONDS[node.name.lower()]} AS BIGINT)"
            return f"make_timestamptz(CAST({ticks} AS BIGINT))"
        case exp.DayOfWeek():
            return f"dayofweek({_sql(node.this)}) + 1"
        case exp.Extract() if node.name.lower() not in _SAME_FIELDS:
            raise UntranslatableError(f"The date part '{node.name}' cannot be translated")
        case exp.TsOrDsAdd() | exp.AddMonths():
            return f"CAST({_sql(node)} AS DATE)"
        case exp.DateTrunc():
            unit = {"MM": "month", "MON": "month", "YY": "year", "YYYY": "year"}.get(node.text("unit").upper())
            return f"CAST(date_trunc({sql.text(unit or node.text('unit'))}, {_sql(node.this)}) AS DATE)"
        case exp.DateDiff() | exp.TimestampDiff() if node.args.get("unit"):
            start, end = (f"CAST({_sql(side)} AS TIMESTAMP)" for side in (node.expression, node.this))
            return f"date_sub({sql.text(node.text('unit'))}, {start}, {end})"
        case exp.TimeToStr() | exp.StrToTime() | exp.TsOrDsToDate() if node.args.get("format"):
            node.set("format", exp.Literal.string(_unquoted_format(node.args["format"])))
    return None


def _unquoted_format(written: exp.Expr) -> str:
    """Finishes a date format: sqlglot maps the letters that it knows, and leaves Java's quotes and the rest."""
    text = constant(written, "A date format").replace("'T'", "T")
    rest = "".join(piece.lstrip("-")[1:].removeprefix("strict") for piece in f"%%{text}"[1:].split("%"))
    if any(character == "'" or (character.isalpha() and character != "T") for character in rest):
        raise UntranslatableError("A part of the date format cannot be translated")
    return text
