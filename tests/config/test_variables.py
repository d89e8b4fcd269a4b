import pytest

from goldseam.config.names import column_names
from goldseam.project import workspace_of


def test_variables_come_from_the_environment_then_the_env_file_then_the_default(lakehouse, monkeypatch):
    lakehouse.write(".env", "\ufeffA=file\r\nB='from $file'\r\nN=3\r\n".encode())
    monkeypatch.setenv("A", "environment")
    lakehouse.load({"t": {"path": "${A}/${B}/${C:-default}/$${D}", "retries": "${N}"}})
    spec = workspace_of(lakehouse.project).config.entities["Sales_Shop.t"]
    assert (spec.entity.path, spec.attempts.retries) == ("environment/from $file/default/${D}", 3)


def test_a_missing_variable_fails_only_what_needs_it(lakehouse):
    lakehouse.settings(channels={"chat": {"type": "slack", "url": "${NO_SUCH_URL}"}})
    lakehouse.load({"t": {"path": "t/{date}.csv"}, "u": {"path": "${NO_SUCH_FOLDER}/u.csv"}})
    lakehouse.deliver(1, "a / 1")
    fine, needy = lakehouse.run(1).tasks
    assert (fine.status, needy.code, "${NO_SUCH_FOLDER} is not set" in needy.message) == ("OK", "CFG-INVALID-01", True)
    assert not [problem for problem in lakehouse.project.validate() if problem.level == "error"]


def test_a_password_is_masked_wherever_it_turns_up(lakehouse):
    lakehouse.load(
        {"t": {"source_table": "t"}}, connection={"type": "sql", "url": "postgresql://u:p%40ss-word@127.0.0.1/d"}
    )
    assert (
        workspace_of(lakehouse.project).config.redact("tried p@ss-word and p%40ss-word as u")
        == "tried *** and *** as u"
    )


def test_a_parked_entity_is_passed_over(lakehouse):
    lakehouse.load({"t": {"path": "t/{date}.csv"}, "u": {"path": "u.csv", "enabled": False}})
    assert [task.task for task in lakehouse.run(1).tasks] == ["Sales_Shop.t"]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            ["Province/State", " Order  ID ", "_x_", "E\u0301te\u0301", "मूल्य"],
            ["province_state", "order_id", "x", "été", "मूल्य"],
        ),
        (["a", "A", "a_2", "", "%", "column_4"], ["a", "a_3", "a_2", "column_4_2", "column_5", "column_4"]),
    ],
)
def test_column_names_are_normal_and_distinct(header, names):
    assert column_names(header) == names
