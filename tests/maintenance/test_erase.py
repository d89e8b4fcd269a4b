"""`erase`: which rows go, that silver stays what bronze gives, and that nothing brings a person back."""

import json
import sqlite3
import unicodedata
from contextlib import closing

import pytest

from goldseam import ConfigError, UsageError
from goldseam.project import workspace_of
from tests.support.changes import HISTORY, TASK, drop, event, rebuilt_is_the_same
from tests.support.spark import SAMPLED_ON_SPARK
from tests.support.terminal import typed
from tests.support.traces import traces

ADA, OLD, BOB = "ada@x.org", "lovelace@x.org", "bob@x.org"
EMAIL = {"type": "string", "subject": "customer"}
NUMBER = {"type": "long", "subject": "customer"}
PEOPLE = {"key": ["id"], "max_reject_ratio": 0.5, "columns": {"id": "long", "email": EMAIL, "v": "int"}}


def with_columns(**columns):
    return PEOPLE | {"columns": PEOPLE["columns"] | columns}


def erase(house, *values, **options):
    report = house.project.erase("customer", *values, reason="Request 12", **options)
    assert report.refused == []
    return report


def two_people(house, contract=PEOPLE, **entity):
    house.entity(contract, **entity)
    house.send(1, f"id,email,v / 1,{ADA},1 / 2,{BOB},1")


def ids(house, table="silver.t"):
    return sorted({int(each) for (each,) in house.rows(table, "id")})


@SAMPLED_ON_SPARK
def test_she_leaves_every_table_and_a_resend_does_not_bring_her_back(lakehouse):
    two_people(lakehouse, PEOPLE | HISTORY)
    lakehouse.send(2, f'id,email,v / 1,{OLD},2 / 2,{BOB},2 / 3,"{OLD}",3,4 / 4,x,4')
    report = erase(lakehouse, OLD)
    assert report.rows_by_table == {"bronze.t": 3, "quarantine.t": 1, "silver.t": 2, "versions.t": 2}
    assert (ids(lakehouse), ids(lakehouse, "bronze.t"), lakehouse.rows("quarantine.t")) == ([2, 4], [2, 4], [])
    task = lakehouse.send(1, f"id,email,v / 1,{ADA},1 / 2,{BOB},7")
    assert (task.status, task.total_rows, task.loaded_rows, task.erased_rows) == ("OK", 2, 1, 1)
    assert (task.message, ids(lakehouse)) == ("1 row loaded; 1 erased row kept out.", [2, 4])


@pytest.mark.parametrize(
    ("rules", "value", "left"),
    [
        *((rules, ADA, [2]) for rules in ({}, {"write": "replace"}, {"deletes": "missing"}, {"order_by": "v"})),
        *((rules, OLD, [1, 2]) for rules in ({}, HISTORY, {"deletes": "missing"} | HISTORY)),
        ({"deletes": "missing"} | HISTORY, ADA, [2]),
    ],
    ids=str,
)
def test_a_key_goes_with_its_newest_value_and_silver_is_what_a_rebuild_gives(lakehouse, rules, value, left):
    lakehouse.entity(PEOPLE | rules)
    for day, email in ((1, "first@x.org"), (2, OLD), (3, ADA)):
        lakehouse.send(day, f"id,email,v / 1,{email},{day} / 2,{BOB},{day}")
    report = erase(lakehouse, value)
    assert ids(lakehouse) == ids(lakehouse, "bronze.t") == left
    assert ["keeps 1 key that once had an erased value" in each for each in report.warnings] == [True] * (value == OLD)
    assert [lakehouse.run(day).tasks[0].erased_rows for day in (1, 2, 3)] == ([1, 1, 1] if value == ADA else [0, 1, 0])
    assert rebuilt_is_the_same(lakehouse)


def test_a_key_that_is_given_to_somebody_else_lands(lakehouse):
    two_people(lakehouse)
    erase(lakehouse, ADA)
    assert lakehouse.send(2, "id,email,v / 1,new@x.org,2").loaded_rows == 1


def test_a_row_that_was_hers_by_mistake_lands_again_once_the_source_has_mended_it(lakehouse):
    lakehouse.entity(PEOPLE)
    for day, email in ((1, BOB), (2, ADA)):
        lakehouse.send(day, f"id,email,v / 1,{email},1 / 2,cy,1")
    assert "the earlier rows of 1 key go too" in erase(lakehouse, ADA).notes[0]
    assert lakehouse.send(3, f"id,email,v / 1,{BOB},1").loaded_rows == 1
    erase(lakehouse, again=True)
    assert (ids(lakehouse), rebuilt_is_the_same(lakehouse)) == ([1, 2], True)


def test_an_old_file_that_is_read_again_does_not_bring_her_back_under_a_former_value(lakehouse):
    lakehouse.entity(PEOPLE, path="in/*", mode="incremental")
    drop(lakehouse, "a.csv", f"id,email,v / 1,{OLD},1 / 2,{BOB},1")
    drop(lakehouse, "b.csv", f"id,email,v / 1,{ADA},2")
    erase(lakehouse, ADA)
    assert drop(lakehouse, "a.csv", f"id,email,v / 1,{OLD},1 / 2,{BOB},77").erased_rows == 1


def test_a_load_is_doubted_if_it_leaves_a_key_with_its_earlier_row(lakehouse):
    two_people(lakehouse)
    erase(lakehouse, ADA)
    task = lakehouse.send(2, f"id,email,v / 1,{ADA},2 / 2,{ADA},2 / 3,cy,2")
    assert (task.code, "keeps an earlier row of 1 key" in task.message) == ("RAW-SUSPECT", True)


def test_values_that_stay_in_other_columns_are_warned_of(lakehouse):
    lakehouse.entity(PEOPLE)
    lakehouse.send(1, f"id,email,v,memo / {ADA},1,1, / 2,{BOB},1,ask {ADA}. / 3,cy,1,n{ADA} / 4,di,1,{ADA}.uk")
    found = [each.partition(", where")[0] for each in erase(lakehouse, ADA).warnings]
    assert found == [f"bronze.t keeps 1 row with a value inside {name}" for name in ("id", "memo")]


def test_a_model_that_once_read_her_loses_its_past(lakehouse):
    lakehouse.write("models/m.yml", {"sql": "select * from silver.t"})
    two_people(lakehouse)
    lakehouse.write("models/m.yml", {"sql": "select 1 as one"})
    lakehouse.run(1)
    assert (erase(lakehouse, ADA).rebuilt, traces(lakehouse, ADA)) == ([], [])


def test_a_row_that_lost_a_conflict_to_hers_reaches_silver(lakehouse):
    two_people(lakehouse)
    lakehouse.send(2, f"id,email,v / 3,{ADA},1 / 3,cy@x.org,2 / 4,a,1 / 5,b,1")
    assert erase(lakehouse, ADA).rebuilt == ["silver.t"]
    assert (ids(lakehouse), lakehouse.rows("quarantine.t")) == ([2, 3, 4, 5], [])


def test_an_erasure_cannot_make_a_batch_fail_for_its_rejects(lakehouse):
    lakehouse.entity(PEOPLE | {"key": []})
    lakehouse.send(1, f"id,email,v / 1,{ADA},1 / 1,{ADA},2 / 2,{BOB},x")
    erase(lakehouse, ADA)
    assert rebuilt_is_the_same(lakehouse)
    assert lakehouse.run(1).tasks[0].code == "RAW-QUARANTINE"


def test_a_first_batch_of_only_her_rows_is_loaded_and_empty(lakehouse):
    lakehouse.entity(PEOPLE)
    assert erase(lakehouse, ADA).not_found == [1]
    task = lakehouse.send(1, f"id,email,v / 1,{ADA},1")
    assert (task.status, task.erased_rows, lakehouse.rows("silver.t")) == ("OK", 1, [])
    assert lakehouse.send(2, f"id,email,v / 2,{BOB},1").loaded_rows == 1


@SAMPLED_ON_SPARK
@pytest.mark.parametrize(
    ("column", "value", "hers", "others"),
    [
        (NUMBER, "7", ["7", "007", " 7 ", "7.0", "+7"], ["77", "-7", "7.5", ""]),
        (NUMBER, "C-7", ["C-7"], ["7", "C-77"]),
        (NUMBER | {"thousands_separator": "."}, 1234, ["1.234", "1234"], ["1"]),
        ({"type": "decimal(9,2)", "subject": "customer"}, "70", ["70.00", "70"], ["7", "700"]),
        (EMAIL, "007", ["007", " 007"], ["7", "0071"]),
        (EMAIL, "1001", ["1001", "1001.0"], ["10010", "1001.01"]),
        (NUMBER, "1001", ["001001,malformed", "1001.0,malformed"], ["10010,malformed", "5"]),
        (EMAIL, ADA, ["Ada@X.org,malformed"], ["x"]),
        (EMAIL | {"trim": False}, "o'hara%_\\", ["o'hara%_\\ "], ["o'haraXY\\"]),
        (EMAIL, "zoë", ["zoë", unicodedata.normalize("NFD", "zoë")], ["zoe"]),
    ],
)
def test_bronze_is_matched_by_the_typed_value(lakehouse, column, value, hers, others):
    lakehouse.entity({"max_reject_ratio": 1, "columns": {"id": "long", "who": column}})
    lakehouse.send(1, " / ".join(["id,who", *(f"{at},{each}" for at, each in enumerate([*others, *hers]))]))
    erase(lakehouse, value)
    assert lakehouse.rows("bronze.t", "_row_number") == [(at + 1,) for at in range(len(others))]
    assert max(ids(lakehouse)) < len(others)


def test_other_spellings_in_case_are_warned_of_unless_the_contract_derives_the_subject(lakehouse):
    two_people(lakehouse)
    lakehouse.send(2, "id,email,v / 3,Ada@X.org,1")
    [warning] = erase(lakehouse, ADA).warnings
    assert "silver.t keeps 1 row whose email differs from a value only in upper and lower case" in warning
    lakehouse.entity(with_columns(email="string", plain=EMAIL | {"sql": "lower(email)"}))
    assert "goldseam rebuild silver.t" in lakehouse.project.erase("customer", again=True, reason="r").refused[0].message


def test_a_malformed_row_is_matched_by_its_fields(lakehouse):
    lakehouse.entity(PEOPLE | {"max_reject_ratio": 1}, path="in/*", mode="incremental")
    drop(lakehouse, "a.csv", f"id,email,v / 2,{BOB},1 / 1,{ADA},1,1 / 5,n{ADA},1,1 / 6,{ADA}.uk,1,1")
    lines = ['{"id": 2}', r'{"id": 1, "email": "ada\u0040x.org" oops}', '{"id": 3, "email": "b", "v": 1}']
    drop(lakehouse, "b.jsonl", " / ".join(lines))
    assert erase(lakehouse, ADA).rows_by_table == {"bronze.t": 2, "quarantine.t": 2}
    assert drop(lakehouse, "c.csv", f"id,email,v / 2,{BOB},1 / 1,{ADA},1,1").erased_rows == 1


@SAMPLED_ON_SPARK
def test_every_name_that_the_column_has_had_is_searched(lakehouse):
    lakehouse.entity(with_columns(email=NUMBER | {"from": "kunde"}))
    lakehouse.send(1, "id,kunde,v / 1,007,1 / 2,8,7")
    lakehouse.entity(with_columns(email=NUMBER | {"from": ["client", "who.no"]}), path="t/{date}.*")
    lakehouse.send(2, "id,client,v / 3,7,1 / 4,8,7")
    rows = [{"id": 5, "who": {"No": 7}, "v": 1}, {"id": 6, "who": {"No": 8}, "v": 7}]
    lakehouse.write("landing/t/2026-01-03.jsonl", "\n".join(map(json.dumps, rows)))
    lakehouse.run(3)
    erase(lakehouse, 7)
    assert ids(lakehouse) == ids(lakehouse, "bronze.t") == [2, 4, 6]


def test_a_failed_delivery_is_searched_under_a_name_that_the_contract_never_knew(lakehouse):
    two_people(lakehouse)
    assert lakehouse.send(2, f"id,mail,v / 7,{ADA},1 / 2,{BOB},1").code == "RAW-SCHEMA"
    assert lakehouse.send(3, f"id,email,Email,v / 8,x,{ADA},1 / 2,{BOB},{BOB},1").code == "RAW-SCHEMA"
    [warning] = erase(lakehouse, ADA).warnings
    assert "1 file without email under any known name" in warning
    assert traces(lakehouse, ADA) == []


@SAMPLED_ON_SPARK
@pytest.mark.repeats_on_spark
def test_her_events_go_with_the_delete_that_has_only_her_key(lakehouse):
    lakehouse.entity(PEOPLE | HISTORY, path="in/*", mode="incremental", changes="debezium")
    ada, bob = {"id": 1, "email": ADA, "v": 1}, {"id": 2, "email": BOB, "v": 1}
    drop(lakehouse, "a.jsonl", [event("c", 1, ada), event("c", 2, bob), event("d", 3, {"id": 1})])
    erase(lakehouse, ADA)
    assert (ids(lakehouse), len(lakehouse.rows("bronze.t", "op"))) == ([2], 1)
    assert drop(lakehouse, "b.jsonl", [event("c", 4, ada | {"id": 3}), event("u", 6, bob)]).erased_rows == 1
    assert traces(lakehouse, ADA) == []


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_row_that_was_handed_over_stays_and_its_event_loses_the_row_before(lakehouse, wrapped):
    def handed_over(key):
        hers = {"id": key, "email": ADA, "v": 1}
        events = [event("c", key * 2, hers), event("u", key * 2 + 1, hers | {"email": BOB}, before=hers)]
        return [{"schema": None, "payload": each} for each in events] if wrapped else events

    lakehouse.entity(PEOPLE, path="in/*", mode="incremental", changes="debezium")
    drop(lakehouse, "a.jsonl", handed_over(1))
    report = erase(lakehouse, ADA)
    assert (len(report.notes), ["keeps 1 key that once" in each for each in report.warnings]) == (1, [True])
    task = drop(lakehouse, "b.jsonl", handed_over(2))
    assert (task.status, task.erased_rows, traces(lakehouse, ADA)) == ("OK", 1, [])
    assert lakehouse.rows("silver.t") == [(1, BOB, 1), (2, BOB, 1)]
    assert rebuilt_is_the_same(lakehouse)


def test_the_keys_that_events_changed_into_hers_go_too(lakehouse):
    lakehouse.entity(PEOPLE | {"key": "email"}, path="in/*", mode="incremental", changes="debezium")
    first, old, ada, bob = ({"id": 1, "email": each, "v": 1} for each in ("first@x.org", OLD, ADA, BOB))
    events = [
        event("c", 1, first),
        event("u", 2, old, before=first),
        event("u", 3, ada, before=old),
        event("c", 4, bob),
    ]
    drop(lakehouse, "a.jsonl", events)
    erase(lakehouse, ADA)
    assert rebuilt_is_the_same(lakehouse)
    assert (lakehouse.rows("silver.t", "email"), traces(lakehouse, ADA, OLD, "first@")) == ([(BOB,)], [])


def test_her_key_leaves_the_lists_of_keys_which_go_on_showing_deletes(lakehouse):
    contract = {"key": "id", "deletes": "missing", "columns": {"id": NUMBER, "v": "int"}}
    entity = {"source_table": "t", "mode": "incremental", "cursor": "v", "contract": contract}
    lakehouse.load({"t": entity}, connection={"type": "sql", "url": "sqlite:///shop.db"})
    with closing(sqlite3.connect(lakehouse.root / "shop.db")) as shop:
        shop.executescript("CREATE TABLE t (id bigint, v int); INSERT INTO t VALUES (918273645, 1), (2, 2), (3, 3)")
        lakehouse.run(1)
        assert erase(lakehouse, 918273645).rows_by_table["keys.t"] == 1
        assert lakehouse.run(1).tasks[0].message == "Nothing is new."
        shop.executescript("DELETE FROM t WHERE id = 2")
    assert lakehouse.run(2).tasks[0].deleted_rows == 1
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert (ids(lakehouse), traces(lakehouse, "918273645")) == ([3], [])


@pytest.mark.parametrize("rules", [{}, {"key": []}, HISTORY], ids=str)
def test_she_leaves_the_baseline_of_expired_batches(lakehouse, rules):
    two_people(lakehouse, PEOPLE | rules, keep_bronze="1d")
    lakehouse.project.maintain(TASK)
    lakehouse.entity(with_columns(v="long") | rules)
    lakehouse.project.rebuild("silver.t")
    assert "bronze.t" not in erase(lakehouse, ADA).rows_by_table
    assert rebuilt_is_the_same(lakehouse)
    assert (ids(lakehouse), traces(lakehouse, ADA)) == ([2], [])


@pytest.mark.parametrize("restored", ["lake", ".goldseam", None])
def test_adopt_does_not_bring_her_back(lakehouse, restored):
    two_people(lakehouse)
    lakehouse.back_up("before")
    erase(lakehouse, ADA)
    lakehouse.restore("before", restored) if restored else lakehouse.lose_state_store()
    assert lakehouse.run(1).tasks[0].next_command == "goldseam adopt"
    adoption = lakehouse.project.adopt()
    assert (adoption.failed, len(adoption.erased)) == (False, restored == "lake")
    assert (lakehouse.run(1).tasks[0].erased_rows, traces(lakehouse, ADA)) == (1, [])
    assert rebuilt_is_the_same(lakehouse)
    assert lakehouse.sql(
        "select count(*) from control.erasures where reason = 'Request 12' and finished_at is not null"
    ) == [(1,)]


def test_a_table_that_declares_the_subject_later_is_not_rebuilt_until_she_is_erased_there_too(lakehouse):
    plain = {"path": "t/{date}.csv", "contract": with_columns(email="string")}
    lakehouse.load({"t": plain | {"contract": PEOPLE}, "u": plain})
    lakehouse.send(1, f"id,email,v / 1,{ADA},1 / 2,{BOB},1")
    [warning] = erase(lakehouse, ADA).warnings
    assert "silver.u keeps 1 row whose email is that of an erased row" in warning
    lakehouse.load({name: plain | {"contract": PEOPLE} for name in "tu"})
    for result in (lakehouse.project.rebuild("silver.u"), lakehouse.project.replay("Sales_Shop.u", "2026-01-01")):
        assert (result.code, "erase customer --again" in result.message) == ("OPS-ERASURE-01", True)
    assert erase(lakehouse, again=True).rows_by_table == {"bronze.u": 1, "silver.u": 1}
    assert traces(lakehouse, ADA) == []


@pytest.mark.parametrize(
    ("declared", "advice"), [("long", "has no `subject: customer`"), (NUMBER, "erase that value too")]
)
def test_a_table_that_refers_to_her_key_is_warned_of(lakehouse, declared, advice):
    orders = {"path": "orders/{date}.csv", "contract": {"columns": {"id": "long", "customer_id": declared}}}
    lakehouse.load({"customers": {"path": "t/{date}.csv", "contract": PEOPLE}, "orders": orders})
    lakehouse.deliver(1, "id,customer_id / 1,2 / 2,1 / 3,1", "orders")
    lakehouse.send(1, f"id,email,v / 1,{ADA},1 / 2,{BOB},1")
    [warning] = erase(lakehouse, ADA, dry_run=True).warnings
    assert warning.startswith("silver.orders keeps 2 rows whose customer_id") and advice in warning
    lakehouse.deliver(1, " / ".join(["id,customer_id", "rejected,1", *["1,2"] * 30]), "orders")
    lakehouse.run(1)
    assert erase(lakehouse, ADA, dry_run=True).warnings[0].startswith("bronze.orders keeps 1 row whose customer_id")


def test_with_an_erasure_key_the_list_is_of_no_use_without_it(lakehouse):
    two_people(lakehouse)
    erase(lakehouse, BOB)
    lakehouse.settings(erasure_key="correct horse")
    erase(lakehouse, ADA)
    assert (lakehouse.run(1).tasks[0].erased_rows, traces(lakehouse, "correct horse")) == (2, [])
    for settings in ({}, {"erasure_key": "another"}):
        lakehouse.settings(**settings)
        assert (lakehouse.run(1).code, lakehouse.rows("bronze.t")) == ("OPS-ERASURE-01", [])


def test_a_busy_or_damaged_table_is_named_and_nothing_changes(lakehouse):
    two_people(lakehouse)
    lakehouse.write("models/people.yml", {"sql": "select * from silver.t"})
    workspace = workspace_of(lakehouse.project)
    with workspace.holding(workspace.config, "gold.people", "maintain"):
        busy = lakehouse.project.erase("customer", ADA, reason="r")
    next((lakehouse.root / "lake/silver/t").glob("*.parquet")).unlink()
    damaged = typed("-p", lakehouse.root, "erase", "customer", ADA, "--reason", "r")
    assert [(each.subject, each.code) for each in busy.refused] == [("gold.people", "OPS-BUSY-01")]
    assert (damaged.status, "silver.t has lost 1" in damaged.out, "Nothing was erased" in damaged.out) == (
        1,
        True,
        True,
    )
    assert (ids(lakehouse, "bronze.t"), lakehouse.sql("from control.erasures")) == ([1, 2], [])


def test_a_model_that_cannot_be_built_leaves_the_erasure_unfinished_until_it_is_repeated(lakehouse):
    rule = {"expectations": {"enough": {"sql": "n > 1", "on_violation": "fail"}}}
    model = {"sql": "select min(email) as first, count(*) as n from silver.t"}
    lakehouse.write("models/first.yml", model | rule)
    two_people(lakehouse)
    assert [each.subject for each in lakehouse.project.erase("customer", ADA, reason="r").refused] == ["gold.first"]
    assert "erasure_unfinished" in [each.kind for each in lakehouse.project.audit()]
    lakehouse.write("models/first.yml", model)
    assert erase(lakehouse, again=True).rebuilt == ["gold.first"]
    assert lakehouse.sql("select sum(erased_rows) from control.erasures") == [(2,)]
    assert "erasure_unfinished" not in [each.kind for each in lakehouse.project.audit()]
    assert (traces(lakehouse, ADA), lakehouse.run(1, "gold.first").failed) == ([], False)


def test_the_command_says_what_it_will_do_and_then_what_it_cannot_reach(lakehouse):
    two_people(lakehouse)
    command = ("-p", lakehouse.root, "erase", "customer", ADA, "nobody@x.org", "--reason", "Request 12")
    dry = typed(*command, "--dry-run")
    assert (ids(lakehouse), lakehouse.delta("silver.t").version() > 0) == ([1, 2], True)
    done = typed(*command)
    for said in (dry.out, done.out):
        places = [said.index(each) for each in ("silver.t", "Time travel ends", "No row has value 2", "Backups")]
        assert places == sorted(places) and "@" not in said
    query = "select subject, value_count, reason, erased_rows, rows_by_table from control.erasures"
    assert lakehouse.sql(query) == [("customer", 2, "Request 12", 2, '{"bronze.t": 1, "silver.t": 1}')]
    repeated = json.loads(typed(*command, "--json").out)
    assert (repeated["status"], repeated["erased_rows"], repeated["not_found"]) == ("WARN", 0, [1, 2])
    assert traces(lakehouse, ADA, "nobody@") == []


def test_thousands_of_values_go_in_one_pass(lakehouse):
    lakehouse.entity(PEOPLE)
    lakehouse.send(1, " / ".join(["id,email,v", *(f"{n},{n}@x.org,1" for n in range(6000))]))
    file = lakehouse.write("list.txt", "".join(f"{n}@x.org\n" for n in range(1000, 6000)))
    before = lakehouse.delta("silver.t").version()
    assert erase(lakehouse, file=file).rows_by_table == {"bronze.t": 5000, "silver.t": 5000}
    assert (ids(lakehouse), lakehouse.delta("silver.t").version() - before) == (list(range(1000)), 2)


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeffEmail\r\n{ADA}\r\n\r\n {BOB} ".encode(),
        f"{ADA}\r\n{BOB}\r\n".encode("utf-16"),
        f'"{ADA}",\r"{BOB}",\r'.encode(),
    ],
)
def test_a_file_of_values_is_read_as_people_save_it(lakehouse, content):
    two_people(lakehouse)
    report = erase(lakehouse, file=lakehouse.write("list.csv", content), dry_run=True)
    assert (report.value_count, report.not_found) == (2, [])


@pytest.mark.parametrize(
    ("arguments", "content", "fault"),
    [
        ((ADA, "customer"), None, "No column has that `subject`"),
        (("customer",), None, "Give the values"),
        (("customer", ADA, "-"), None, "Value 2 has no letter or digit"),
        (("customer",), f"Requests of May\nemail\n{ADA}\n".encode(), "Line 2 .* is a header"),
        (("customer",), b"4.9151E+12\n", "a spreadsheet has shortened"),
        (("customer", [ADA]), None, "Value 1 is a list"),
        (("customer",), b"email\n", "has no value"),
        (("customer",), f"{BOB}\n1,{ADA}\n".encode(), "Line 2 .* several columns"),
        (("customer",), f"1;{ADA}\n".encode(), "Line 1 .* several columns"),
        (("customer",), f'"{ADA}\n{BOB}\n'.encode(), "quote"),
        (("customer",), "zoë@x.org".encode("cp1252"), "not plain text in UTF-8"),
    ],
)
def test_a_wrong_call_is_refused_without_quoting_a_value(lakehouse, arguments, content, fault):
    lakehouse.entity(PEOPLE)
    with pytest.raises(UsageError, match=fault) as refusal:
        lakehouse.project.erase(*arguments, reason="r", file=content and lakehouse.write("list.txt", content))
    assert "@" not in str(refusal.value)


def test_a_file_with_an_error_stops_it_since_that_may_declare_the_subject(lakehouse):
    lakehouse.entity(PEOPLE)
    lakehouse.write("loads/Other.yml", "entities: [")
    with pytest.raises(ConfigError, match="loads/Other"):
        lakehouse.project.erase("customer", ADA, reason="r")
