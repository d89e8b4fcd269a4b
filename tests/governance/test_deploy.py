import json
import shutil

import pytest

import goldseam
from goldseam import ConfigError, LoadError, RunFailedError, UsageError
from goldseam.project import workspace_of
from goldseam.runner.workers.threads import InProcess
from goldseam.storage.folder import LocalFolder

HOOK = "https://hooks.invalid/hooks/very-secret-path"


def open_deployed(location, **options):
    project = goldseam.open(location, **options)
    workspace_of(project).executor = InProcess(lambda: workspace_of(project).store)
    return project


def with_model(lakehouse, number):
    lakehouse.write("models/m.yml", {"sql_file": "sql/m.sql"})
    lakehouse.write("sql/m.sql", f"select {number} as n")


def model_of(project):
    return workspace_of(project).config.models["gold.m"].sql


def test_the_deployed_copy_runs_whatever_the_folder_holds_and_is_stamped(lakehouse, git):
    lakehouse.entity()
    commit = git.commit()
    lakehouse.deliver(1, "id,v / 1,10")
    deployed = json.loads(lakehouse.cli("deploy", "--json").stdout)
    lakehouse.write("loads/Shop.yml", "entities: [")
    lakehouse.settings(no_such_key=1)
    git.commit()

    done = lakehouse.cli("run", "--deployed", "--date", "2026-01-01")

    assert (done.returncode, lakehouse.rows("silver.t")) == (0, [(1, 10)]), done.stderr
    with open_deployed(lakehouse.root, deployed=True) as project:
        [run] = project.runs()
    assert (run.git_commit, run.config_hash) == (commit, deployed["config_hash"])


def test_a_run_in_a_folder_that_git_ignores_is_stamped_with_the_commit(lakehouse, git):
    lakehouse.entity()
    lakehouse.write(".gitignore", "ignored/")
    commit = git.commit()
    lakehouse.write("ignored/goldseam.yml", "{}")
    lakehouse.write("ignored/models/m.yml", {"sql": "select 1 as n"})

    with open_deployed(lakehouse.root / "ignored") as project:
        project.run("gold.m")
        assert [run.git_commit for run in project.runs()] == [commit]


def test_relative_paths_start_at_the_project_even_after_it_has_moved(lakehouse, tmp_path):
    lakehouse.entity()
    lakehouse.deliver(1, "id,v / 1,10")
    assert lakehouse.project.deploy().deployment.git_commit is None
    moved = shutil.copytree(lakehouse.root, tmp_path / "moved", ignore=shutil.ignore_patterns(".goldseam"))

    with open_deployed((moved / "deployed").as_uri()) as project:
        assert project.run(date="2026-01-01").status == "OK"
        assert project.sql("select action from control.deployments").to_pylist() == [{"action": "deploy"}]

    assert ((moved / "lake/silver/t").exists(), (lakehouse.root / "lake").exists()) == (True, False)


@pytest.mark.parametrize("path", ["sql/m.sql", "models/né.yml", "loads/Shop.yml"])
def test_an_edited_new_or_deleted_config_file_must_be_committed(lakehouse, git, path):
    lakehouse.entity()
    with_model(lakehouse, 1)
    git.commit()
    lakehouse.write("notes.txt", "not config")
    if path.startswith("loads"):
        (lakehouse.root / path).unlink()
    else:
        lakehouse.write(path, "select 2 as n" if path.endswith("sql") else {"sql": "select 3 as n"})

    with pytest.raises(UsageError, match=f"changes: {path}\\. "):
        lakehouse.project.deploy()

    assert not (lakehouse.root / "deployed").exists()
    assert lakehouse.project.deploy(allow_dirty=True).deployment.dirty


def test_an_invalid_project_is_not_deployed(lakehouse):
    lakehouse.write("models/m.yml", {"sql": "select * from silver.nothing"})
    with pytest.raises(ConfigError, match=r"silver\.nothing"):
        lakehouse.project.deploy()
    assert not (lakehouse.root / "deployed").exists()


@pytest.mark.parametrize(
    ("url", "variables", "comment", "says"),
    [
        (HOOK, "", "", "is a secret"),
        (f"${{HOOK:-{HOOK}}}", "", "", "is a secret"),
        ("${HOOK}", f"HOOK={HOOK}", f"# was {HOOK}", "value of a secret"),
        ("${HOOK}", "", "", "not set, or is empty"),
        ("${HOOK}", "HOOK=", "", "not set, or is empty"),
    ],
)
def test_a_written_or_unresolved_secret_stops_a_deployment(lakehouse, url, variables, comment, says):
    lakehouse.write("goldseam.yml", f'channels:\n  hook: {{type: webhook, url: "{url}"}}\n{comment}')
    lakehouse.write(".env", variables)

    with pytest.raises(ConfigError) as refusal:
        lakehouse.project.deploy()

    assert says in str(refusal.value)
    assert "very-secret" not in str(refusal.value)


def test_deployed_files_hold_references_and_no_secret(lakehouse):
    pager = {"type": "pagerduty", "routing_key": "${KEY}", "url": "https://hooks.invalid/enqueue"}
    lakehouse.settings(channels={"hook": {"type": "webhook", "url": "${HOOK}"}, "pager": pager})
    lakehouse.write(".env", f"HOOK={HOOK}\nKEY=very-secret-key")

    assert lakehouse.project.deploy().files == ["goldseam.yml"]

    files = [path for path in (lakehouse.root / "deployed").rglob("*") if path.is_file()]
    assert (len(files), [path for path in files if b"very-secret" in path.read_bytes()]) == (2, [])
    assert workspace_of(goldseam.open(lakehouse.root / "deployed")).config.settings.channels["hook"].url == HOOK


def test_an_open_project_follows_deployments_and_rollbacks(lakehouse):
    with_model(lakehouse, 1)
    lakehouse.project.deploy()
    running = goldseam.open(lakehouse.root, deployed=True)
    for number in (2, 3):
        with_model(lakehouse, number)
        assert [lakehouse.project.deploy().changed for _ in range(2)] == [True, False]
        assert model_of(running) == f"select {number} as n"
    for number in (2, 1):
        lakehouse.project.rollback()
        assert model_of(running) == f"select {number} as n"
    with pytest.raises(UsageError, match="no earlier deployment"):
        lakehouse.project.rollback()
    assert lakehouse.sql("select action, count(*) from control.deployments group by 1 order by 1") == [
        ("deploy", 3),
        ("rollback", 2),
    ]


@pytest.mark.parametrize("writes", range(4))
def test_a_deployment_that_breaks_off_leaves_the_one_before(lakehouse, monkeypatch, writes):
    with_model(lakehouse, 1)
    lakehouse.project.deploy()
    with_model(lakehouse, 2)
    real, left = LocalFolder.write, iter(range(writes))

    def failing(*arguments):
        if next(left, None) is None:
            raise OSError("disk full")
        real(*arguments)

    monkeypatch.setattr(LocalFolder, "write", failing)
    with pytest.raises(LoadError, match="disk full"):
        lakehouse.project.deploy()

    assert model_of(goldseam.open(lakehouse.root / "deployed")) == "select 1 as n"


def test_a_deployed_file_changed_by_hand_never_runs_and_deploying_restores_it(lakehouse):
    with_model(lakehouse, 1)
    lakehouse.project.deploy()
    with goldseam.open(lakehouse.root, deployed=True) as running:
        with_model(lakehouse, 2)
        version = lakehouse.project.deploy().deployment.config_hash
        lakehouse.write(f"deployed/versions/{version}/sql/m.sql", "select 666 as n")

        with pytest.raises(LoadError, match=r"sql/m\.sql was changed"):
            goldseam.open(lakehouse.root, deployed=True)
        assert model_of(running) == "select 1 as n"
        assert "bad_deployment" in [finding.kind for finding in running.audit()]
        assert lakehouse.project.deploy().changed
        assert model_of(running) == "select 2 as n"


def test_a_smoke_test_gates_the_deployment_and_touches_nothing_real(lakehouse, receiver):
    lakehouse.settings(
        roles={"admin": "lead"},
        owners={"lead": {"urgent": ["hook"]}},
        channels={"hook": {"type": "webhook", "url": "${HOOK}"}},
    )
    lakehouse.write(".env", f"HOOK={receiver.url}")
    lakehouse.entity()
    lakehouse.write("models/m.yml", {"sql": "select count(*) as n from silver.t"})
    lakehouse.deliver(1, "id,v / 1,-1")
    lakehouse.deliver(2, "id,v / 1,1")

    with pytest.raises(RunFailedError, match="RAW-REJECTS"):
        lakehouse.project.deploy(smoke="t", date="2026-01-01")
    assert not (lakehouse.root / "deployed").exists()
    done = lakehouse.cli("deploy", "--smoke", "gold.m", "Sales_Shop.t", "--date", "2026-01-02", "--json")

    tasks = json.loads(done.stdout)["smoke"]["tasks"]
    assert [(task["task"], task["status"]) for task in tasks] == [("Sales_Shop.t", "OK"), ("gold.m", "OK")]
    assert ((lakehouse.root / "lake").exists(), receiver.received) == (False, [])
    assert list((lakehouse.root / ".goldseam/scratch").iterdir()) == []
    assert lakehouse.sql("select (select count(*) from control.runs), count(*) from control.notifications") == [(0, 0)]


def test_a_smoke_test_whose_rows_cannot_be_removed_says_so(lakehouse, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("goldseam.governance.deploy.remove_folder", refuse)
    with_model(lakehouse, 1)

    with pytest.raises(LoadError, match="The scratch folder") as raised:
        lakehouse.project.deploy(smoke="gold.m")

    assert (raised.value.code, (lakehouse.root / "deployed").exists()) == ("OPS-STORAGE-01", False)


def test_only_the_latest_deployments_are_kept(lakehouse, monkeypatch):
    monkeypatch.setattr("goldseam.governance.config_store.RELEASES_KEPT", 2)
    for number in range(4):
        with_model(lakehouse, number)
        lakehouse.project.deploy()
    kept = sorted(path.read_text() for path in (lakehouse.root / "deployed").rglob("m.sql"))
    assert kept == ["select 2 as n", "select 3 as n"]
