"""A project's own codes: their checks are answered too, without showing what is sensitive."""

import json

import pytest

from goldseam.diagnosis import checks

EMAIL = "ana@private.example"
PERSONAL = {
    "key": ["id"],
    "max_reject_ratio": 0.9,
    "columns": {"id": "long", "v": {"type": "int", "min": 0}, "mail": {"type": "string", "from": "E-Mail"}},
}
PERSONAL["columns"]["mail"] |= {"sensitive": True, "pattern": ".*@.*"}


def answers(stage, *blocks, code="print(1)"):
    """The diagnosis of a command that reports a code whose page has these checks; SQL unless it says otherwise."""
    blocks = [block if isinstance(block, tuple) else ("sql", block) for block in blocks]
    blocks += [("sql", "select 1")] * (3 - len(blocks))
    items = "".join(f"{n}. Why?\n\n   ```{kind}\n   {text}\n   ```\n" for n, (kind, text) in enumerate(blocks, 1))
    page = f"## Meaning\n\nNo rates.\n\n## Owner\n\ngold\n\n## Checks\n\n{items}\n## Escalation\n\nAsk `admin`.\n"
    stage.house.write("runbooks/FX-01.md", page.encode())
    stage.command(f"print({json.dumps({'status': 'FAILED', 'code': 'FX-01', 'message': 'No rates.'})!r})")
    [failure] = stage.project.diagnose(stage.project.run("nightly").run_id).failures
    return failure


@pytest.fixture
def personal(stage):
    stage.house.entity(PERSONAL)
    stage.model("select id, upper(mail) as contact, v from silver.t")
    stage.model("select id, contact || '!' as greeting from gold.m", "greetings")
    stage.model("select t as whole from silver.t as t", "rows")
    stage.house.deliver(1, f"id,v,E-Mail / 1,1,{EMAIL} / 2,-1,{EMAIL} / 3,{EMAIL},{EMAIL},extra")
    assert [task.status for task in stage.house.run(1).tasks] == ["WARN", "OK", "OK", "OK"]
    return stage


def test_a_projects_own_code_is_diagnosed_from_its_page(stage):
    stage.house.send(1, "id,v / 1,10 / 2,20")
    failure = answers(
        stage,
        "select sum(v) as total, <task> as task from silver.t",
        ("console", 'goldseam sql "select count(*) as n from bronze.t"'),
        ("console", "goldseam locks"),
    )
    assert (failure.meaning, failure.owner, failure.escalation) == ("No rates.", "gold-team", "Ask admin-team (admin).")
    assert [(check.columns, check.rows, check.note) for check in failure.checks] == [
        (["total", "task"], [[30, "step"]], ""),
        (["n"], [[2]], ""),
        ([], [], "No lock is held."),
    ]
    assert failure.recovery == [f"goldseam repair {stage.project.show().run_id}"]


def test_a_projects_checks_are_in_its_own_dialect(stage):
    stage.settings(sql_dialect="spark")
    assert answers(stage, 'select "<task>" as `the task`').checks[0].rows == [["step"]]


def test_a_check_that_cannot_run_says_why_and_the_others_are_answered(stage):
    failure = answers(stage, "select * from silver.rates", "select * from silver.<table>", "select * from range(9)")
    missing, unfilled, long = failure.checks
    assert (missing.answered, unfilled.answered) == (False, False)
    assert missing.note == "The table silver.rates does not exist."
    assert unfilled.note == "It needs <table>, and this failure has none."
    assert (len(long.rows), long.has_more) == (5, True)


def test_a_check_never_changes_anything(stage, tmp_path):
    made = (tmp_path / "made").as_posix()
    failure = answers(stage, f"copy (select 1) to '{made}'", ("console", f"touch {made}"), ("sh", "goldseam run"))
    assert [check.answered for check in failure.checks] == [False] * 3
    assert not (tmp_path / "made").exists()
    assert len(stage.project.runs()) == 1


def test_an_endless_check_is_stopped(stage, monkeypatch):
    monkeypatch.setattr(checks, "TIMEOUT_SECONDS", 1)
    endless, *_ = answers(stage, "select sum(hash(range)) from range(1000000000000000)").checks
    assert (endless.answered, endless.note) == (False, "It was stopped after 1 seconds.")


def test_sensitive_values_are_masked_in_every_layer_whatever_the_expression(personal):
    failure = answers(
        personal,
        "select reverse(e_mail), _malformed from bronze.t order by _row_number",
        "select id, e_mail, _malformed from quarantine.t order by _row_number",
        "select v, left(mail, 5) from silver.t",
    )
    assert [check.rows for check in failure.checks] == [
        [["***", None], ["***", None], [None, "***"]],
        [["2", "***", None], [None, None, "***"]],
        [[1, "***"]],
    ]
    assert failure.checks[2].note == "Masked before the query ran: mail."


def test_what_models_make_of_sensitive_values_is_masked_and_the_rest_is_not(personal):
    failure = answers(personal, "from gold.m", "from gold.greetings", "from gold.rows")
    assert [check.rows for check in failure.checks] == [[[1, "***", 1]], [[1, "***"]], [["***"]]]


def test_masks_hold_in_errors_and_cannot_be_read_around(personal):
    files = (personal.house.root / "lake/silver/t/*.parquet").as_posix()
    failure = answers(personal, "select mail::int from silver.t", f"from read_parquet('{files}')", f"from '{files}'")
    assert [check.answered for check in failure.checks] == [False] * 3
    assert EMAIL not in repr(failure)


def test_a_table_whose_load_is_gone_is_masked_whole(personal):
    (personal.house.root / "loads/Shop.yml").unlink()
    assert answers(personal, "select mail, _batch_id from silver.t").checks[0].rows == [["***", "2026-01-01"]]


def test_sensitive_samples_are_masked(stage):
    stage.house.entity(PERSONAL)
    stage.house.send(1, "id,v,E-Mail / 1,1,private")
    [failure] = stage.project.diagnose().failures
    assert (failure.rejects.reason, failure.rejects.samples[0].values) == ("mail.pattern", {"e_mail": "***"})
    assert "private" not in stage.type("goldseam diagnose last --json")[1]


def test_a_traceback_keeps_its_text_to_itself_where_a_column_is_sensitive(stage):
    stage.function(f"def rows():\n    raise ValueError('no such user: ' + {EMAIL[::-1]!r}[::-1])\n")
    stage.house.load({"t": {"function": "feed:rows", "contract": PERSONAL}}, connection={"type": "python"})
    stage.house.run()
    assert EMAIL in "".join(event.detail or "" for event in stage.project.events())
    kind, place = stage.project.diagnose().failures[0].checks[0].note.splitlines()
    assert kind == "ValueError"
    assert place.endswith('feed.py", line 2, in rows')
    assert answers(stage, "select detail from control.events where detail is not null limit 1").checks[0].rows == [
        ["***"]
    ]


def test_a_secret_in_an_answer_is_masked(stage):
    assert answers(stage, f"select '{stage.receiver.url}/gold/urgent'").checks[0].rows == [["***"]]
