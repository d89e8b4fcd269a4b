"""What is decided before any store is asked. No client is built here."""

from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from goldseam.codes.errors import LoadError
from goldseam.state import store
from goldseam.state.store import Store
from goldseam.storage.addresses import parse
from goldseam.storage.bucket import failed_request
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


def test_the_default_profile_joins_both_of_its_files(tmp_path):
    (tmp_path / "config").write_text("[default]\nregion = eu-north-1\ns3 =\n  use_accelerate_endpoint = true\n")
    (tmp_path / "keys").write_text("[default]\naws_access_key_id = id\naws_secret_access_key = key\n")
    files = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys"), "AWS_CONFIG_FILE": str(tmp_path / "config")}
    assert settled("s3://b", {}, **files) >= {("region", "eu-north-1"), ("secret_access_key", "key")}
    with pytest.raises(PermissionError, match="profile etl holds no access key"):
        settled("s3://b", {"profile": "etl"}, **files)
    (tmp_path / "keys").write_text("aws_secret_access_key = hunter2\n")
    with pytest.raises(OSError, match="keys cannot be parsed") as raised:
        settled("s3://b", {}, **files)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("location", "names"),
    [
        (
            "s3://b",
            """virtual_hosted_style_request s3_express request_payer server_side_encryption sse_kms_key_id
            sse_bucket_key_enabled sse_customer_key_base64 checksum_algorithm unsigned_payload disable_tagging
            disable_bulk_delete endpoint_url_sts imdsv1_fallback metadata_endpoint copy_if_not_exists""",
        ),
        (
            "az://c",
            """account_name use_emulator use_fabric_endpoint authority_host msi_endpoint disable_tagging encryption_key
            fabric_token_service_url fabric_workload_host fabric_session_token fabric_cluster_identifier""",
        ),
    ],
    ids=["s3", "azure"],
)
def test_the_rarer_options_are_passed_on(location, names):
    given = dict.fromkeys(names.split(), "x")
    assert settled(location, KEYS | given) >= given.items()


def test_the_sts_endpoint_gets_the_name_that_obstore_takes():
    assert ("endpoint_url_sts", "x") in settled("s3://b", KEYS | {"sts_endpoint": "x"})


def test_a_folders_name_does_not_decide_why_a_request_failed():
    text = "Error performing GET http://127.0.0.1/b/oauth2/a.csv - Server returned non-2xx status code: 503"
    assert failed_request(OSError(text)).strerror == "the store answered HTTP 503"


def test_variables_that_are_no_options_are_passed_over():
    assert settled("s3://b", KEYS, AWS_BUCKET_NAME="other", AWS_PAGER="less") == settled("s3://b", KEYS)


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
        ("s3://b", {"sse_kms_keyid": "hunter2"}, "unknown key sse_kms_keyid"),
        ("s3://b", {"bucket": "hunter2"}, "unknown key bucket"),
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
