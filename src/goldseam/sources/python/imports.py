"""Imports the project's own modules afresh for each task, from its folder or from a deployment."""

import importlib
import linecache
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from goldseam.codes import Code, LoadError

# The import path and the working folder belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def project_code(root: Path, module: str, deployed: Mapping[str, bytes] | None = None) -> Iterator[None]:
    """Makes `root` the working folder and the first place to import from, with `module` about to be imported.

    With `deployed`, the project's modules are those files, whatever the folder holds.
    """
    finder = _DeployedFinder(root, deployed) if deployed else _ProjectFinder(root)
    with _ONE_AT_A_TIME, chdir(root):
        hidden = _forget(finder.shadowing(module.partition(".")[0]))
        sys.path.insert(0, str(root))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            if str(root) in sys.path:
                sys.path.remove(str(root))
            _forget(finder.found)
            sys.modules.update(hidden)
            for path in deployed or ():
                linecache.cache.pop(str(root / path), None)


def module_files(module: str) -> tuple[str, str]:
    """Returns the paths at which a module may be, in the order that Python tries them."""
    stem = module.replace(".", "/")
    return f"{stem}/__init__.py", f"{stem}.py"


def is_in_project(root: Path, top_module: str) -> bool:
    return any((root / path).is_file() for path in module_files(top_module))


def _forget(top_modules: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in top_modules}


def _lies_in(root: Path, spec: ModuleSpec | None) -> bool:
    """Tells whether a module is where its name puts it below `root`. One in the project's `.venv` is not."""
    if spec is None:
        return False
    places = spec.submodule_search_locations or [os.path.splitext(spec.origin or "")[0]]
    return root.joinpath(*spec.name.split(".")) in map(Path, places)


class _ProjectFinder:
    def __init__(self, root: Path) -> None:
        self.found: set[str] = set()
        self._root = root

    def shadowing(self, wanted: str) -> set[str]:
        """Returns the modules that the project should supply, but that the process, perhaps a notebook, has."""
        names = {path.stem for path in self._root.iterdir()} & sys.modules.keys()
        own = {name for name in names if _lies_in(self._root, getattr(sys.modules[name], "__spec__", None))}
        return own | ({wanted} if is_in_project(self._root, wanted) else set())

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or not _lies_in(self._root, spec):
            return None
        self.found.add(name.partition(".")[0])
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _UncachedLoader(name, spec.loader.path)
        return spec


class _UncachedLoader(SourceFileLoader):
    """A loader that ignores bytecode, which passes for current after an edit of the same size in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _NotDeployedError(LoadError, ModuleNotFoundError):
    """An error that code with an optional import can catch, as it would on a machine without the file."""


class _DeployedFinder(_ProjectFinder):
    """Imports deployed files as if they lay in the project's folder, so that they find their data beside them."""

    def __init__(self, root: Path, files: Mapping[str, bytes]) -> None:
        super().__init__(root)
        self._files = files

    def shadowing(self, wanted: str) -> set[str]:
        tops = {Path(path).parts[0].removesuffix(".py") for path in self._files}
        return super().shadowing(wanted) | (tops - sys.stdlib_module_names - {"goldseam"})

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _ = files = module_files(name)
        if file := next((each for each in files if each in self._files), None):
            self.found.add(name.partition(".")[0])
            location = str(self._root / file)
            return spec_from_file_location(name, location, loader=_DeployedLoader(name, location, self._files[file]))
        if any(each.startswith(package.removesuffix("__init__.py")) for each in self._files):
            self.found.add(name.partition(".")[0])
            folder = ModuleSpec(name, None, is_package=True)
            folder.submodule_search_locations = [str((self._root / package).parent)]
            return folder
        working = super().find_spec(name, path, target)
        if not (working and isinstance(working.loader, SourceFileLoader)):
            return working
        if path is None and (installed := PathFinder.find_spec(name, [*filter(self._is_elsewhere, sys.path)])):
            return installed
        advice = "Name it in an `import` statement, and deploy again."
        raise _NotDeployedError(Code.CFG_INVALID, f"{name} is in the project's folder, but was not deployed. {advice}")

    def _is_elsewhere(self, folder: str) -> bool:
        return Path(folder).resolve() != self._root


class _DeployedLoader(_UncachedLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source
        # Tracebacks would otherwise quote the working file.
        linecache.cache[path] = len(source), None, decode_source(source).splitlines(keepends=True), path

    def get_data(self, path: str) -> bytes:
        return self._source if path == self.path else super().get_data(path)
