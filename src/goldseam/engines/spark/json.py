"""JSON Lines read on the executors, with each number's digits and each key's order.

Spark's own reader rounds numbers, passes over what follows an object, and keeps the last of a repeated key. So a
pattern splits each line into its members. It admits a strict part of JSON, and every other line is set aside as odd.
"""

from goldseam.engines.base import Engine, JsonLines, Relation
from goldseam.engines.dialects.spark import SparkDialect
from goldseam.engines.spark.lines import before, gapless_shifts, is_utf8, with_shifts

sql = SparkDialect()

_DEEPEST = 5
_LONGEST_BYTES = 2_000_000

# These are Java's, and possessive, since a group that can give back overflows the stack on a long text.
_GAP = r"[ \t]*+"
_HEX = "[0-9a-fA-F]"
# Left out: half a surrogate pair, and a control character by its number, which Spark would spell another way.
_CODE_POINT = rf"u(?:[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|(?![dD][89a-fA-F]|00[01]){_HEX}{{4}})"
_STRING = rf'"(?:[^"\\\x00-\x1f]++|\\(?:["\\/bfnrt]|{_CODE_POINT}))*+"'
_SCALAR = rf"{_STRING}|-?+(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][+-]?+[0-9]++)?+|true|false|null"
_ANY_STRING = r'"(?:[^"\\]++|\\.)*+"'


def json_lines(engine: Engine, lines: Relation, blank: str, most_keys: int) -> JsonLines | None:
    parsed = engine.stage(_parsed(lines, blank))
    counted = "block, count(*), min(place), max(place), count(line), count_if(NOT is_utf8)"
    found = sorted(engine.rows(f"SELECT {counted} FROM {parsed} GROUP BY block"))
    if not found or any(block[-1] for block in found):
        return None
    blocks, counts, firsts, lasts, odd_counts, _ = zip(*found, strict=True)
    if (shifts := gapless_shifts(counts, firsts, lasts)) is not None:
        rows = f"(SELECT l.*, place + shift AS number FROM {with_shifts(parsed, blocks, shifts)})"
    else:
        number = "row_number() OVER (PARTITION BY block ORDER BY place) + shift"
        rows = engine.stage(f"SELECT l.*, {number} AS number FROM {with_shifts(parsed, blocks, before(counts))}")
    shapes = f"SELECT keys, min(number) AS number FROM {rows} AS r WHERE line IS NULL GROUP BY keys"
    keys = engine.rows(
        f"SELECT key, min(struct(number, spot)) FROM ({shapes}) AS s LATERAL VIEW posexplode(keys) AS spot, key "
        f"GROUP BY key LIMIT {most_keys + 1}"
    )
    if len(keys) > most_keys:
        return None
    zipped = f"SELECT keys AS key, texts AS text, are_numbers AS is_number FROM {parsed} WHERE line IS NULL"
    return JsonLines(
        plain=f"(SELECT number, map_from_arrays(keys, texts) AS members FROM {rows} AS r WHERE line IS NULL)",
        values=f"(SELECT inline(arrays_zip(key, text, is_number)) FROM ({zipped}) AS z)",
        odd=f"(SELECT number, line FROM {rows} AS r WHERE line IS NOT NULL)",
        odd_count=sum(odd_counts),
        keys={key: (number, spot) for key, (number, spot) in keys},
    )


def _parsed(lines: Relation, blank: str) -> str:
    """A plain line's `keys` and `texts`, or an odd one's `line`."""
    member = rf"\G(?:\A\{{|(?!\A),){_GAP}{_STRING}{_GAP}:{_GAP}{_value(_DEEPEST)}{_GAP}"
    # Nothing is trimmed from bytes that are not UTF-8, since Spark may fail on them.
    content = f"CASE WHEN is_utf8 THEN btrim(line, {sql.text(blank)}) ELSE '?' END"
    members = f"CASE WHEN octet_length(line) <= {_LONGEST_BYTES} THEN {_all('content', member)} END"
    names = f"transform(members, m -> regexp_extract(m, {sql.text(_ANY_STRING)}, 0))"
    values = f"zip_with(members, names, (m, n) -> btrim(substr(m, instr(m, n) + length(n)), {sql.text(': ' + chr(9))}))"
    is_plain = "size(keys) > 0 AND concat(array_join(members, ''), '}') = content"
    is_plain += " AND size(array_distinct(keys)) = size(keys)"
    rows = f"(SELECT *, {is_utf8('line')} AS is_utf8 FROM {lines})"
    rows = f"(SELECT * FROM (SELECT *, {content} AS content FROM {rows} AS r) AS r WHERE content <> '')"
    for added in (
        f"{members} AS members",
        f"{names} AS names",
        f"transform(names, n -> {_unquoted('n')}) AS keys, {values} AS sent",
        f"transform(sent, v -> {_text('v')}) AS texts",
        "transform(sent, v -> contains('-0123456789', left(v, 1))) AS are_numbers",
    ):
        rows = f"(SELECT *, {added} FROM {rows} AS r)"
    kept = f"block, place, is_utf8, keys, texts, are_numbers, IF({is_plain}, NULL, line) AS line"
    return f"SELECT {kept} FROM {rows} AS r"


def _value(depth: int) -> str:
    if not depth:
        return f"(?>{_SCALAR})"
    inner = _value(depth - 1)
    items = rf"\[{_GAP}(?:{inner}{_GAP}(?:,{_GAP}(?!\])|(?=\])))*+\]"
    members = rf"\{{{_GAP}(?:{_STRING}{_GAP}:{_GAP}{inner}{_GAP}(?:,{_GAP}(?!\}})|(?=\}})))*+\}}"
    return f"(?>{_SCALAR}|{items}|{members})"


def _all(text: str, pattern: str) -> str:
    return f"regexp_extract_all({text}, {sql.text(pattern)}, 0)"


def _text(value: str) -> str:
    """A string's characters, null for null, and anything else as compact JSON."""
    respelled = f"btrim(to_json(array({_unquoted('t')})), '[]')"
    tokens = _all(value, rf'{_ANY_STRING}|[^" \t]++')
    compact = rf"array_join(transform({tokens}, t -> IF(contains(t, '\\'), {respelled}, t)), '')"
    return (
        f"CASE WHEN startswith({value}, '\"') THEN {_unquoted(value)} "
        f"WHEN left({value}, 1) IN ('[', '{{') THEN {compact} WHEN {value} <> 'null' THEN {value} END"
    )


def _unquoted(string: str) -> str:
    decoded = f"from_json(concat('[', {string}, ']'), 'ARRAY<STRING>', map('mode', 'FAILFAST'))[0]"
    return rf"IF(contains({string}, '\\'), {decoded}, substr({string}, 2, length({string}) - 2))"
