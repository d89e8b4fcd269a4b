"""Reads the records of an XML document in two passes: one for its outline, and one for its rows."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing

from goldseam.codes import Code, LoadError
from goldseam.config.names import normalize
from goldseam.formats.base import InputFile, ReadResult
from goldseam.formats.encodings import TextFile
from goldseam.formats.json.records import stage_records
from goldseam.formats.xml.outline import Node, Record, mark_indexed, outline
from goldseam.formats.xml.paths import ParentValue, guess_records, parent_value, records_at, require_no_error
from goldseam.formats.xml.stream import Element, XmlStream, open_stream, xml_text


def read(file: InputFile) -> ReadResult:
    text, options = xml_text(file), file.options
    with open_stream(text) as stream:
        if stream.root is None:
            return ReadResult(None)
        root = outline(file.name, stream, stream.root)
    if options.records:
        nodes = records_at(file.name, root, options.records)
    else:
        nodes, notes = guess_records(file.name, root, options)
        text.notes += notes
    if not nodes:
        require_no_error(file.name, root)
    for node in nodes:
        for path in (path for names in options.expected for path in names):
            mark_indexed(node, path.split("."))
    with closing(_records(text, root, nodes)) as records:
        part = stage_records(file.engine, file.scratch, file.name, records)
    return ReadResult(part, notes=tuple(text.notes))


def _records(text: TextFile, root: Node, nodes: Sequence[Node]) -> Generator[Record, None, None]:
    parent = text.input.options.parent
    holders = defaultdict[Node, dict[str, ParentValue]](dict)
    places = {node: {name: parent_value(text.name, node, path) for name, path in parent.items()} for node in nodes}
    for node, columns in places.items():
        _require_new_names(text.name, node, columns)
        for name, place in columns.items():
            holders[place.holder][name] = place
    with ExitStack() as streams:
        # A value may follow the records that need it, so each holder's values are read ahead in a pass of their own.
        ahead = {
            holder: _values_of(streams.enter_context(open_stream(text)), root, holder, columns)
            for holder, columns in holders.items()
        }
        stream, current = streams.enter_context(open_stream(text)), dict[Node, Record]()
        for node, element in _elements(stream, root, nodes):
            if node in ahead:
                current[node] = next(ahead[node])
            if node in places and (record := node.record(stream.whole(element))):
                yield record | {name: current[place.holder][name] for name, place in places[node].items()}


def _elements(stream: XmlStream, root: Node, nodes: Sequence[Node]) -> Iterator[tuple[Node, Element]]:
    """Yields the elements of these nodes, and those on the way to them, each as it starts."""
    ends, on_the_way = set(nodes), {each for node in nodes for each in node.line}

    def below(node: Node, element: Element) -> Iterator[tuple[Node, Element]]:
        yield node, element
        for child in () if node in ends else stream.children(element):
            if (inner := node.children[child.tag]) in on_the_way:
                yield from below(inner, child)

    if nodes and stream.root is not None:
        yield from below(root, stream.root)


def _values_of(stream: XmlStream, root: Node, holder: Node, columns: Mapping[str, ParentValue]) -> Iterator[Record]:
    """Yields the columns that each of a holder's elements gives its records."""
    for element in (element for node, element in _elements(stream, root, [holder]) if node is holder):
        found = {name: [] if place.below else [_value(element, place)] for name, place in columns.items()}
        for child in stream.children(element):
            for name, place in columns.items():
                if place.below and place.below[0].tag == child.tag:
                    path = "/".join([".", *(each.tag for each in place.below[1:])])
                    found[name] += (_value(each, place) for each in stream.whole(child).iterfind(path))
        yield {
            name: values if any(each.repeats for each in columns[name].below) else next(iter(values), None)
            for name, values in found.items()
        }


def _value(element: Element, place: ParentValue) -> str | Record | None:
    return element.get(place.attribute) or None if place.attribute else place.below[-1].value(element)


def _require_new_names(name: str, node: Node, columns: Mapping[str, ParentValue]) -> None:
    own = set(map(normalize, node.keys.values()))
    if taken := [column for column in columns if normalize(column) in own]:
        message = f"The records of {name} have their own '{taken[0]}'. Give the column of `parent` another name."
        raise LoadError(Code.RAW_SCHEMA, message)
