"""The database that `init --from` names, and its URL as a load may hold it: with variables for its secrets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import URL, make_url

from goldseam.codes import UsageError
from goldseam.config.names import normalize, numbered
from goldseam.config.secrets import Redactor, secrets_in
from goldseam.config.variables import Substitution
from goldseam.onboarding.yaml_text import literal
from goldseam.sources.database.connection import database_url

_SECRET_OPTION = re.compile(r"pass(?!file)|pwd|secret|token|credential|(api|private|access)_?key$|odbc_connect", re.I)
_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The options that say which database is meant.
_PLACING_OPTIONS = ("host", "port", "dbname", "service", "service_name", "unix_socket", "odbc_connect", "options")


@dataclass(frozen=True)
class Address:
    url: URL
    """To connect with."""
    given: str
    """As it was typed, which may be with variables."""
    filled: str

    @classmethod
    def of(cls, given: str, variables: Mapping[str, str]) -> "Address":
        substitution = Substitution(variables)
        filled = substitution.apply(given := given.strip())
        if substitution.unset:
            raise UsageError("The URL names a variable that is not set. Set it in the environment or in .env.")
        url = database_url(filled, Path.cwd())
        # Some of the password would be taken for the host or the database, and so be shown.
        if url.get_backend_name() != "sqlite" and (filled.count("@") > 1 or re.match(r"\d+/.*\?", url.password or "")):
            raise UsageError("In the URL, write each @ as %40, except the one before the host.")
        return cls(url, given, filled)

    @classmethod
    def of_file(cls, file: Path) -> "Address":
        return cls(URL.create("sqlite", database=str(file.absolute())), "", "")

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def name(self) -> str:
        """Returns a plain name for the database."""
        url = self.url
        name = Path(url.database or "").stem if self.is_sqlite else url.database or url.query.get("service_name")
        return re.sub(r"\W", "", normalize(str(name or "")))[:60].strip("_") or "db"

    @property
    def redact(self) -> Redactor:
        return Redactor([self.url.password or "", *self._secret_options().values()])

    def is_at(self, other: URL) -> bool:
        """Tells whether a URL names the same database, with whatever account and driver."""
        return _place(self.url) == _place(other)

    def written(self, project: Path, name: str, variables: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Returns the URL for a load, and the variables that it needs. One that has another value is not taken."""
        if self.is_sqlite:
            file, project = Path(self.url.database or "").resolve(), project.resolve()
            path = (file.relative_to(project) if file.is_relative_to(project) else file).as_posix()
            is_plain = not re.search(r"[%?]", path)
            return literal(f"sqlite:///{path}" if is_plain else f"sqlite:///file:{quote(quote(path))}?uri=true"), {}
        url, needed = make_url(self.filled), dict[str, str]()
        if self.given != self.filled and not self._spells_secrets():
            return self.given, {}

        def reference(key: str, secret: str) -> str:
            stem = re.sub(r"[^A-Z0-9]+", "_", f"{name}_{key}".upper()).strip("_")
            stem, value = f"DB_{stem}" if stem[0].isdigit() or not name.isascii() else stem, quote(secret, safe="")
            variable = next(each for each in numbered(stem) if {**variables, **needed}.get(each, value) == value)
            needed[variable] = value
            return f"${{{variable}}}"

        hidden = self._secret_options()
        text = url.difference_update_query(hidden).render_as_string(hide_password=True)
        text = literal(text).replace(":***@", f":{reference('password', url.password)}@" if url.password else "@", 1)
        for key, secret in hidden.items():
            # A variable with such a name is masked in messages.
            named = key if re.search("password|secret|token", key, re.I) else f"{key}_secret"
            text += f"{'&' if '?' in text else '?'}{quote(key)}={reference(named, secret)}"
        return text, needed

    def _secret_options(self) -> dict[str, str]:
        return {key: values[-1] for key, values in self.url.normalized_query.items() if _SECRET_OPTION.search(key)}

    def _spells_secrets(self) -> bool:
        bare = Substitution({}).apply(self.given)
        options = re.findall(r"[?&]([^=&]+)=([^&]*)", bare)
        found = [secret for _, secret in secrets_in({"url": bare})]
        found += [value for key, value in options if _SECRET_OPTION.search(key)]
        return any("${" not in secret for secret in found)


def _place(url: URL) -> tuple[object, ...]:
    kind = url.get_backend_name().replace("mariadb", "mysql")
    if kind == "sqlite":
        return (Path(url.database or "").resolve(),)
    host = (url.host or "localhost").lower()
    options = (url.query.get(key) for key in _PLACING_OPTIONS)
    return (kind, host in _LOOPBACK or host, url.port or _PORTS.get(kind), url.database, *options)
