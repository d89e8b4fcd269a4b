"""Fills in a runbook's `<table>` and its like, so that a value stays a value in SQL and in a command."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from goldseam.codes import Code, GoldseamError
from goldseam.codes.runbooks import PLACEHOLDER, PLAIN_VALUE, Runbook
from goldseam.config.specs import EntitySpec
from goldseam.diagnosis.symptom import Symptom
from goldseam.state.locks import Lock

Values = Mapping[str, str | None]


class UnanswerableError(GoldseamError):
    """An error for a check that cannot be run here. The message says why."""


def fill_text(text: str, values: Values) -> str:
    """Fills in text that is only to be read. A placeholder without a value stays."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1]) or found[0], text)


def fill_command(command: str, values: Values) -> str:
    def filled(found: re.Match[str]) -> str:
        value = _value(found, values)
        if PLAIN_VALUE.fullmatch(value):
            return value
        # Inside the page's own quotes, they are closed around the value's.
        quote = _open_quote(command[: found.start()])
        return f"{quote}{shlex.quote(value)}{quote}"

    return PLACEHOLDER.sub(filled, command)


def fill_sql(query: str, values: Values, dialect: str) -> str:
    """Fills in a query, but not its comments. Unquoted, `<table>` and `<target>` are names and the rest text."""
    try:
        tokens = sqlglot.tokenize(query, read=dialect)
    except SqlglotError:
        raise UnanswerableError("A quote or a comment in its SQL is not closed.") from None

    def filled(found: re.Match[str]) -> str:
        around = next((token for token in tokens if token.start <= found.start() <= token.end), None)
        if around is None:
            return found[0]
        value = _value(found, values)
        if around.token_type is TokenType.STRING:
            return exp.Literal.string(value).sql(dialect)[1:-1]
        if around.token_type is TokenType.IDENTIFIER:
            return exp.to_identifier(value, quoted=True).sql(dialect)[1:-1]
        if around.end > found.start() + 1:
            raise UnanswerableError(f"{found[0]} can only stand alone or inside plain quotes.")
        if found[1] in ("table", "target"):
            parts = value.split(".", 1) if found[1] == "target" else [value]
            return ".".join(exp.to_identifier(part).sql(dialect) for part in parts)
        return exp.Literal.string(value).sql(dialect)

    return PLACEHOLDER.sub(filled, query)


def _value(found: re.Match[str], values: Values) -> str:
    if (value := values.get(found[1])) is None:
        raise UnanswerableError(f"It needs {found[0]}, and this failure has none.")
    return value


def _open_quote(before: str) -> str:
    unclosed = re.search("['\"]", re.sub(r"'[^']*'|\"[^\"]*\"", "", before))
    return unclosed[0] if unclosed else ""


_REPAIR = "goldseam repair <run>"
_REBUILT = {"rebuild_bronze": "bronze", "rebuild_silver": "silver"}


def recovery_of(runbook: Runbook, symptoms: Sequence[Symptom], held: Sequence[Lock]) -> list[str]:
    """Returns the commands that recover tasks with one cause: what each needs, then, once, what all need."""
    plans = [_plan(runbook, symptom, held) for symptom in symptoms]
    steps = [(len(plan) - place, command) for plan in plans for place, command in enumerate(plan)]
    return list(dict.fromkeys(command for _, command in sorted(steps, key=lambda step: -step[0])))


def _plan(runbook: Runbook, symptom: Symptom, held: Sequence[Lock]) -> list[str]:
    values, steps = symptom.values, runbook.recovery.splitlines()
    if symptom.code == Code.OPS_LOCK:
        # A dead run may hold several locks, and somebody may have released some since.
        kept = [lock for lock in held if lock.holder == symptom.lock_holder]
        return [fill_command(steps[0], values | {"load": lock.target}) for lock in kept] + _filled(steps[1:], symptom)
    # A deployment has more steps than the one that a finding names.
    if (own := symptom.next_command) and symptom.code != Code.CFG_SYNC:
        return [own, *_filled(_after(own, symptom), symptom)]
    if not steps and symptom.task_run and symptom.task_run.failed:
        steps = [_REPAIR]
    return _filled(steps, symptom)


def _after(command: str, symptom: Symptom) -> list[str]:
    """Returns the steps that finish the run, after the failure's own command has removed the cause."""
    match command.split():
        case ["goldseam", "reset-cursor", *_]:
            return ["goldseam run <task>"]
        case ["goldseam", "retract", *_, "--purge"]:
            return ["goldseam reset-cursor <task>", "goldseam run <task>"]
        case ["goldseam", "run" | "repair" | "replay" | "dismiss" | "retract", *_]:
            return []
        case ["goldseam", "rebuild", table, *_] if table == _rebuilt_by(symptom):
            return []
    return [_REPAIR]


def _rebuilt_by(symptom: Symptom) -> str | None:
    schema = _REBUILT.get(symptom.task_run.action) if symptom.task_run else None
    return schema and f"{schema}.{symptom.table}"


def _filled(steps: Sequence[str], symptom: Symptom) -> list[str]:
    """Fills in the steps. One about something that this failure lacks, such as a run, is left out."""
    spec = symptom.spec
    can_go_back = isinstance(spec, EntitySpec) and spec.entity.is_dated and symptom.day is not None
    commands = []
    for step in filter(None, (step.removeprefix("$ ") for step in steps)):
        is_ours = step.startswith("goldseam run ")
        with suppress(UnanswerableError):
            dated = step.replace(" --date <date>", "") if is_ours and not can_go_back else step
            commands.append(fill_command(dated, symptom.values))
    return commands
