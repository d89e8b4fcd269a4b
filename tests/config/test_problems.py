import pytest

import goldseam
from goldseam.config.contract import Contract
from goldseam.project import workspace_of

LOAD = """\
domain: Sales
source: Shop
connection: {type: files, root: landing}
entities:
  orders:
    path: "{date}.csv"
    contract:
      key: [id]
      columns:
        id: long
        amount: {type: "decimal(12,2)", min: 0}
"""


def problems(lakehouse, level="error"):
    try:
        found = goldseam.open(lakehouse.root).validate()
    except goldseam.ConfigError as error:
        found = error.problems
    return [str(problem) for problem in found if problem.level == level]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("key:", "kye:", 8, "Unknown key 'kye'. Did you mean 'key'?"),
        ("min: 0", "minn: 0", 11, "Did you mean 'min'?"),
        ("root: landing", "roots: landing", 3, "Did you mean 'root'?"),
        ("source: Shop", "source: Shop\nsource: Web", 3, "repeated; it is also on line 2"),
        ("source: Shop\n", "", 1, "The key 'source' is missing"),
        ("type: files", "type: file", 3, "Did you mean 'files'?"),
        ("id: long", "id: lnog", 10, "Did you mean 'long'?"),
        ('"decimal(12,2)"', "decimal(12,2)", 11, 'in quotes: "decimal(12,2)"'),
        ("min: 0", "min: few", 11, "'few' is not a value of type decimal"),
        ("min: 0", "min: 2, max: 1", 11, "is above max"),
        ("min: 0", "formats: '%Y'", 11, "does not apply to a decimal"),
        ("key: [id]", "key: [idd]", 8, "not one of the contract's columns. Did you mean 'id'?"),
        ("key: [id]", "write: merge", 8, "needs a `key`"),
        ("key: [id]", "max_reject_ratio: 5", 8, "less than or equal to 1"),
        ("key: [id]", "timezone: Berlin", 8, "not a time zone"),
        ("id: long", "id: long\n        ID: int", 11, "the same name as 'id'"),
        ("min: 0", "sql: idd + 1", 11, "'idd' is not a column"),
        ('path: "{date}.csv"', "path: {date}.csv", 6, "in quotes"),
        ('path: "{date}.csv"', "query: select 1", 6, "does not apply to a files connection"),
        ("    contract:", "    timeout: 5\n    contract:", 7, "not a duration"),
        ("    contract:", "    mode: daily\n    contract:", 7, "'snapshot' or 'incremental'"),
        ("    contract:", "    table: ../x\n    contract:", 7, "not a usable name"),
        ("    contract:", "    parquet_date_fix: {columns: [a], action: NULL}\n    contract:", 7, 'action: "NULL"'),
        ("    contract:", "    parquet_date_fix: {enabled: true}\n    contract:", 7, "needs `columns`"),
        ("{date}", "{date:yyyy-MM-dd}", 6, "write it with strftime codes"),
        ("{date}", "{date:%Y%Q}", 6, "write it with strftime codes"),
        ("source: Shop", "source: Shop\ndate_offset: 20260101", 3, "less than or equal to 36500"),
        ("domain: ", "domain:\xa0", 2, "no-break space"),
        ("domain:", "```yaml\ndomain:", 1, "Remove the Markdown fence"),
        ("  orders:", "\torders:", 5, "spaces, not tabs"),
        ("domain:", 'template_version: "1.10"\ndomain:', 1, "newer than this Goldseam"),
        ("domain: Sales", "domain: !!python/name:os.getcwd", 1, "tags are not supported"),
        ("source: Shop", "source: Shop\n---\na: b", 4, "second YAML document"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(lakehouse, old, new, line, words):
    lakehouse.write("loads/shop.yml", LOAD.replace(old, new).encode())
    found = problems(lakehouse)
    assert any(each.startswith(f"loads/shop.yml:{line}: ") and words in each for each in found), found


@pytest.mark.parametrize(
    ("name", "is_warned"),
    [("{Date}", True), ("{run_date}", True), ("{{date}}", True), ("{date:%-d}", False), ("{a}{date}", False)],
)
def test_braces_that_only_look_like_a_date_draw_a_warning(lakehouse, name, is_warned):
    lakehouse.write("loads/shop.yml", LOAD.replace("{date}", name))
    assert not problems(lakehouse)
    assert any("is taken as it stands" in each for each in problems(lakehouse, "warning")) == is_warned


def test_a_date_fix_that_is_off_needs_no_columns(lakehouse):
    lakehouse.write("loads/shop.yml", LOAD + "    parquet_date_fix: {enabled: false}\n")
    assert not problems(lakehouse)


def test_all_faults_are_listed_at_once(lakehouse):
    lakehouse.write("goldseam.yml", "lak: here")
    lakehouse.write("loads/a.yml", LOAD.replace("key:", "kye:").replace("id: long", "id: lnog"))
    lakehouse.write("loads/b.yaml", "[]")
    assert [each.split(": ")[0] for each in problems(lakehouse)] == [
        "goldseam.yml:1",
        "loads/a.yml:8",
        "loads/a.yml:10",
        "loads/b.yaml:1",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: " + "[" * 100_000, "levels deep"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expanded"),
        ("a: &a [*a]", "no finished anchor"),
        ("# " + "x" * 5_000_000, "the limit is"),
    ],
    ids=["depth", "expansion", "recursion", "size"],
)
def test_yaml_past_a_limit_is_refused(lakehouse, text, words):
    lakehouse.write("loads/big.yml", text)
    [problem] = problems(lakehouse)
    assert words in problem


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(lakehouse, encoding):
    lakehouse.write("loads/shop.yml", LOAD.replace("\n", "\r\n").encode(encoding))
    assert list(workspace_of(lakehouse.project).config.entities) == ["Sales_Shop.orders"]


def test_scalars_stay_as_typed_and_anchors_merge(lakehouse):
    columns = (
        "id: &code {type: string, allowed: [NO, 007, 1.10, true, 12:30]}\n        other: {<<: *code, required: true}"
    )
    lakehouse.write("loads/shop.yml", "country: NO\ntable_prefix: no_\n" + LOAD.replace("id: long", columns))
    spec = workspace_of(lakehouse.project).config.entities["NO_Sales_Shop.orders"]
    assert (spec.table, spec.contract.columns["other"].allowed) == ("no_orders", ("NO", "007", "1.10", "true", "12:30"))


def test_two_entities_may_not_share_a_table(lakehouse):
    lakehouse.write("loads/a.yml", LOAD)
    lakehouse.write("loads/b.yml", LOAD.replace("Shop", "Web").replace("orders", "Orders"))
    assert all("`table:`" in each and "`table_prefix:`" in each for each in problems(lakehouse))
    with pytest.raises(goldseam.ConfigError):
        lakehouse.project.run("Sales_Shop")


def test_a_role_without_an_owner_is_a_warning_and_a_misspelt_owner_an_error(lakehouse):
    lakehouse.write("loads/a.yml", LOAD)
    assert (problems(lakehouse), len(problems(lakehouse, "warning"))) == ([], 1)
    lakehouse.settings(roles={"admin": "leed"}, owners={"lead": {"urgent": ["pagr"]}})
    assert ["Did you mean 'lead'" in each or "Unknown channel 'pagr'" in each for each in problems(lakehouse)] == [
        True
    ] * 2


def test_the_date_fix_needs_its_template_version_and_a_high_cutoff_draws_a_warning(lakehouse):
    fix = {"columns": ["a"], "cutoff_date": "1970-01-01"}
    lakehouse.load({"t": {"path": "x.parquet", "parquet_date_fix": fix}}, template_version="1.0")
    assert 'needs template_version "1.1"' in problems(lakehouse)[0]
    lakehouse.load({"t": {"path": "x.parquet", "parquet_date_fix": fix}})
    assert any("cutoff_date" in each for each in problems(lakehouse, "warning"))


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("%Y-%M-%d", "%m is the month"), ("%Y-%m-%dT%H:%M:%SZ", "only a letter"), ("%d.%m.%Y %H:%M", "")],
)
def test_a_format_that_is_probably_not_meant_draws_a_warning(pattern, said):
    column = {"type": "timestamp", "formats": [pattern], "timezone": "Europe/Berlin"}
    warnings = [message for _, message in Contract.model_validate({"columns": {"at": column}}).warnings()]
    assert [said in message for message in warnings] == [True] * bool(said)
