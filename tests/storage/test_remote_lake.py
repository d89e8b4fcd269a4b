"""Whole projects with their lake and landing files in an object store."""

import csv
import os
import shutil
import socket
from types import SimpleNamespace

import pyarrow as pa
import pytest

import goldseam
from goldseam.codes.errors import LoadError
from goldseam.lake.lake import Lake
from goldseam.maintenance import control_copy
from goldseam.project import workspace_of
from goldseam.runner.workers.threads import InProcess
from goldseam.storage.folder import open_folder
from tests.support.lakehouse import KEYED
from tests.support.object_stores import ACCOUNT, SECRET, proxy
from tests.support.partitions import VALUES, rows
from tests.support.real_data import real_data

pytestmark = pytest.mark.xdist_group("object_stores")

WHOLE_FEED = bool(os.environ.get("GOLDSEAM_WHOLE_FEED"))


def move_to(lakehouse, server, options, contract=KEYED, location=None, **entity):
    """Points the project at a new folder of the server, and gives that folder without any proxy in between."""
    home = open_folder(location or server.new_location(), server.options)
    lakehouse.settings(lake=home.uri("my lake"), scratch=home.uri("scratch"), storage_options=options)
    connection = {"type": "files", "root": home.uri("landing")}
    lakehouse.load({"t": {"path": "{date}*.csv", "contract": contract, **entity}}, connection=connection)
    return home


def deliver(home, day, text):
    home.write(f"landing/2026-01-{day:02}.csv", text.replace(" / ", "\n").encode())


def silver(lakehouse):
    return lakehouse.sql("select id, v from silver.t order by 1")


def recorded(lakehouse):
    return b"".join(file.read_bytes() for file in (lakehouse.root / ".goldseam").glob("state.db*")).decode("latin-1")


def test_the_real_feed_gives_its_expected_results(lakehouse, server):
    first, last = ("2020-01-22", "2020-05-30") if WHOLE_FEED else ("2020-01-23", "2020-01-25")
    with (real_data("jhu-project") / "expected.csv").open() as file:
        expected = {day["batch_id"]: day for day in csv.DictReader(file) if first <= day["batch_id"] <= last}
    home = open_folder(server.new_location(), server.options)
    for file in real_data("jhu-covid-daily").glob("*.csv" if WHOLE_FEED else "01-*.csv"):
        home.write(f"landing/{file.name}", file.read_bytes())
    lakehouse.settings(lake=home.uri("lake"))
    lakehouse.write("loads/Health_JHU.yml", (real_data("jhu-project") / "loads/Health_JHU.yml").read_bytes())
    variables = server.options | {"JHU_DIR": home.uri("landing")}
    lakehouse.write(".env", "\n".join(f"{name}='{value}'" for name, value in variables.items()))
    with lakehouse.with_workers() as project:
        tasks = {task.batch_id: task for task in project.run(date=first, through=last).tasks}
    assert {day: {name: str(getattr(tasks[day], name)) for name in row} for day, row in expected.items()} == expected
    assert lakehouse.sql("select count(*) from quarantine.cases") == [
        (sum(int(day["rejected_rows"]) for day in expected.values()),)
    ]
    if WHOLE_FEED:
        totals = lakehouse.sql("select count(*), sum(confirmed), sum(deaths) as d from silver.cases")
        assert totals == [(4015, 6560432, 400292)]


def test_awkward_partition_values_come_back_exactly_after_a_resend(lakehouse, server):
    contract = {"columns": {"id": "int", "region": "string"}}
    home = move_to(lakehouse, server, server.options, contract, partition_by=["region"])
    for values in (VALUES[::-1], VALUES):
        deliver(home, 1, rows(values))
        result = lakehouse.run(1)
        assert result.status == "OK", result.message
    assert lakehouse.sql("select id::int, region from bronze.t order by 1") == list(enumerate(VALUES))
    bronze = Lake(home.uri("my lake"), server.options).open("bronze.t").delta
    found = pa.table(bronze.scan()).to_pylist()
    assert sorted((int(row["id"]), row["region"]) for row in found) == list(enumerate(VALUES))


def test_a_server_that_stops_mid_load_fails_the_task_and_a_repair_completes_it(lakehouse, server):
    def stop_at_silver(request):
        if request.command == "PUT" and "/silver/t/part-" in request.path and not stopped:
            stopped.append(server.stop())

    stopped = []
    with proxy(server, stop_at_silver) as relay:
        deliver(move_to(lakehouse, server, relay.options | {"max_retries": 1}), 1, "id,v / 1,1 / 2,2")
        try:
            failed = lakehouse.run(1, no_retry=True)
        finally:
            if stopped:
                server.start()
        assert (failed.code, silver(lakehouse)) == ("OPS-STORAGE-01", [])
        assert (lakehouse.project.repair().status, silver(lakehouse)) == ("OK", [(1, 1), (2, 2)])
        assert lakehouse.sql("select count(*) from bronze.t") == [(2,)]


def test_a_server_that_accepts_and_never_answers_is_given_up(server):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        options = server.options_at(mute.getsockname()[1]) | {"read_timeout": "200ms", "max_retries": "0"}
        lake = Lake(server.new_location(), options)
        for request in (lake.names, lambda: lake.open("bronze.t")):
            with pytest.raises(LoadError, match="did not answer in time"):
                request()


def test_a_store_that_ignores_conditional_writes_is_refused_before_any_data_is_written(lakehouse, object_stores):
    server = object_stores("azure")

    def drop_condition(request):
        del request.headers["If-None-Match"]

    with proxy(server, drop_condition) as relay:
        # Unlike a key's signature, this one does not cover the header.
        options = relay.options | {server.secret_key: "", "sas_token": server.shared_access_signature()}
        home = move_to(lakehouse, server, options)
        deliver(home, 1, "id,v / 1,1")
        result = lakehouse.run(1, no_retry=True)
    assert (result.code, "does not honour conditional writes" in result.message) == ("OPS-STORAGE-01", True)
    assert list(home.walk("my lake")) == []


@pytest.mark.parametrize(
    ("status", "place", "code"),
    [(403, "landing", "RAW-DENIED"), (500, "landing", "RAW-UNREACHABLE"), (403, "bronze", "OPS-STORAGE-01")],
)
def test_a_refusal_gets_its_code_and_the_stores_reply_is_not_kept(lakehouse, server, status, place, code):
    reply = (status, [], b"<Error><Code>No</Code><Token-0>quoted-secret</Token-0></Error>")
    with proxy(server, lambda request: place in request.path and reply) as relay:
        move_to(lakehouse, server, relay.options | {"max_retries": 0})
        result = lakehouse.run(1, no_retry=True)
    assert (result.code, f"HTTP {status} No" in result.message) == (code, True)
    assert "quoted-secret" not in recorded(lakehouse)


def test_a_worker_outlives_its_token_on_a_onelake_url(lakehouse, object_stores):
    server, valid = object_stores("azure"), SimpleNamespace(token="first-bearer")

    def check_token(request):
        """Azurite takes bearer tokens only over TLS, so the proxy checks them and signs for the request itself."""
        if request.command == "PUT" and "/silver/t/part-" in request.path:
            valid.token = "second-bearer"
        if request.headers["Authorization"] != f"Bearer {valid.token}":
            return 401, [], b""
        del request.headers["Authorization"]
        request.path += ("&" if "?" in request.path else "?") + server.shared_access_signature()
        return None

    with proxy(server, check_token) as relay, lakehouse.with_workers() as project:
        lake = f"abfss://lake@onelake.dfs.fabric.microsoft.com/L{relay.server_port}.Lakehouse/Tables"
        lakehouse.settings(lake=lake, storage_options={"endpoint": f"http://127.0.0.1:{relay.server_port}/{ACCOUNT}"})
        lakehouse.entity()
        lakehouse.deliver(1, "id,v / 1,1")
        project.use_token_provider(lambda: valid.token)
        result = project.run(date="2026-01-01", no_retry=True)
        assert (result.status, valid.token) == ("OK", "second-bearer"), result.message
        valid.token = "third-bearer"
        assert project.sql("select id from silver.t").to_pylist() == [{"id": 1}]
    assert [method for method, path in relay.requests if "/probe-" in path] == ["PUT", "PUT", "DELETE"]
    assert "-bearer" not in recorded(lakehouse)


def test_a_provider_may_give_options_and_its_failure_shows_none_of_its_words(lakehouse, object_stores):
    def broken():
        raise RuntimeError("quoted-secret")

    server = object_stores("s3")
    deliver(move_to(lakehouse, server, server.options | {server.secret_key: "expired"}), 1, "id,v / 1,1")
    lakehouse.project.use_token_provider(broken)
    assert "the token provider raised RuntimeError" in lakehouse.run(1, no_retry=True).message
    lakehouse.project.use_token_provider(lambda: {"secret_access_key": SECRET})
    assert (lakehouse.project.repair().status, silver(lakehouse)) == ("OK", [(1, 1)])
    assert not any(secret in recorded(lakehouse) for secret in ("quoted-secret", SECRET))


def test_a_config_is_deployed_to_a_store_and_runs_from_it_without_its_folder(lakehouse, server, tmp_path, monkeypatch):
    home = move_to(lakehouse, server, {})
    places = {"lake": home.uri("my lake"), "scratch": home.uri("scratch"), "config_store": home.uri("my config")}
    lakehouse.settings(**places, state=str(tmp_path / "state.db"))
    lakehouse.write(".env", "\n".join(f"{name}='{value}'" for name, value in server.options.items()))
    for day in (1, 2):
        deliver(home, day, f"id,v / {day},{day}")
    lakehouse.project.deploy(smoke=["Sales_Shop"] * (server.scheme == "s3"), date="2026-01-01")
    assert {entry.path.split("/")[0] for entry in home.walk()} == {"landing", "my config"}
    lakehouse.write("loads/Shop.yml", "half: [edited")
    ran = lakehouse.cli("run", "--deployed", "--date", "2026-01-01")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    shutil.rmtree(lakehouse.root)
    monkeypatch.chdir(tmp_path)
    with goldseam.open(home.uri("my config"), storage_options=server.options) as project:
        workspace_of(project).executor = InProcess(lambda: workspace_of(project).store)
        for name, value in server.options.items():
            monkeypatch.setenv(name, value)
        assert project.run(date="2026-01-02").status == "OK"
        assert project.sql("select sum(v) as v from silver.t").to_pylist() == [{"v": 3}]


def test_maintain_compacts_and_tidies_a_lake_in_a_store(lakehouse, server, monkeypatch):
    monkeypatch.setattr(control_copy, "control_names", lambda: ["control.runs"])
    home = move_to(lakehouse, server, server.options)
    for day in (1, 2):
        deliver(home, day, f"id,v / {day},{day}")
        run = lakehouse.run(day)
    home.write(f"scratch/{run.run_id}/spark-1/left.parquet", b"x")
    assert lakehouse.project.maintain(retain="0s", force=True).refused == []
    assert len([entry for entry in home.walk("my lake/silver/t") if "/part-" in entry.path]) == 1
    assert (silver(lakehouse), list(home.walk("scratch"))) == ([(1, 1), (2, 2)], [])
    assert "runs" in home.child("my lake/control").subfolders()


def test_a_connections_own_options_sign_in_from_the_env_file_unless_they_hold_a_key(lakehouse, object_stores):
    server = object_stores("s3")
    home = open_folder(server.new_location(), server.options)
    deliver(home, 1, "id / 1")
    own = {name: value for name, value in server.options.items() if name != server.secret_key}
    keys = {name: value for name, value in server.options.items() if "KEY" in name}
    for in_file, options in ((keys, own), (keys | {server.secret_key: "another"}, server.options)):
        lakehouse.write(".env", "\n".join(f"{name}='{value}'" for name, value in in_file.items()))
        connection = {"type": "files", "root": home.uri("landing"), "storage_options": options}
        lakehouse.load({"t": {"path": "{date}.csv"}}, connection=connection)
        result = lakehouse.run(1, no_retry=True)
        assert result.status == "OK", result.message


def test_old_statistics_leave_the_log_and_bronze_takes_new_partitions(lakehouse, server):
    def contract(**mark):
        return {**KEYED, "columns": {**KEYED["columns"], "email": {"type": "string", **mark}}}

    def commits():
        return [entry for entry in home.walk("my lake/bronze/t/_delta_log") if entry.path.endswith(".json")]

    home = move_to(lakehouse, server, server.options, contract())
    deliver(home, 1, "id,v,email / 1,1,hidden.")
    assert lakehouse.run(1).status == "OK"
    move_to(lakehouse, server, server.options, contract(sensitive=True), home.location, partition_by=["v"])
    assert lakehouse.project.rebuild("bronze.t").status == "OK"
    assert [each.cleaned_log_files for each in lakehouse.project.maintain("t").tables] == [1, 1, 0]
    assert not [entry for entry in commits() if b"hidden" in home.read(entry.path)]
    assert commits() == sorted(commits(), key=lambda entry: (entry.modified, entry.path))
    deliver(home, 1, "id,v,email / 1,2,hidden.")
    assert (lakehouse.run(1).status, lakehouse.sql("select v from bronze.t")) == ("OK", [("2",)])


def test_an_incremental_model_is_built_by_slices_and_verified(lakehouse, server):
    home = move_to(lakehouse, server, server.options)
    lakehouse.write("models/m.yml", {"sql": "select v, count(*) as n from silver.t group by v", "incremental_by": "v"})
    for day, rows_sent in enumerate(("1,1 / 2,2 / 3,3 / 4,4", "1,2"), 1):
        deliver(home, day, f"id,v / {rows_sent}")
        built = lakehouse.run(day).tasks[-1]
    assert ("2 of 4 slices" in built.message, lakehouse.project.verify()[0].status) == (True, "OK")
    assert lakehouse.sql("from gold.m order by 1") == [(2, 2), (3, 1), (4, 1)]
