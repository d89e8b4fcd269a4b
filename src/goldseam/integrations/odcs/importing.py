"""Imports a data contract as a load."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from goldseam.codes import UsageError
from goldseam.config import yaml_tree
from goldseam.config.contract import silver_name
from goldseam.config.files import ConfigFile
from goldseam.config.load import Load
from goldseam.config.names import column_names, normalize
from goldseam.config.problems import ConfigError, Problem
from goldseam.config.yaml_tree import to_yaml
from goldseam.integrations.odcs.columns import column_of, read_rule
from goldseam.integrations.odcs.elements import Element, Leftovers
from goldseam.publish.history import BOUNDS


@dataclass(frozen=True)
class ContractImport:
    yaml: str
    """A load whose connection is still to be filled in."""
    unexpressed: list[str]
    """Each rule or promise of the data contract that the load does not keep."""


def import_contract(path: Path) -> ContractImport:
    leftovers = Leftovers()
    root = Element(_read(path), "", leftovers)
    if root.text("kind") != "DataContract" or not (root.text("apiVersion") or "").startswith("v3"):
        raise UsageError(f"{path} is not an Open Data Contract Standard v3 file: it needs `kind: DataContract` and v3.")
    objects = list(root.children("schema"))
    if not objects:
        raise UsageError(f"{path} has no `schema`, so it describes no table, and a load cannot express it.")
    names = column_names([each.text("name") or "" for each in objects])
    load = {
        "domain": normalize(root.text("domain") or "") or "imported",
        "source": normalize(root.text("name") or root.text("dataProduct") or "") or "contract",
        **root.own_keys(),
        "connection": {"type": "files", "root": "landing"},
        "entities": {name: _entity(name, each) for name, each in zip(names, objects, strict=True)},
    }
    root.finish()
    text = _preface(path, leftovers) + to_yaml(_plain(load))
    draft = ConfigFile(f"the load drafted from {path.name}")
    if draft.read(Load, text.encode(), {}) is None:
        raise ConfigError(draft.problems)
    return ContractImport(text, leftovers.unexpressed)


def _read(path: Path) -> Any:
    try:
        text = yaml_tree.decode(str(path), path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    problems: list[Problem] = []
    document = yaml_tree.parse(str(path), text, problems)
    if problems:
        raise ConfigError(problems)
    return document


def _entity(name: str, table: Element) -> dict[str, Any]:
    entity: dict[str, Any] = {"path": f"{name}/{{date}}.csv"}
    if description := table.text("description"):
        entity["description"] = description
    if contract := _contract(table):
        if changes := contract.pop("changes", None):
            entity |= {"path": name, "mode": "incremental", "changes": changes}
        entity["contract"] = contract
    else:
        table.cannot("it lists no properties, so the entity has no contract")
    table.finish()
    return entity


def _contract(table: Element) -> dict[str, Any] | None:
    columns, expectations, properties = dict[str, Any](), dict[str, Any](), dict[str, Element]()
    places: dict[str, int] = {}
    own = table.own_keys()
    for source in table.children("properties"):
        name = source.text("name") or ""
        if own.get("write") == "history" and name in BOUNDS:
            continue
        if not normalize(name) or normalize(name) in map(normalize, columns):
            source.give_up("its name is blank, or is another property's but for case and punctuation")
            continue
        columns[name], conditions = column_of(source)
        columns[name] |= source.own_keys()
        properties[name] = source
        quoted = f'"{silver_name(name)}"'
        expectations |= {f"{normalize(name)}_{kind}": {"sql": sql.format(quoted)} for kind, sql in conditions.items()}
        is_key, place = source.flag("primaryKey"), source.text("primaryKeyPosition") or ""
        places |= {name: int(place) if place.isdecimal() else len(columns)} if is_key else {}
    if not columns:
        return None
    key = sorted(places, key=places.__getitem__)
    for subject, holder in [*properties.items(), (None, table)]:
        for rule in holder.children("quality"):
            named = normalize(rule.text("name") or "")
            if expectation := read_rule(rule, columns, subject, key):
                name = named if named and named not in expectations else f"rule_{len(expectations) + 1}"
                expectations[name] = expectation
    for name, source in properties.items():
        if source.flag("unique") and key != [name]:
            source.cannot("unique, which only a whole key can be")
        source.finish()
    in_order = list(columns.items())
    try:
        for helper in own.pop("helpers", ()):
            in_order.insert(int(helper["place"]), (helper["name"], helper["column"]))
        expectations |= own.pop("expectations", {})
    except (KeyError, TypeError, ValueError):
        table.cannot("its helper columns, which are not as an export writes them")
    contract = {"key": key, **own, "columns": dict(in_order), "expectations": expectations}
    return {name: value for name, value in contract.items() if value != [] and value != {}}


def _plain(value: Any) -> Any:
    """Copies a tree into ordinary containers, and escapes text that would be read as a variable."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value


def _preface(path: Path, leftovers: Leftovers) -> str:
    lines = [f"Imported from {path.name}. Set `connection` and each `path` to where the data comes from."]
    if leftovers.unexpressed:
        lines += ["Not expressed here:", *(f"  {each}" for each in leftovers.unexpressed)]
    if leftovers.descriptive:
        lines.append(f"Left out, since they only describe: {', '.join(sorted(leftovers.descriptive))}.")
    return "".join(f"# {' '.join(line.splitlines())}\n" for line in lines)
