"""One behaviour, on a disk, on S3 and on Azure."""

import random
import shutil
from html import escape
from types import SimpleNamespace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.codes.errors import LoadError
from goldseam.lake.lake import Lake
from goldseam.lake.staged_files import _footer
from goldseam.storage.folder import open_folder
from goldseam.storage.options import StorageOptions
from tests.support.object_stores import SECRET, proxy

pytestmark = pytest.mark.xdist_group("object_stores")

NAMES = ["a b.csv", "R&D+1.csv", "50%25.csv", "é東.csv", "O'Neil.csv", "x=1/#[2].csv"]


@pytest.fixture(params=["local", "s3", "azure"])
def new_folder(request, object_stores, tmp_path_factory):
    if request.param == "local":
        return lambda bucket="lake": open_folder(tmp_path_factory.mktemp("a b").as_uri(), {})
    server = object_stores(request.param)
    return lambda bucket="lake": open_folder(server.new_location(bucket), server.options)


def test_files_are_listed_read_replaced_and_deleted_under_their_exact_names(new_folder):
    folder = new_folder()
    assert (list(folder.walk()), folder.subfolders(), folder.entry("none")) == ([], [], None)
    for name in [*NAMES, "x=10/other"]:
        folder.write(name, b"old")
        folder.write(name, name.encode())
    assert {entry.path: folder.read(entry.path).decode() for entry in folder.walk()} == {
        name: name for name in [*NAMES, "x=10/other"]
    }
    assert list(folder.walk("x=1")) == [folder.entry("x=1/#[2].csv")]
    assert [entry.path for entry in folder.child("x=1").walk()] == ["#[2].csv"]
    assert sorted(entry.path for entry in folder.files()) == sorted(NAMES[:-1])
    assert (folder.subfolders(), list(folder.walk("a b.csv"))) == (["x=1", "x=10"], [])
    assert folder.read_range("a b.csv", 2, 5) == b"b.c"
    folder.delete([NAMES[0], "never there"])
    assert folder.missing(NAMES) == [NAMES[0]]
    assert folder.missing(NAMES * 2) == [NAMES[0]] * 2
    with pytest.raises(FileNotFoundError):
        folder.read(NAMES[0])


def test_files_of_any_size_move_in_from_a_disk_or_a_scratch_folder_and_come_back_whole(new_folder, tmp_path):
    folder, near, far = new_folder(), new_folder(), new_folder("other")
    contents = {"empty": b"", "large": random.Random(1).randbytes(9 * 2**20), "near": b"n", "far": b"f"}
    for name in ("empty", "large"):
        (tmp_path / name).write_bytes(contents[name])
    near.write("near", b"n")
    far.write("far", b"f")
    sources = [str(tmp_path / "empty"), str(tmp_path / "large"), near.uri("near"), far.uri("far")]
    folder.move_in(dict(zip(sources, contents, strict=True)))
    assert [*tmp_path.iterdir(), *near.walk(), *far.walk()] == []
    assert [copy.read_bytes() for copy in folder.fetch(list(contents), tmp_path)] == list(contents.values())


@pytest.mark.parametrize("columns", [1, 900])
def test_a_parquet_footer_is_read_whatever_its_length(new_folder, columns):
    folder, content = new_folder(), pa.BufferOutputStream()
    pq.write_table(pa.table({f"c{n}": [1, 2] for n in range(columns)}), content)
    folder.write("f", content.getvalue().to_pybytes())
    footer = _footer(folder, folder.entry("f"))
    assert (footer.num_rows, footer.num_columns) == (2, columns)


def test_a_content_is_fetched_once_and_a_new_one_again(server, tmp_path):
    with proxy(server) as relay:
        folder = open_folder(server.new_location(), relay.options, tmp_path / "copies")
        (tmp_path / "draft").write_bytes(b"one")
        folder.move_in({str(tmp_path / "draft"): "f"})
        found = [folder.fetch(["f"], tmp_path)[0].read_bytes()]
        folder.write("f", b"two")
        found += [folder.fetch(["f"], tmp_path / place)[0].read_bytes() for place in "ab"]
    assert found == [b"one", b"two", b"two"]
    assert [method for method, _ in relay.requests].count("GET") == 1


def test_many_files_are_checked_with_one_request_which_is_retried(server):
    busy = [(503, [], b"")] * 2
    with proxy(server, lambda request: busy and busy.pop()) as relay:
        paths = [f"day={n}/part" for n in range(500)]
        assert open_folder(server.new_location(), relay.options).missing(paths) == paths
    assert len(relay.requests) == 3


def test_nothing_is_fetched_that_would_fill_the_disk(server, tmp_path, monkeypatch):
    folder = open_folder(server.new_location(), server.options)
    folder.write("f", b"x" * 2000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=256_001_000))
    with pytest.raises(OSError, match="point `scratch` at a larger disk"):
        folder.fetch(["f"], tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_key_is_a_permission_error(server):
    folder = open_folder(server.new_location(), server.options | {server.secret_key: SECRET[4:]})
    for request in (folder.subfolders, lambda: folder.entry("f"), lambda: folder.write("f", b"x")):
        with pytest.raises(PermissionError, match="refused the credentials"):
            request()


def test_a_missing_container_is_not_taken_for_an_empty_folder(object_stores):
    server = object_stores("azure")
    with pytest.raises(OSError, match="container does not exist"):
        list(open_folder(server.new_location("misspelt"), server.options).walk())


MISLEADING_NAMES = [
    "token request",
    "latest/api/token",
    "oauth2/token",
    "status code 403",
    "<Code>NoSuchBucket</Code>",
    "Error performing GET x - Server returned non-2xx status code: 403",
]


@pytest.mark.parametrize(("status", "kind"), [(404, FileNotFoundError), (403, PermissionError), (503, OSError)])
def test_a_files_name_does_not_decide_why_a_request_failed(server, status, kind):
    def reply(request):
        return status, [], f"<Error><Code>Some</Code><Key>{escape(unquote(request.path))}</Key></Error>".encode()

    def failures(folder):
        for request in (lambda: folder.read("f"), lambda: folder.fetch(["f"], None), lambda: list(folder.walk())):
            with pytest.raises(kind) as raised:
                request()
            yield type(raised.value), str(raised.value)
        with pytest.raises(LoadError) as raised:
            Lake(folder.location, options).open("bronze.t")
        yield str(raised.value)

    with proxy(server, reply) as relay:
        options = relay.options | {"max_retries": "0"}
        home = open_folder(server.new_location(), options)
        plain = list(failures(home.child("plain")))
        for name in MISLEADING_NAMES:
            assert list(failures(home.child(name))) == plain, name


@pytest.mark.parametrize(
    ("location", "signing_in"),
    [("s3://b", {"metadata_endpoint": "{}"}), ("az://c", {"account_name": "a", "msi_endpoint": "{}"})],
)
def test_a_refused_request_for_a_token_says_that_there_are_no_credentials(
    object_stores, location, signing_in, tmp_path
):
    no_files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    with proxy(object_stores("s3"), lambda request: (400, [], b"")) as relay:
        url = f"http://127.0.0.1:{relay.server_port}"
        options = {"endpoint": url} | {name: value.format(url) for name, value in signing_in.items()}
        with pytest.raises(PermissionError, match="no credentials could be had"):
            open_folder(location, StorageOptions(options, no_files)).read("f")
