"""The project's own SQL gives, on the other engine, what it gives on its own."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pytest

from goldseam.engines.translate import to_duckdb, to_spark
from goldseam.engines.translate.sql import parse
from tests.support.spark import NEEDS_SPARK

pytestmark = NEEDS_SPARK

ROWS = pa.table(
    {
        "id": [1, 2, 3, 4],
        "n": [7, -7, 0, None],
        "x": [2.5, -3.5, 1e9, None],
        "m": pa.array([D("2.50"), D("-1.99"), D("10.00"), None], pa.decimal128(12, 2)),
        "s": ["a-b\\c 12 34\n", "Élan ſ", "", None],
        "digits": ["12", "2.5", "2026", None],
        "d": [date(2026, 1, 31), date(2024, 2, 29), date(2026, 12, 27), None],
        "ts": [*(datetime(2026, *at, tzinfo=UTC) for at in ((3, 29, 1, 30, 5, 500), (10, 25, 2, 30), (1, 1))), None],
    }
)

IN_BOTH = """
abs(n); acos(0.5); asin(0.5); atan(n); atan2(n, 2); cos(n); sin(n); tan(n); exp(n); ln(id); log(2, id); log10(id)
pi(); degrees(n); radians(n); sqrt(id); power(n, 2); sign(n); ceil(x); floor(m); round(x); round(m, 1); n % 3; n / 2
x / id; n > 0 AND (x > 0 OR s = ''); CASE WHEN n > 0 THEN 'a' END; if(n > 0, 1, 2); coalesce(n, 0); nullif(n, 0)
isnan(coalesce(x, 0)); greatest(n, 1); least(n, 1); CAST(m AS INT); CAST(x AS BIGINT); TRY_CAST(digits AS INT)
TRY_CAST(s AS INT); CAST(n > 0 AS INT); CAST(m AS DECIMAL(5,1)); CAST(ts AS STRING); CAST(ts AS DATE)
CAST(m AS STRING); CAST(d AS STRING); concat(s, 'x', n); concat_ws('-', s, digits); s || digits; contains(s, 'b')
length(s); lower(s); upper(digits); trim(s); ltrim(s); left(s, 2); right(s, 2); substr(s, 2, 3); replace(s, 'a', 'b')
reverse(digits); repeat(s, 2); lpad(digits, 3, '0'); translate(s, 'ab', 'xy'); instr(s, 'b'); split_part(s, '-', 2)
levenshtein(digits, '12'); md5(s); s ILIKE 'A%'; year(d); quarter(d); month(ts); day(d); dayofmonth(d); dayofweek(d)
dayofyear(d); weekofyear(d); hour(ts); minute(ts); second(ts); extract(week FROM d); last_day(d)
make_date(2026, id, 1); date_trunc('month', ts); date_trunc('week', d); ts + INTERVAL 1 DAY
current_date > DATE '2020-01-01'; current_timestamp > ts - INTERVAL 9 YEAR
EXISTS (SELECT 1 FROM silver.t AS u WHERE u.n > 5); row_number() OVER (ORDER BY n, id); rank() OVER (ORDER BY n DESC)
dense_rank() OVER (ORDER BY n); ntile(2) OVER (ORDER BY id); lag(n) OVER (ORDER BY id); lead(n) OVER (ORDER BY id)
first_value(n) OVER (ORDER BY id); last_value(n) OVER (ORDER BY id); nth_value(n, 2) OVER (ORDER BY id)
cume_dist() OVER (ORDER BY id); percent_rank() OVER (ORDER BY id)
"""
IN_DUCKDB = r"""
n / 0; m / 3; n // 2; CAST(x * 1e8 AS VARCHAR); TRY_CAST(digits AS DATE); s LIKE '%b\c%'; s NOT LIKE 'a%'; 'n' || x
d - DATE '2024-01-01'; d + 1; d + INTERVAL 1 MONTH; date_diff('month', d, DATE '2027-01-01')
date_diff('day', d, DATE '2027-01-01'); date_diff('hour', ts, TIMESTAMPTZ '2027-01-01 00:10:00+00'); isodow(d)
week(d); epoch(ts); extract(dow FROM d); extract(second FROM ts); strftime(ts, '%Y-%m-%dT%H:%M:%S.%f')
strftime(d, '%-d %b %y, %A'); strptime('3/4/2026 at 5', '%d/%m/%Y at %H'); try_strptime(digits || '0102', '%Y%m%d')
ts AT TIME ZONE 'Europe/Berlin'; CAST(ts AS TIMESTAMP) AT TIME ZONE 'Europe/Berlin'; regexp_matches(s, '\d$')
regexp_matches(s, '^É.*S$', 'i'); regexp_full_match(s, '[[:alpha:]].*'); regexp_extract(s, '\d+')
regexp_extract(s, '(\d)(\d)', 2); regexp_replace(s, '(\d)(\d)', '\2$\10'); regexp_replace(s, '\d*', 'X', 'g')
starts_with(s, 'a'); ends_with(s, 'ſ'); sha256(s); string_split(s, '-'); [n, 1]; list_contains([1, 2], id)
epoch_ms(n); to_timestamp(x); make_timestamp(n)
array_length([n, 1]); {'a': n}; json_extract_string('{"a": "b"}', '$.a')
"""
IN_SPARK = r"""
timestamp_seconds(m); timestamp_millis(n); timestamp_micros(n)
s LIKE '%b\\\\c%'; s NOT LIKE 'a%'; s RLIKE '\\d$'; s RLIKE '\\p{Digit}\\s'; regexp_extract(s, '(\\d)(\\d)')
regexp_replace(s, '(\\d)(\\d)', '$2\\$$1'); split(s, '\\s'); datediff(d, DATE '2024-01-01'); date_add(d, 1)
add_months(d, 1); to_date('2026-01-02'); to_timestamp('2026-01-02 03:04:05')
timestampdiff(DAY, ts, TIMESTAMP '2027-01-01 00:00:00'); date_format(ts, "yyyy-MM-dd'T'HH:mm:ss")
to_date('03/04/2026', 'dd/MM/yyyy'); to_timestamp('03/04/2026 05:06', 'dd/MM/yyyy HH:mm')
from_utc_timestamp(ts, 'Europe/Berlin'); to_utc_timestamp(ts, 'Europe/Berlin'); trunc(d, 'MM'); nvl2(n, 1, 2)
try_divide(id, n); n DIV 2; startswith(s, 'a'); endswith(s, 'ſ'); sha2(s, 256); array(n, 1)
array_contains(array(1, 2), id); size(array(n, 1)); struct(n AS a); get_json_object('{"a": "b"}', '$.a')
"""
AGGREGATES = """
count(*); count(DISTINCT n); sum(m); sum(n) FILTER (WHERE n > 0); min(s); max(ts); avg(n); median(n); count_if(n > 0)
bool_and(n > 0); bool_or(n > 0); max_by(id, n); min_by(id, n); stddev(n); stddev_pop(n); stddev_samp(n); variance(n)
var_pop(n); corr(id, n); covar_pop(id, n); covar_samp(id, n); any_value(1); array_agg(1)
percentile_cont(0.25) WITHIN GROUP (ORDER BY n)
"""
QUERIES = {
    "duckdb": [
        "SELECT * EXCLUDE (s), n + 1 AS Next, Next * 2 FROM silver.t WHERE Next > 0 ORDER BY id; -- done",
        "SELECT id % 2 AS odd, avg(m), string_agg(digits, ',' ORDER BY id) FROM silver.t GROUP BY ALL ORDER BY 1",
        "SELECT id FROM silver.t QUALIFY row_number() OVER (PARTITION BY id % 2 ORDER BY n) = 1 ORDER BY id",
        "WITH w AS (FROM silver.t) SELECT id, grouping(id) AS g, sum(n) FROM w GROUP BY ROLLUP (id) ORDER BY id",
        "SELECT unnest([id, 9]) AS u FROM silver.t ORDER BY u",
    ],
    "spark": [
        "SELECT t.id, silver.t.n FROM silver.t ORDER BY n; -- done",
        "WITH w AS (SELECT * FROM silver.t) SELECT id, grouping(id) AS g FROM w GROUP BY ROLLUP (id) ORDER BY id",
        "SELECT id, u FROM silver.t LATERAL VIEW explode(array(n, 9)) e AS u ORDER BY id, u",
    ],
}


def listed(text):
    return [each.strip() for each in re.split(r"[;\n]", text) if each.strip()]


def selects(written_in):
    of_rows = listed(IN_BOTH + (IN_DUCKDB if written_in == "duckdb" else IN_SPARK))
    for expressions, order in ((of_rows, " ORDER BY id"), (listed(AGGREGATES), "")):
        columns = ", ".join(f"{each} AS c{place}" for place, each in enumerate(expressions))
        yield expressions, f"SELECT {columns} FROM silver.t{order}"


def answer(engine, select, written_in):
    return engine.stream(engine.bind(select, written_in, {"silver.t": engine.stream_in(ROWS.to_reader())})).read_all()


def comparable(column):
    def value(each):
        if isinstance(each, datetime):
            return each.replace(tzinfo=UTC)
        return f"{float(each):.12g}" if type(each) in (int, float, D) else each

    return [value(each) for each in column.to_pylist()]


@pytest.mark.parametrize("written_in", ["duckdb", "spark"])
def test_expressions_mean_the_same_on_both_engines(engine, duck, written_in):
    for expressions, select in selects(written_in):
        on_spark, on_duckdb = (map(comparable, answer(each, select, written_in).columns) for each in (engine, duck))
        pairs = zip(expressions, on_spark, on_duckdb, strict=True)
        assert [pair for pair in pairs if pair[1] != pair[2]] == []


@pytest.mark.parametrize(("written_in", "select"), [(name, each) for name in QUERIES for each in QUERIES[name]])
def test_queries_mean_the_same_on_both_engines(engine, duck, written_in, select):
    on_spark, on_duckdb = (answer(each, select, written_in) for each in (engine, duck))
    assert on_spark.column_names == on_duckdb.column_names
    assert [*map(comparable, on_spark.columns)] == [*map(comparable, on_duckdb.columns)]


@pytest.mark.parametrize(("written_in", "target"), [("duckdb", to_spark), ("spark", to_duckdb)])
def test_every_function_that_is_translated_is_compared_here(written_in, target):
    texts = [*(select for _, select in selects(written_in)), *QUERIES[written_in]]
    nodes = [node for text in texts for node in parse(text, written_in).walk()]
    assert target.PORTABLE - {type(node).__name__ for node in nodes} - {node.name.lower() for node in nodes} == set()


def test_a_pattern_matches_the_same_texts(engine, duck):
    patterns = r"a$ a.b (?s)a.b (?m)a$\n^b \s \S \d \w+\b.* (?i)s [[:alpha:]]+ [^[:digit:]] [a&&b] [[a] []a] [^\s] \pL"
    patterns += r" \p{Greek} \PL \Qa.b (?P<a_1>a) a{,2} \x{1F600} \101 (?U)a+ a| [\d-a] (?i:a)b"
    texts = [
        "a",
        "a\n",
        "a\nb",
        "a\rb",
        "a.b",
        "\v",
        " ",
        "٣",
        "aé",
        "ſ",
        "&",
        "[",
        "]",
        "α",
        "a{,2}",
        "😀",
        "A",
        "-",
        "AB",
    ]

    def matches(each):
        tests = ", ".join(f"{each.dialect.matches('s', p)} AS c{at}" for at, p in enumerate(patterns.split()))
        rows = each.rows(f"SELECT s, {tests} FROM {each.stream_in(pa.table({'s': texts}).to_reader())} AS t")
        return {
            (row[0], pattern)
            for row in rows
            for pattern, is_match in zip(patterns.split(), row[1:], strict=True)
            if is_match
        }

    assert matches(engine) == matches(duck)
