"""What is decided before any store is asked. No client is built here."""

from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from goldseam.codes.errors import LoadError
from goldseam.state import store
from goldseam.state.store import Store
from goldseam.storage.addresses import parse
from goldseam.storage.options import StorageOptions, delta_options, settle

KEYS = {"aws_access_key_id": "id", "AWS_SECRET_ACCESS_KEY": "key"}
MOUNTS = {"/": "ext4", "/n": "nfs4", "/n/disk": "xfs", "/smb": "cifs", "/blob": "fuse", "/s3": "fuse.s3fs"}


def settled(location, given, **variables):
    return settle(parse(location), StorageOptions(given, variables)).items()


def test_the_projects_identity_is_not_mixed_with_the_environments_or_the_other_clouds():
    found = settled("s3://b", KEYS | {"account_key": "k"}, AWS_SESSION_TOKEN="other", AWS_DEFAULT_REGION="eu-west-1")
    assert found >= {"access_key_id": "id", "secret_access_key": "key", "region": "eu-west-1"}.items()
    assert not {"session_token", "account_key"} & dict(found).keys()


def test_an_aws_profile_and_an_azure_connection_string_are_read(tmp_path):
    (tmp_path / "keys").write_text("[etl]\naws_access_key_id = id\naws_secret_access_key = 50%\n")
    files = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys"), "AWS_CONFIG_FILE": str(tmp_path / "none")}
    assert ("secret_access_key", "50%") in settled("s3://b", {}, AWS_PROFILE="etl", **files)
    found = settled("az://c", {}, AZURE_STORAGE_CONNECTION_STRING="AccountName=a;AccountKey=k==;")
    assert found >= {"account_name": "a", "account_key": "k=="}.items()


@pytest.mark.parametrize(
    ("host", "implied"),
    [
        ("a.dfs.core.windows.net", {"account_name": "a"}),
        ("onelake.dfs.fabric.microsoft.com", {"account_name": "onelake", "use_fabric_endpoint": "true"}),
        ("a.dfs.core.chinacloudapi.cn", {"account_name": "a", "endpoint": "https://a.blob.core.chinacloudapi.cn"}),
    ],
)
def test_an_azure_url_names_its_account(host, implied):
    assert settled(f"abfss://c@{host}/x", {}, AZURE_STORAGE_ACCOUNT_NAME="another") >= implied.items()


def test_the_environment_cannot_turn_on_unsafe_rename():
    options = StorageOptions(KEYS, {"AWS_S3_ALLOW_UNSAFE_RENAME": "true"})
    assert delta_options(parse("s3://b"), options)["aws_s3_allow_unsafe_rename"] == "false"


@pytest.mark.parametrize(
    ("location", "given", "said"),
    [
        ("s3://b", {"AWS_S3_ALLOW_UNSAFE_RENAME": "true"}, "unsafe rename"),
        ("s3://b", {"conditional_put": "disabled"}, "conditional writes"),
        ("s3://b", {"aws_regoin": "hunter2"}, "Did you mean 'region'"),
        ("s3://me:hunter2@b/x", {}, "not in the URL"),
        ("az://c/x?sig=hunter2", {}, "not in the URL"),
        ("az://c/x", {}, "no Azure account"),
        ("gs://b", {}, "gs:// is not supported"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(location, given, said):
    with pytest.raises(OSError, match=said) as raised:
        settled(location, KEYS | given)
    assert "hunter2" not in str(raised.value)


def test_sqlite_is_refused_on_shared_mounts_and_only_there():
    unfit = [
        "/n/x",
        "/smb/x",
        "/blob/x",
        "/s3/x",
        "/lakehouse/default/Files/x",
        "/dbfs/x",
        "/Volumes/x",
        "/Workspace/x",
    ]
    fit = ["/n/disk/x", "/north/x", "/home/lakehouse/x", "/dbfs2/x"]
    assert [path for path in unfit + fit if store.unfit_place(PurePosixPath(path), MOUNTS, "linux")] == unfit
    assert store.unfit_place(PurePosixPath("/Volumes/Disk/x"), {"/": "apfs"}, "darwin") is None
    unfit, fit = [r"\\host\share\x", r"\\?\UNC\host\share\x", r"Z:\x"], [r"C:\x", r"\\?\C:\x"]
    drives = {"C:\\": "NTFS", "Z:\\": "remote"}
    assert [path for path in unfit + fit if store.unfit_place(PureWindowsPath(path), drives, "win32")] == unfit


def test_the_refusal_says_where_the_store_must_live_and_creates_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_mounts", lambda: {str(Path(tmp_path).resolve()): "nfs"})
    with pytest.raises(LoadError, match="postgresql:// URL, or to a path on a local disk"):
        Store(str(tmp_path / "state" / "state.db"))
    assert list(tmp_path.iterdir()) == []
