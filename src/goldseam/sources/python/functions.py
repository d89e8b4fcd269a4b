"""Imports the function that a `python` entity names, and finds its arguments."""

import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from goldseam.codes import Code, LoadError, suggestion
from goldseam.sources.python.imports import is_in_project

_REFERENCE = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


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
