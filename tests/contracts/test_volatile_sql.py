"""SQL that reads the clock or draws by chance is known by its calls, not by its words."""

import pytest

from goldseam.contracts.expressions import is_random, reads_clock

RANDOM = {
    "duckdb": """random() RANDOM() "random"() main.random() uuid() uuidv4() uuidv7() gen_random_uuid()
        list_transform(a,x->x*random())""",
    "spark": "rand() rand(7) randn() random() `rand`() randstr(5) uuid() shuffle(a) uniform(1,9)",
}
CLOCKS = {
    "duckdb": """now() "now"() main.now() today() age(a) a.age() ago(a) current_date current_date() current_time
        current_timestamp localtime localtimestamp current_localtime() current_localtimestamp() get_current_time()
        get_current_timestamp() transaction_timestamp()""",
    "spark": """now() `now`() curdate() current_date current_date() current_time() current_timestamp
        current_timestamp() localtimestamp() unix_timestamp()""",
}


def cases(calls):
    return [(dialect, call) for dialect, text in calls.items() for call in text.split()]


@pytest.mark.parametrize(("dialect", "call"), cases(RANDOM))
def test_a_draw_by_chance_is_found(dialect, call):
    sql = f"coalesce(b, {call})"
    assert is_random(sql, dialect) and not reads_clock(sql, dialect)


@pytest.mark.parametrize(("dialect", "call"), cases(CLOCKS))
def test_a_reading_of_the_clock_is_found(dialect, call):
    sql = f"coalesce(b, {call})"
    assert reads_clock(sql, dialect) and not is_random(sql, dialect)


@pytest.mark.parametrize("dialect", ["duckdb", "spark"])
@pytest.mark.parametrize(
    "sql",
    [
        "localdate < current_date_of_birth",
        "age + now + uuid + random",
        "note = 'now() or random() on current_date'",
        "a /* was random() * now() */ + 1",
        "brand(a)",
    ],
)
def test_a_column_text_or_comment_is_no_call(dialect, sql):
    assert not is_random(sql, dialect) and not reads_clock(sql, dialect)
