"""A load's `defaults:`."""

import jsonschema
import pytest

import goldseam
from goldseam.config import yaml_tree
from goldseam.config.reader import read_project
from goldseam.governance.secret_checks import written_secrets

SQL = '{type: sql, url: "sqlite:///shop.db"}'
SHOP = """\
defaults:
  mode: incremental
  cursor: updated_at
  lookback: 5m
  contract:
    key: [id]
    deletes: missing
    columns: {id: long, email: {type: string, sensitive: true}, updated_at: timestamp}
entities:
  plain: {source_table: plain}
  more:
    source_table: more
    cursor: changed
    contract: {key: [code], columns: {code: int, email: string, id: {min: 1}, updated_at: null}}
  small: {source_table: small, mode: snapshot, contract: {key: null, write: replace}}
  raw: {source_table: raw, mode: null, cursor: null, contract: null}
"""


@pytest.fixture
def read(lakehouse):
    def read(text, connection=SQL):
        lakehouse.write("loads/shop.yml", f"domain: Sales\nsource: Shop\nconnection: {connection}\n{text}")
        return read_project(lakehouse.root)

    return read


def faults(config):
    return [(problem.line, problem.message) for problem in config.errors]


def test_entities_inherit_override_and_leave_out_defaults(read):
    plain, more, small, raw = read(SHOP).entities.values()
    assert (plain.mode, plain.entity.cursor, plain.contract.key) == ("incremental", "updated_at", ("id",))
    assert (more.entity.cursor, more.contract.key, more.contract.deletes) == ("changed", ("code",), "missing")
    columns = more.contract.columns
    assert list(columns) == ["code", "email", "id"] and columns["email"].sensitive
    assert (columns["id"].type, columns["id"].min) == ("long", "1")
    assert (small.mode, small.entity.cursor, small.contract.key, small.contract.deletes) == ("snapshot", None, (), None)
    assert (raw.mode, raw.entity.lookback, raw.contract) == ("snapshot", None, None)


def test_any_kind_of_source_has_defaults_and_contract_keys_alone_make_no_contract(read):
    text = """\
defaults: {path: all.csv, read: {delimiter: ";"}, contract: {timezone: Asia/Tokyo}}
entities:
  a:
  b: {read: {skip_footer: 1}, contract: {columns: {at: timestamp}}}
"""
    a, b = read(text, "{type: files, root: landing}").entities.values()
    assert (a.entity.path, a.contract) == ("all.csv", None)
    assert (b.entity.read.delimiter, b.entity.read.skip_footer, b.contract.timezone) == (";", 1, "Asia/Tokyo")


@pytest.mark.parametrize(
    ("right", "wrong", "line", "said"),
    [
        ("lookback: 5m", "retries: some", 7, "defaults.retries: expected a whole number"),
        ("lookback: 5m", "lookbak: 5m", 7, "Unknown key 'lookbak'"),
        ("string, sensitive: true", "string, sensitive: very", 11, "defaults.contract.columns.email.sensitive"),
        ("email: string", "email: strin", 17, "entities.more.contract.columns.email.type"),
        ("key: null, write: replace", "key: null", 10, "entities.small.contract.deletes: needs a `key`"),
        ("mode: null, ", "", 19, "or set `mode: snapshot`"),
    ],
)
def test_a_fault_is_told_once_on_its_own_line(read, right, wrong, line, said):
    [(found, message)] = faults(read(SHOP.replace(right, wrong)))
    assert found == line and said in message


def test_a_variable_in_a_default_concerns_those_that_inherit_it_and_is_masked(read, monkeypatch):
    monkeypatch.setenv("SHOP_ACCESS", "k3y9a7b2c4")
    text = """\
defaults: {params: {who: "${SHOP_ACCESS}", region: "${NOT_SET_ANYWHERE}"}}
entities: {a: {path: a}, b: {path: b, params: {region: eu}}}
"""
    a, b = read(text, '{type: rest, url: "http://127.0.0.1"}').entities.values()
    assert (len(a.unset), b.unset, b.redact("k3y9a7b2c4")) == (1, (), "***")
    assert [each.line for each in written_secrets("a.yml", b"domain: A\ndefaults: {params: {token: abcd}}")] == [2]


def test_defaults_that_multiply_past_the_limit_are_refused(read):
    entities = ", ".join(f"e{number}: null" for number in range(1001))
    [(line, message)] = faults(read(f"defaults: {{as_text: [{'a, ' * 1000}]}}\nentities: {{{entities}}}"))
    assert line == 4 and "more than 1,000,000 values" in message


def test_the_json_schema_checks_defaults_and_lets_entities_rely_on_them():
    schema = jsonschema.Draft202012Validator(goldseam.schema("load"))

    def fits(text):
        text = f"domain: A\nsource: B\nconnection: {SQL}\n{text}".replace(", sensitive: true", "")
        return schema.is_valid(yaml_tree.parse("", text, []))

    assert fits(SHOP)
    assert not fits(SHOP.replace("lookback", "lookbak")) and not fits(SHOP.replace("lookback", "path"))
    assert not fits("entities: {a: {source_table: a, contract: {key: [id]}}}")
