"""A run's scratch space: a folder on this machine and, where `scratch` is a URL, another there for a cluster."""

import os
import re
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from shutil import rmtree

from goldseam.storage.addresses import Address, parse
from goldseam.storage.base import Folder, clear
from goldseam.storage.folder import open_folder

TEMPORARY = "goldseam-"
"""How a run's folder is named in the system's temporary one, before its holder."""


def new_preview_holder() -> str:
    """Names the scratch folder of work that takes no lock, so that its process can be looked for."""
    return f"preview-{os.getpid()}-{uuid.uuid4().hex[:8]}"


def is_of_ended_preview(holder: str) -> bool:
    import psutil

    match = re.fullmatch(r"preview-(\d{1,9})-[0-9a-f]{8}", holder)
    return match is not None and not psutil.pid_exists(int(match[1]))


def local_scratch(scratch: str, holder: str) -> Path:
    place = parse(scratch)
    return place / holder if isinstance(place, Path) else Path(tempfile.gettempdir()) / f"{TEMPORARY}{holder}"


def new_local_scratch(scratch: str, holder: str, name: str) -> Path:
    parent = local_scratch(scratch, holder)
    # The system's temporary folder is open to every user; a project's own may be shared with a cluster's.
    parent.mkdir(0o700 if isinstance(parse(scratch), Address) else 0o777, parents=True, exist_ok=True)
    (parent / name).mkdir()
    return parent / name


def shared_scratch(scratch: str, options: Mapping[str, str], holder: str) -> Folder | None:
    return open_folder(scratch, options).child(holder) if isinstance(parse(scratch), Address) else None


def clear_scratch(scratch: str, options: Mapping[str, str], holder: str) -> None:
    """Removes what a run has left. A store that is out of reach keeps it."""
    with suppress(OSError):
        rmtree(local_scratch(scratch, holder), ignore_errors=True)
        if remote := shared_scratch(scratch, options, holder):
            clear(remote)


def remove_folder(folder: Folder) -> None:
    if folder.is_local:
        rmtree(folder.location, ignore_errors=True)
    else:
        clear(folder)
