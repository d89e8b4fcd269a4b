"""Work that a real process does once or seldom, and that thousands of small projects would each do again."""

import certifi
import pytest
from sqlalchemy import create_engine
from sqlalchemy.util import LRUCache

_END = "-----END CERTIFICATE-----\n"


@pytest.fixture(scope="session", autouse=True)
def one_trusted_authority(tmp_path_factory):
    """Each HTTP client parses every trusted certificate, which takes longer than its request. No test needs them."""
    file = tmp_path_factory.mktemp("trust") / "authority.pem"
    file.write_text(certifi.contents().partition(_END)[0] + _END)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(file))
        patch.delenv("SSL_CERT_DIR", raising=False)
        yield


class _Statements(LRUCache):
    """SQLAlchemy's key begins with one engine's own dialect. Here, any dialect of that class finds the statement."""

    def get(self, key, default=None):
        return super().get((type(key[0]), *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((type(key[0]), *key[1:]), value)


@pytest.fixture(scope="session", autouse=True)
def statements_compiled_once():
    """The SQLite state stores of this process share their compiled statements. Subprocesses compile their own."""
    shared = {"compiled_cache": _Statements(2000)}

    def sharing(url, **options):
        return create_engine(url, execution_options=shared if url.get_backend_name() == "sqlite" else {}, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("goldseam.state.store.create_engine", sharing)
        yield
