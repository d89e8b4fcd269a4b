"""Removes the scratch folders that killed tasks have left."""

import tempfile
from pathlib import Path

from goldseam.config.project import ProjectConfig
from goldseam.lake.table import storage_errors
from goldseam.state import locks, runs
from goldseam.storage.folder import LocalFolder, open_folder
from goldseam.storage.scratch import TEMPORARY, is_of_ended_preview, remove_folder
from goldseam.workspace import Workspace


def remove_leftover_scratch(workspace: Workspace, config: ProjectConfig, *, dry_run: bool = False) -> int:
    """Removes and counts the folders of this store's ended work. Others stay, since `scratch` may be shared."""
    places = workspace.places(config)
    with storage_errors("The scratch folder"):
        scratch = open_folder(places.scratch, places.storage_options)
        folders = [(name, scratch.child(name)) for name in scratch.subfolders()]
        if not scratch.is_local:
            here = LocalFolder(Path(tempfile.gettempdir()))
            folders += [(name.removeprefix(TEMPORARY), here.child(name)) for name in here.subfolders()]
        with workspace.store.reading() as connection:
            known = runs.all_ids(connection) if folders else set()
            holders = locks.holders_among(connection, [name for name, _ in folders])
            in_use = {run.holder for run in runs.unfinished(connection)} | {
                each.holder for each in locks.held(connection)
            }
        leftovers = [
            folder
            for name, folder in folders
            if name not in in_use and (name in holders or runs.run_id_of(name) in known or is_of_ended_preview(name))
        ]
        for folder in () if dry_run else leftovers:
            remove_folder(folder)
    return len(leftovers)
