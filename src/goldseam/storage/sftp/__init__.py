"""A folder on an SFTP server, which is only read."""
