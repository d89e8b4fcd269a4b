"""What shells, terminals and log collectors get."""

import contextlib
import json
import logging
import os
import re
import subprocess
import sys
import warnings

import pytest

from goldseam.cli import logs
from goldseam.workspace import current_user
from tests.support import jobs
from tests.support.terminal import typed


@pytest.fixture
def tab(lakehouse, monkeypatch):
    lakehouse.entity()
    lakehouse.write("models/totals.yml", {"sql": "select count(*) as n from silver.t"})
    for name in ("nightly", "night $(shift)"):
        lakehouse.write(f"jobs/{name}.yml", {"tasks": {"shop": {"load": "Sales_Shop"}}})

    def press(line):
        words = ["goldseam", "-p", str(lakehouse.root), *line.split(" ")]
        monkeypatch.setenv("_GOLDSEAM_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", " ".join(words))
        monkeypatch.setenv("COMP_CWORD", str(len(words) - 1))
        offered = typed()
        assert offered.err == ""
        return offered.out.split()

    return press


def test_tab_offers_commands_options_and_the_projects_own_names(tab, lakehouse):
    assert set(tab("re")) == {"repair", "replay", "rebuild", "reset-cursor", "retract"}
    assert tab("run --th") == ["--through"]
    assert tab("run ") == ["Sales_Shop", "Sales_Shop.t", "gold.totals", "nightly"]
    assert tab("replay S") == ["Sales_Shop.t"]
    assert tab("rebuild ") == ["bronze.t", "gold.totals", "silver.t"]
    assert tab("runbook RAW-E") == ["RAW-EMPTY", "RAW-EXPECTATION", "RAW-EXPIRED"]
    assert tab("show ") == ["last"]
    assert not (lakehouse.root / ".goldseam").exists()


def test_tab_is_quiet_beside_a_broken_config(tab, lakehouse):
    lakehouse.write("goldseam.yml", "lake: [")
    assert (tab("run "), tab("runbook RAW-EM")) == ([], ["RAW-EMPTY"])


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_no_color_keeps_colour_off_a_terminal(lakehouse, no_color, is_coloured):
    script = "from goldseam.cli import app, output; output.say(output.badge('FAILED')); app.main(['--help'])"
    screen, terminal = os.openpty()
    variables = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    with (
        subprocess.Popen([sys.executable, "-c", script], stdout=terminal, env=variables),
        open(screen, "rb", 0) as read,
    ):
        os.close(terminal)
        shown = b""
        # Linux ends a closed terminal with an error.
        with contextlib.suppress(OSError):
            while more := read.read(65536):
                shown += more
    coloured = [bool(re.search(rb"\x1b\[(\d+;)*3\d", part)) for part in shown.split(b"FAILED", 1)]
    assert coloured == [is_coloured, is_coloured]


def test_the_json_log_has_a_line_for_each_start_and_end_and_leaves_the_output_alone(lakehouse):
    jobs.feed(lakehouse, failures=1)
    ran = typed("-p", lakehouse.root, "--log-format", "json", "run", "--json")
    result, lines = json.loads(ran.out), [json.loads(line) for line in ran.err.splitlines()]
    assert [(line["event"], line["level"], line.get("code")) for line in lines] == [
        ("run_started", "info", None),
        ("task_started", "info", None),
        ("attempt_failed", "warning", "RAW-UNREACHABLE"),
        ("task_started", "info", None),
        ("task_ended", "info", "NONE"),
        ("run_ended", "info", "NONE"),
    ]
    assert {line["run_id"] for line in lines} == {result["run_id"]}
    assert result["tasks"][0].items() <= lines[4].items()


def test_errors_are_json_lines_too_and_the_format_ends_with_the_command(lakehouse, monkeypatch):
    lakehouse.write("goldseam.yml", "laek: here")
    with monkeypatch.context() as patch:
        patch.setenv("GOLDSEAM_LOG_FORMAT", "json")
        line = json.loads(typed("-p", lakehouse.root, "status").err)
    assert (line["level"], line["event"], line["code"]) == ("error", "error", "CFG-INVALID-01")
    assert typed("-p", lakehouse.root, "status").err == line["message"] + "\n"


def test_a_library_that_would_have_printed_gets_a_json_line(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    with logs.logging_to_stderr(), warnings.catch_warnings():
        warnings.simplefilter("always")
        logs.choose(logs.LogFormat.JSON)
        logging.getLogger("some.library").error("two\nlines")
        logging.getLogger("some.library").info("a request's URL")
        warnings.warn("old", stacklevel=1)
    first, second = map(json.loads, capsys.readouterr().err.splitlines())
    assert (first["message"], second["level"]) == ("two\nlines", "warning")


def test_a_repair_and_upkeep_record_the_user(lakehouse):
    lakehouse.entity()
    lakehouse.run(1)
    lakehouse.deliver(1, "id,v / 1,1")
    assert lakehouse.project.repair().status == "OK"
    assert "nothing is left to repair" in typed("-p", lakehouse.root, "repair", "last").out
    lakehouse.project.maintain("Sales_Shop", by="the night job")
    assert lakehouse.sql("select event, message from control.events where message like 'By %' order by event_id") == [
        ("repair_requested", f"By {current_user()}."),
        ("maintained", "By the night job: Sales_Shop, retaining 7d."),
    ]
