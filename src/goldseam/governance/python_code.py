"""The Python that `deploy` publishes: the modules that loads name, with the project's own that they import.

Imports are read from the syntax, so no code is run, and a package that this machine lacks does no harm.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path, PurePosixPath

from goldseam.codes import LoadError
from goldseam.config.problems import ConfigError, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.secrets import secrets_in
from goldseam.sources.python.config import PythonEntity
from goldseam.sources.python.functions import split_reference
from goldseam.sources.python.imports import module_files

_SECRET_NAME = re.compile(r"(pass(word|wd|phrase)|pwd|secret|token|(api|access|secret|private)[_-]?key)$", re.I)
# The name of a variable or a field, an address, a template or a sentence.
_NO_SECRET = re.compile(r".{0,5}|[A-Za-z_.$]+|(/|https?:).*|.*[{\s].*", re.S)


def is_python(path: str) -> bool:
    return path.endswith(".py")


def published_files(config: ProjectConfig) -> dict[str, bytes]:
    """Returns what a deployment of a working config holds, by path from the project's folder."""
    code: dict[str, bytes] = {}
    wanted = list(_named_modules(config))
    for module in wanted:
        for path in _files_of(config.root, module):
            if path not in code:
                code[path] = _content(config.root, path)
                with suppress(ConfigError):
                    wanted += _imports(path, parsed(path, code[path]))
    return config.contents | code


def unpublished_modules(config: ProjectConfig) -> list[str]:
    """Returns the modules that loads name and that are not in the project's folder."""
    named = set(_named_modules(config))
    return sorted(name for name in named if not any((config.root / path).is_file() for path in module_files(name)))


def parsed(path: str, content: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError) as error:
        message = f"This is not valid Python: {getattr(error, 'msg', error)}."
        raise ConfigError([Problem(path, getattr(error, "lineno", None) or 1, message)]) from None


def secrets_in_code(path: str, content: bytes) -> list[tuple[int, str]]:
    """Returns the line and the text of each password, token or key that a module spells out."""
    found = []
    for node in ast.walk(parsed(path, content)):
        if text := _text(node):
            found += [(node.lineno, each) for _, each in secrets_in(text) if not re.search(r"[{]|%[s(]", each)]  # type: ignore[attr-defined]
        for name, value in _named_values(node):
            if _SECRET_NAME.search(name) and ("KEY-----" in _text(value) or not _NO_SECRET.fullmatch(_text(value))):
                found.append((value.lineno, _text(value)))
    return found


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield ast.unparse(target).rstrip("']"), node.value
    elif isinstance(node, ast.keyword):
        yield node.arg or "", node.value
    elif isinstance(node, ast.Dict):
        yield from zip(map(_text, node.keys), node.values, strict=True)
    elif isinstance(node, ast.arguments):
        yield from zip((each.arg for each in reversed(node.args)), reversed(node.defaults), strict=False)
    elif isinstance(node, ast.Call) and len(node.args) == 2 and _called(node) in ("getenv", "get"):
        yield _text(node.args[0]), node.args[1]


def _text(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _named_modules(config: ProjectConfig) -> Iterator[str]:
    for spec in config.entities.values():
        if isinstance(spec.entity, PythonEntity):
            # `validate` reports it.
            with suppress(LoadError):
                yield split_reference(config.root, spec.entity.function or "")[0]


def _files_of(root: Path, module: str) -> Iterator[str]:
    """Yields the project's files that importing a module runs: those of its packages, and its own."""
    steps = module.split(".")
    for count in range(1, len(steps) + 1) if all(re.fullmatch(r"\w+", step) for step in steps) else ():
        yield from [path for path in module_files(".".join(steps[:count])) if (root / path).is_file()][:1]


def _content(root: Path, path: str) -> bytes:
    try:
        return (root / path).read_bytes()
    except OSError as error:
        raise ConfigError([Problem(path, 1, f"The file cannot be read: {error.strerror}.")]) from error


def _imports(path: str, tree: ast.Module) -> Iterator[str]:
    """Yields every name that may be a module which this one imports, also inside a function."""
    package = ".".join(PurePosixPath(path).parent.parts)
    for node in ast.walk(tree):
        # A relative import that leads out of the project fails when it is run.
        with suppress(ImportError):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
            elif isinstance(node, ast.Call) and node.args and _called(node) in ("import_module", "__import__"):
                yield resolve_name(_text(node.args[0]), package)
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                yield from (f"{package}.{_text(each)}" for each in ast.walk(node.value))


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", ""))
