"""Local copies of remote files: their names, and the room for them."""

import errno
import hashlib
import re
import shutil
from pathlib import Path

# The state store is often on the same disk, and must still be able to record the failure.
_RESERVE_BYTES = 256_000_000


def copy_name(path: str, identity: str) -> str:
    """Names a file's local copy, alike for the same `identity`. It keeps the extension, which some readers go by."""
    extension = re.search(r"(\.[A-Za-z0-9]{1,10}){0,2}$", path)
    return hashlib.sha256(identity.encode()).hexdigest()[:32] + (extension[0] if extension else "")


def require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free - _RESERVE_BYTES:
        raise OSError(
            errno.ENOSPC,
            f"{needed / 1e6:,.0f} MB must be copied to scratch space, whose disk has {free / 1e6:,.0f} MB free "
            f"and keeps {_RESERVE_BYTES / 1e6:.0f} MB in reserve; free some, or point `scratch` at a larger disk",
        )
