import json
import shutil
import sys
from types import ModuleType

import pytest

from goldseam import ConfigError, UsageError
from goldseam.governance import deploy
from goldseam.governance.python_code import secrets_in_code
from goldseam.project import workspace_of
from goldseam.scheduler.timetable import digest_of_file
from tests.governance.test_deploy import open_deployed

SHOP = """
    import json
    from pathlib import Path
    from . import units

    def rows():
        from rates import RATE
        yield {"v": f"{units.NAME} {RATE} {Path(__file__).with_name('note.txt').read_text()}"}
"""


@pytest.fixture
def shop(lakehouse):
    lakehouse.load({"t": {"function": "feeds.shop:rows", "retries": 0}}, connection={"type": "python"})
    files = {
        "feeds/shop.py": SHOP,
        "feeds/units/__init__.py": "from importlib import import_module\nNAME = import_module('feeds.units.kg').NAME",
        "feeds/units/kg.py": "# coding: latin-1\nNAME = 'kg\xe9'".encode("latin-1"),
        "rates.py": "RATE = 1",
        "feeds/note.txt": "beside",
        "feeds/unused.py": "",
        ".env": "A=1",
    }
    for path, content in files.items():
        lakehouse.write(path, content)
    return lakehouse


def drift(lakehouse):
    return {each.subject: each for each in lakehouse.project.audit() if each.kind in ("not_deployed", "not_committed")}


def test_a_deployed_run_uses_the_deployed_modules_and_no_others(shop, monkeypatch):
    files = shop.project.deploy().files
    assert [path for path in files if not path.endswith(".yml")] == [
        *("feeds/shop.py", "feeds/units/__init__.py", "feeds/units/kg.py", "rates.py")
    ]
    shutil.rmtree(shop.root / "feeds/units")
    shop.write("feeds/units.py", "NAME = 'lb'")
    shop.write("feeds/__init__.py", "")
    shop.write("rates.py", "RATE = 2")
    monkeypatch.setitem(sys.modules, "rates", stale := ModuleType("rates"))
    stale.RATE = 3

    def digest():
        config = workspace_of(project).config
        return digest_of_file(config, config.entities["Sales_Shop.t"])

    with open_deployed(shop.root / "deployed") as project:
        project.run(date="2026-01-01")
        before = digest()
        shop.project.deploy()
        project.run(date="2026-01-02")
        assert digest() != before
    shop.project.rollback()
    shop.write("rates.py", "RATE = (")
    done = shop.cli("run", "--deployed", "--date", "2026-01-03")

    assert shop.rows("bronze.t") == [("kgé 1 beside",), ("kgé 1 beside",), ("lb 2 beside",)], done.stdout
    assert sys.modules["rates"] is stale


def test_a_module_that_was_not_published_is_not_taken_from_the_folder(shop):
    shop.write("rates.py", "import colorsys\nRATE = __import__('feeds.un' + 'used')")
    shop.project.deploy()
    shop.write("colorsys.py", "raise SystemExit")
    sys.modules.pop("colorsys", None)

    with open_deployed(shop.root / "deployed") as project:
        [task] = project.run().tasks

    assert (task.code, "feeds.unused is in the project's folder, but was not deployed" in task.message) == (
        "CFG-INVALID-01",
        True,
    )


def test_audit_and_git_see_changed_added_and_missing_modules(shop, git):
    git.commit()
    shop.project.deploy()
    assert (drift(shop), shop.project.plan().changed_files) == ({}, [])

    shop.write("feeds/shop.py", "import extra, rates\nfrom feeds import units\nAPI_KEY = 'hush-1234'")
    shop.write("extra.py", "")
    shop.write("feeds/units/__init__.py", "(")
    (shop.root / "rates.py").unlink()

    found = drift(shop)
    assert {path: each.message.split(".py ")[1].split(".")[0] for path, each in found.items()} == {
        "extra.py": "is not deployed",
        "feeds/shop.py": "differs from the deployed file",
        "feeds/units/__init__.py": "differs from the deployed file",
        "feeds/units/kg.py": "is no longer used, but is still deployed",
        "rates.py": "was removed, but is still deployed",
    }
    assert "+API_KEY = '***'" in found["feeds/shop.py"].diff
    with pytest.raises(ConfigError, match=r"__init__\.py:1.*not valid Python"):
        shop.project.deploy()
    shop.write("feeds/units/__init__.py", "")
    with pytest.raises(ConfigError, match=r"shop\.py:3.*holds a secret"):
        shop.project.deploy(allow_dirty=True)
    shop.write("feeds/shop.py", "import extra")
    with pytest.raises(UsageError, match=r"uncommitted changes: extra\.py, feeds/shop\.py"):
        shop.project.deploy()


def test_a_deployment_from_before_python_was_published_runs_the_folders_code(shop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(deploy, "published_files", lambda config: config.contents)
        shop.project.deploy()
    assert json.loads((shop.root / "deployed/current.json").read_text())["format"] == 1

    with open_deployed(shop.root / "deployed") as project:
        project.run()

    assert shop.rows("bronze.t") == [("kgé 1 beside",)]
    assert "is not deployed" in drift(shop)["feeds/shop.py"].message


def test_deploy_says_which_module_it_did_not_find(shop):
    (shop.root / "feeds/shop.py").unlink()

    assert "feeds.shop is not in the project's folder" in shop.project.deploy().notes[-1]


@pytest.mark.parametrize(
    ("code", "is_secret"),
    [
        ("self.api_key: str = 'k3y-k3y'", True),
        ("connect(password='hunter22')", True),
        ("headers = {'X-Token': 'abc-def'}", True),
        ("def rows(day, token='abc123'): ...", True),
        ("os.environ.get('SHOP_SECRET', 'abc123')", True),
        ("URL = 'postgresql://app:hunter@db/x'", True),
        ("URL = f'postgresql://app:{password}@db/x' or 'mysql://%s:%s@db' or 'mysql://u:{}@db'", False),
        ("token = os.environ['SHOP_TOKEN']; page_token = 'nextPageToken'; primary_key = 'id_2026'", False),
        ("TOKEN = 'https://example.com/oauth2/token'; password = ''", False),
    ],
)
def test_a_secret_in_code_is_told_from_a_name(code, is_secret):
    assert bool(secrets_in_code("a.py", code.encode())) is is_secret
