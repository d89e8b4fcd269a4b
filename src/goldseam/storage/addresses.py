"""Parses a location into a path on this machine, or a place in a bucket."""

import errno
import posixpath
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from urllib.parse import quote


class Cloud(StrEnum):
    S3 = "aws"
    AZURE = "azure"


_CLOUDS = dict.fromkeys(("s3", "s3a"), Cloud.S3) | dict.fromkeys(("abfss", "abfs", "az", "azure"), Cloud.AZURE)
_AZURE_HOST = re.compile(r"([^.]+)\.(?:dfs|blob)\.(core\.windows\.net|fabric\.microsoft\.com)")


@dataclass(frozen=True)
class Address:
    """A URL `scheme://bucket[@host]/key`. The key is taken as written: `%20` is three characters, as to Spark."""

    scheme: str
    bucket: str
    host: str
    key: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}{'@' if self.host else ''}{self.host}/{self.key}".rstrip("/")

    @property
    def cloud(self) -> Cloud:
        return _CLOUDS[self.scheme]

    def key_of(self, path: str) -> str:
        return posixpath.normpath(posixpath.join("/", self.key, path.lstrip("/"))).lstrip("/")

    def child(self, path: str) -> "Address":
        return replace(self, key=self.key_of(path))

    def shares_bucket_with(self, other: "Address") -> bool:
        return (self.cloud, self.bucket, self.host) == (other.cloud, other.bucket, other.host)

    def implied_options(self) -> dict[str, str]:
        """Returns what an Azure URL's host says of the account and its endpoint."""
        if not self.host:
            return {}
        account = {"account_name": self.host.partition(".")[0]}
        if known := _AZURE_HOST.fullmatch(self.host):
            return account | ({"use_fabric_endpoint": "true"} if known[2].startswith("fabric") else {})
        return account | {"endpoint": f"https://{self.host.replace('.dfs.', '.blob.', 1)}"}

    def delta_url(self) -> str:
        """Returns the URL for `deltalake`, which decodes it and refuses hosts that it does not know."""
        is_known = _AZURE_HOST.fullmatch(self.host)
        scheme = "s3" if self.cloud is Cloud.S3 else "abfss" if is_known else "az"
        return str(Address(scheme, self.bucket, self.host if is_known else "", quote(self.key, safe="/=")))


def is_url(location: str) -> bool:
    """Tells a URL from a path on this machine."""
    return "://" in location


def parse(location: str) -> Path | Address:
    """Returns the local path or the place in a bucket that a location names."""
    if not is_url(location):
        return Path(location)
    scheme, _, rest = location.partition("://")
    scheme = scheme.lower()
    authority, _, key = rest.partition("/")
    if scheme == "file":
        from urllib.request import url2pathname

        return Path(url2pathname(f"/{key}" if authority in ("", "localhost") else f"//{rest}"))
    # None of these messages repeats the URL, which may hold a secret.
    if scheme == "sftp":
        raise OSError(errno.EINVAL, "sftp:// serves only as the `root` of a `files` connection")
    if scheme not in _CLOUDS:
        raise OSError(errno.EINVAL, f"{scheme}:// is not supported; use a folder, s3://, abfss:// or az://")
    bucket, _, host = authority.partition("@")
    if ":" in authority or re.search(r"\?.*=", rest) or (host and _CLOUDS[scheme] is Cloud.S3):
        raise OSError(errno.EINVAL, "credentials and endpoints belong in `storage_options`, not in the URL")
    if not bucket:
        raise OSError(errno.EINVAL, f"the {scheme}:// URL names no bucket or container")
    return Address(scheme, bucket, host.lower(), "").child(key)
