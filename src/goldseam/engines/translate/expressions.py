"""The portable functions, date formats and type tests that both directions of translation share."""

from sqlglot import exp

from goldseam.engines.base import UntranslatableError

# sqlglot's names for the functions that give the same values on both engines, as they are or once rewritten.
FUNCTIONS = frozenset(
    """
    Abs Acos And AnyValue ArgMax ArgMin Array ArrayAgg ArrayContains ArraySize Asin Atan Atan2 Avg Case Cast Ceil
    Coalesce Concat ConcatWs Contains Corr Cos Count CountIf CovarPop CovarSamp CumeDist CurrentDate CurrentTimestamp
    DateDiff Day DayOfMonth DayOfWeek DayOfYear Degrees DenseRank EndsWith Exists Exp Explode Extract FirstValue Floor
    Greatest Grouping Hour If IsNan JSONExtractScalar Lag LastDay LastValue Lead Least Left Length Levenshtein Ln Log
    LogicalAnd LogicalOr Lower MD5 Max Median Min Minute Month NthValue Ntile Nullif Or Pad PercentRank PercentileCont
    Pi Pow Quarter Radians Rank RegexpExtract RegexpLike RegexpReplace Repeat Replace Reverse Right Round RowNumber
    SHA2 Second Sign Sin SplitPart Sqrt StartsWith Stddev StddevPop StddevSamp StrPosition StrToTime Struct Substring
    Sum Tan TimeToStr TimestampTrunc Translate Trim TryCast Upper Variance VariancePop WeekOfYear Year
    """.split()  # noqa: SIM905
)

TIME_FIELDS = {
    "%Y": "yyyy",
    "%y": "yy",
    "%m": "MM",
    "%-m": "M",
    "%b": "MMM",
    "%B": "MMMM",
    "%d": "dd",
    "%-d": "d",
    "%j": "DDD",
    "%a": "EEE",
    "%A": "EEEE",
    "%H": "HH",
    "%-H": "H",
    "%I": "hh",
    "%-I": "h",
    "%M": "mm",
    "%-M": "m",
    "%S": "ss",
    "%-S": "s",
    "%f": "SSSSSS",
    "%p": "a",
}
"""strftime's directives, and Java's."""


def constant(node: exp.Expr | None, what: str) -> str:
    if not isinstance(node, exp.Literal):
        raise UntranslatableError(f"{what} can be translated only where it is written as a constant")
    return node.name


def is_of(node: exp.Expr, *types: exp.DType) -> bool:
    return node.type is not None and node.type.is_type(*types)


def is_unknown(node: exp.Expr) -> bool:
    return node.type is None or is_of(node, exp.DType.UNKNOWN)
