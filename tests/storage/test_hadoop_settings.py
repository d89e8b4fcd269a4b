"""Storage options as Spark is given them. The settings' names are those of Hadoop's S3A and ABFS manuals."""

import pytest

from goldseam.codes.errors import LoadError
from goldseam.engines.spark.storage import Stores
from goldseam.storage.folder import open_folder
from goldseam.storage.options import StorageOptions
from goldseam.storage.tokens import TokenServer

HOST = "acme.dfs.core.windows.net"
KEYS = {"access_key_id": "id", "secret_access_key": "secret"}


def located(location, options):
    stores = Stores()
    stores.add(open_folder(location, options))
    [url], settings = stores.locate([f"{location}/f"])
    return url, settings


def test_s3_options_hold_for_their_bucket_alone():
    url, settings = located(
        "s3://b/a b", KEYS | {"endpoint": "http://127.0.0.1:9", "server_side_encryption": "aws:kms"}
    )
    assert (url, settings.pop("fs.s3a.impl.disable.cache")) == ("s3a://b/a b/f", "true")
    assert {name.removeprefix("fs.s3a.bucket.b."): value for name, value in settings.items()} == {
        "access.key": "id",
        "secret.key": "secret",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "endpoint": "http://127.0.0.1:9",
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "connection.ssl.enabled": "false",
        "encryption.algorithm": "SSE-KMS",
    }


@pytest.mark.parametrize(
    ("location", "options", "expected"),
    [
        ("az://c/p", {"account_name": "acme", "account_key": "k"}, {"auth.type": "SharedKey", "key": "k"}),
        ("abfss://c@acme.blob.core.windows.net/p", {"sas_token": "?sig=s"}, {"auth.type": "SAS", "token": "sig=s"}),
        (
            f"abfss://c@{HOST}/p",
            {"client_id": "i", "client_secret": "s", "tenant_id": "t"},
            {
                "auth.type": "OAuth",
                "oauth.provider.type": "org.apache.hadoop.fs.azurebfs.oauth2.ClientCredsTokenProvider",
                "oauth2.client.id": "i",
                "oauth2.client.secret": "s",
                "oauth2.client.endpoint": "https://login.microsoftonline.com/t/oauth2/token",
            },
        ),
    ],
)
def test_azure_options_hold_for_their_account_alone(location, options, expected):
    named = {"token": "sas.fixed.token"}
    settings = {f"fs.azure.{named.get(name, 'account.' + name)}.{HOST}": value for name, value in expected.items()}
    assert located(location, options) == (f"abfss://c@{HOST}/p/f", settings | {"fs.abfss.impl.disable.cache": "true"})


@pytest.mark.parametrize(
    ("location", "options"),
    [("s3a://b/p", {"region": "eu-west-1"}), ("abfss://w@onelake.dfs.fabric.microsoft.com/p", {"bearer_token": "t"})],
)
def test_with_no_keys_to_pass_the_cluster_signs_in_by_itself(location, options, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    assert located(location, options) == (f"{location}/f", {})


def test_a_providers_keys_are_passed_and_each_folder_keeps_its_own():
    server, stores = TokenServer(lambda: KEYS | {"session_token": "new"}), Stores()
    stores.add(open_folder("s3://b/lake", StorageOptions({}, {}, server.tokens())))
    stores.add(open_folder("s3://b/lake-landing", KEYS))
    found = [stores.locate([f"s3://b/{folder}/f"])[1] for folder in ("lake", "lake-landing")]
    server.close()
    assert [settings.get("fs.s3a.bucket.b.session.token") for settings in found] == ["new", None]
    assert found[0]["fs.s3a.bucket.b.aws.credentials.provider"].endswith("TemporaryAWSCredentialsProvider")


@pytest.mark.parametrize("location", ["az://c/p", f"abfss://c@{HOST}/p"])
def test_an_emulator_is_not_taken_for_the_account_of_its_name(location):
    with pytest.raises(LoadError, match="use DuckDB with an emulator"):
        located(location, {"account_name": "acme", "account_key": "k", "endpoint": "http://127.0.0.1:9/acme"})
