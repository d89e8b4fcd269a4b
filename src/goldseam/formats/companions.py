"""The files that go with a data file: its ready marker and its control file."""

import posixpath
import re
from datetime import date
from functools import partial

from goldseam.config.templates import DATE, fill_date

_OF_FILE = re.compile(r"\{file\}|\{stem\}")


class Companion:
    """A ready marker or a control file. Its name may hold `{file}`, `{stem}` and `{date}`."""

    def __init__(self, template: str, day: date) -> None:
        template = posixpath.normpath(template)
        pieces = _OF_FILE.split(DATE.sub("{file}", template))
        self._any = re.compile("(?:.*/)?" + ".+".join(map(re.escape, pieces)))
        self._name = fill_date(template, day)

    def is_one(self, path: str) -> bool:
        """Tells whether a path is the companion of any date or file, which a wide glob would take for data."""
        return self._any.fullmatch(path) is not None

    def places(self, path: str) -> list[str]:
        """Returns where a data file's companion may lie."""
        folder, name = posixpath.split(path)
        if not _OF_FILE.search(self._name):
            return [*([posixpath.join(folder, self._name)] if folder and "/" not in self._name else []), self._name]
        stems = [posixpath.splitext(each)[0] for each in (name.removesuffix(".gz"), re.sub(r"\.(gz|zip)$", "", name))]
        names = (_OF_FILE.sub(partial(_filled, name, stem), self._name) for stem in stems)
        return list(dict.fromkeys(each if "/" in each else posixpath.join(folder, each) for each in names))


def _filled(name: str, stem: str, placeholder: re.Match[str]) -> str:
    return name if placeholder[0] == "{file}" else stem
