"""The certificates that the tests' HTTP clients trust."""

import certifi
import pytest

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
