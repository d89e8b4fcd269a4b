"""Tells whether a derived time is counted from the epoch. Engines give it no zone, but it is in UTC."""

from collections.abc import Iterator

from sqlglot import exp

from goldseam.engines.base import Cause, EngineError
from goldseam.engines.translate.sql import parse

_FROM_EPOCH = {
    "epoch_ms",
    "make_timestamp_ms",
    "make_timestamp_ns",
    "make_timestamptz",
    "timestamp_micros",
    "timestamp_millis",
    "timestamp_seconds",
}
_SAME_ZONE = (exp.Paren, exp.Try, exp.Nullif, exp.Sub, exp.DateAdd, exp.TimestampTrunc, exp.TimeToStr)


def counts_from_epoch(text: str, written_in: str) -> bool:
    """Raises if only some of the expression's results do, since no one zone would be right for them all."""
    found = set(map(_is_from_epoch, _results(parse(text, written_in))))
    if len(found) > 1:
        raise EngineError(
            Cause.SQL,
            "It gives both times since the epoch, which are in UTC, and local ones. "
            "Give each its zone with AT TIME ZONE, or derive them in two columns.",
        )
    return found == {True}


def _results(node: exp.Expr | None) -> Iterator[exp.Expr]:
    """Yields the parts of an expression whose time it may give."""
    parts: list[exp.Expr | None]
    if node is None or isinstance(node, exp.Null):
        return
    if isinstance(node, exp.Case):
        parts = [*node.args["ifs"], node.args.get("default")]
    elif isinstance(node, exp.If):
        parts = [node.args["true"], node.args.get("false")]
    elif isinstance(node, exp.Coalesce | exp.Greatest | exp.Least):
        parts = [node.this, *node.expressions]
    elif isinstance(node, exp.Add):
        parts = [node.expression if isinstance(node.this, exp.Interval) else node.this]
    elif isinstance(node, _SAME_ZONE) or (isinstance(node, exp.Cast) and not node.to.is_type(exp.DType.DATE)):
        parts = [node.this]
    else:
        parts = []
        yield node
    for part in parts:
        yield from _results(part)


def _is_from_epoch(node: exp.Expr) -> bool:
    call = node.expression if isinstance(node, exp.Dot) else node
    if isinstance(call, exp.Anonymous):
        return call.name.lower() in _FROM_EPOCH
    start = node.this if isinstance(node, exp.Cast) else node
    is_epoch = start.is_string and start.name.rstrip("0:. T") in ("epoch", "1970-01-01")
    is_counted_on = is_epoch and node.find_ancestor(exp.Add, exp.DateAdd) is not None
    return is_counted_on or isinstance(node, exp.UnixToTime | exp.UnixToStr)
