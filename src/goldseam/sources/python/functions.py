"""Imports the function that a `python` entity names, afresh for each task, and finds its arguments."""

import importlib
import inspect
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from datetime import date, datetime
from decimal import Decimal
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, get_args

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from goldseam.codes import Code, LoadError, suggestion

_REFERENCE = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
# The import path and the working folder belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def project_code(root: Path, module: str) -> Iterator[None]:
    """Makes `root` the working folder and the first place to import from, with `module` about to be imported."""
    finder = _ProjectFinder(root)
    with _ONE_AT_A_TIME, chdir(root):
        hidden = _forget(_shadowing(root, module.partition(".")[0]))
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


def is_in_project(root: Path, top_module: str) -> bool:
    return (root / f"{top_module}.py").is_file() or (root / top_module / "__init__.py").is_file()


def _shadowing(root: Path, wanted: str) -> set[str]:
    """Returns the modules that the project should supply, but that the process, perhaps a notebook, has imported."""
    names = {path.stem for path in root.iterdir() if is_in_project(root, path.stem)} & sys.modules.keys()
    return {name for name in names if name == wanted or _lies_in(root, getattr(sys.modules[name], "__spec__", None))}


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


def split_reference(root: Path, reference: str) -> tuple[str, str]:
    match = _REFERENCE.fullmatch(reference.strip())
    if match is None or match[1].endswith(".py"):
        raise _invalid(reference, "is not of the form module:name, such as `feeds.shop:orders` for feeds/shop.py")
    top = match[1].partition(".")[0]
    if (top in sys.stdlib_module_names or top == "goldseam") and is_in_project(root, top):
        raise _invalid(reference, f"is in a module that would hide Python's own '{top}'. Rename it")
    return match[1], match[2]


def import_function(module_name: str, name: str) -> Callable[..., Any]:
    reference = f"{module_name}:{name}"
    try:
        module = importlib.import_module(module_name)
    except LoadError:
        raise
    except (Exception, SystemExit) as cause:
        said = f": {cause}" if isinstance(cause, ImportError | SyntaxError | NameError) else ""
        fault = f"cannot be imported from the project's folder ({type(cause).__name__}{said})"
        raise _invalid(reference, fault, traceback.format_exc()) from cause
    try:
        function: object = reduce(getattr, name.split("."), module)
    except AttributeError:
        message = f"The module {module_name} has no function '{name}'.{suggestion(name, dir(module))}"
        raise LoadError(Code.CFG_INVALID, message) from None
    if not callable(function):
        raise _invalid(reference, "is not a function")
    return function


def arguments_for(
    function: Callable[..., Any], reference: str, day: date, texts: Mapping[str, str | None]
) -> dict[str, Any]:
    """Returns the date and the `texts` that the function accepts, in the types that it asks for."""
    signature = _signature(function)
    named = {name: parameter for name, parameter in signature.parameters.items() if parameter.kind in _BY_NAME}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    arguments: dict[str, Any] = {}
    for name, text in {"date": day.isoformat(), **texts}.items():
        wanted = _wanted_type(named[name]) if name in named else None
        if name not in named and not takes_any:
            continue
        if text is None:
            if name not in named or named[name].default is inspect.Parameter.empty:
                arguments[name] = None
        elif wanted is None:
            arguments[name] = day if name == "date" and name not in texts else _as_written(text)
        else:
            arguments[name] = _converted(text, wanted, name, reference)
    try:
        signature.bind(**arguments)
    except TypeError as cause:
        raise _invalid(reference, f"cannot be called: {cause}. It is given `date`, `cursor` and `params`") from None
    return arguments


def left_to_default(function: Callable[..., Any], arguments: Mapping[str, Any]) -> list[str]:
    """Returns the names of the function's arguments that it was not given."""
    parameters = _signature(function).parameters
    return [name for name, parameter in parameters.items() if parameter.kind in _BY_NAME and name not in arguments]


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except (NameError, AttributeError, SyntaxError, TypeError):
        return inspect.signature(function)


def _wanted_type(parameter: inspect.Parameter) -> Any:
    if parameter.annotation not in (parameter.empty, Any, object) and not isinstance(parameter.annotation, str):
        return parameter.annotation
    kind = type(parameter.default)
    # `rate=1` does not say that 1.5 is wrong, so a number's type is left to its text.
    return kind if kind in (str, bytes, bool, Decimal, date, datetime) else None


def _as_written(text: str) -> Any:
    """Parses a number or a boolean, if writing it again gives the same text: `007` and `1.10` stay text."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text:
        return float(text)
    return {"true": True, "false": False}.get(text, text)


def _converted(text: str, wanted: Any, name: str, reference: str) -> Any:
    if re.fullmatch(r"0x([0-9a-fA-F]{2})+", text) and name == "cursor":
        # The watermark of a binary cursor, such as a rowversion.
        kinds, raw = (wanted, *get_args(wanted)), bytes.fromhex(text[2:])
        if bytes in kinds or int in kinds:
            return raw if bytes in kinds else int.from_bytes(raw)
    try:
        return TypeAdapter(wanted).validate_python(text)
    except (ValidationError, PydanticUserError):
        kind = getattr(wanted, "__name__", wanted)
        raise _invalid(reference, f"takes `{name}` as {kind}, which its value is not") from None


def _invalid(reference: str, fault: str, detail: str | None = None) -> LoadError:
    return LoadError(Code.CFG_INVALID, f"`function: {reference}` {fault}.", detail)
