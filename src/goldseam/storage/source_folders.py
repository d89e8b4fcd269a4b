"""Opens the folders that a source reads, and closes their connections."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

from goldseam.codes import Code, LoadError, missing_extra
from goldseam.config.specs import locate
from goldseam.storage.base import Folder
from goldseam.storage.folder import open_folder
from goldseam.storage.options import StorageOptions, options_for
from goldseam.storage.sftp.address import is_sftp, parse_sftp
from goldseam.storage.sftp.options import sftp_options


class SourceFolders:
    def __init__(self, root: Path, options: Mapping[str, str], copies: Path | None = None) -> None:
        """Takes the project's folder and storage options. With `copies`, each remote file is fetched only once."""
        self._root, self._options, self._copies = root, options, copies
        self._connections = ExitStack()

    def open(self, location: str, own_options: Mapping[str, str] | None = None) -> Folder:
        if is_sftp(location):
            return self._open_sftp(location, own_options)
        return open_folder(locate(self._root, location), options_for(own_options, self._options), self._copies)

    def close(self) -> None:
        self._connections.close()

    def _open_sftp(self, location: str, own_options: Mapping[str, str] | None) -> Folder:
        if find_spec("paramiko") is None:
            raise missing_extra("sftp", "An sftp:// root")
        from goldseam.storage.sftp.connection import Connection
        from goldseam.storage.sftp.folder import SftpFolder

        of_project = self._options.given if isinstance(self._options, StorageOptions) else self._options
        try:
            address, options = parse_sftp(location), sftp_options(own_options, of_project)
        except OSError as error:
            raise LoadError(Code.CFG_INVALID, f"The SFTP `root` cannot be opened: {error.strerror}.") from None
        connection = self._connections.enter_context(closing(Connection(address, options, self._root)))
        folder = SftpFolder(address, connection, self._copies)
        folder.require_not_in_home()
        return folder
