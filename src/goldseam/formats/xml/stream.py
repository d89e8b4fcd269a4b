"""Parses an XML document a block at a time, and drops each element once it has been passed."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO, TypeAlias

from lxml import etree

from goldseam.codes import LoadError
from goldseam.formats.base import InputFile, unreadable
from goldseam.formats.encodings import TextFile
from goldseam.formats.json.records import MAX_RECORD_CHARACTERS

Element: TypeAlias = etree._Element

_BLOCK = 64 * 1024
_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")
_ENTITIES = "uses entities of its own, which are never resolved. Have their text sent in their place"


def xml_text(file: InputFile) -> TextFile:
    """Opens a document's text. `read.encoding` and a byte order mark come before the document's own declaration."""
    return TextFile(file, _declared_code_page)


def _declared_code_page(head: bytes) -> str | None:
    if found := _DECLARATION.match(head):
        with suppress(LookupError):
            # A declaration that can be read as ASCII is in no wide encoding, though .NET often says `utf-16`.
            if "<".encode(name := codecs.lookup(found[1].decode()).name) == b"<" and name not in ("utf-8", "ascii"):
                return name
    return None


@contextmanager
def open_stream(file: TextFile) -> Iterator["XmlStream"]:
    with file.opened() as text:
        yield XmlStream(file.name, text)


class XmlStream:
    """A document as a tree that grows as it is read. It holds little more than the path to the current element."""

    def __init__(self, name: str, text: TextIO) -> None:
        self._name = name
        self._text = text
        # Leave `collect_ids` on: turning it off makes libxml2 load the DTD.
        self._parser = etree.XMLPullParser(
            ("start",),
            encoding="utf-8",
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
        self._has_begun = self._has_ended = False
        self.root: Element | None = None
        """None in a file that holds only white space."""
        while self.root is None and not self._has_ended:
            self._feed()

    def children(self, parent: Element) -> Iterator[Element]:
        """Yields each child as soon as it starts. After the last, `parent` has ended, and has lost the others."""
        while not len(parent) and not self._is_closed(parent):
            self._feed()
        child = next(iter(parent), None)
        while child is not None:
            yield child
            if child.getnext() is None:
                for _ in self.children(child):
                    pass
            if (following := child.getnext()) is not None:
                parent.remove(child)
            child = following

    def whole(self, element: Element) -> Element:
        """Reads on to an element's end."""
        characters = 0
        while not self._is_closed(element):
            if (characters := characters + self._feed()) > MAX_RECORD_CHARACTERS:
                fault = f"has an element of more than {MAX_RECORD_CHARACTERS:,} characters, the limit for a record"
                raise unreadable(self._name, f"{fault}. Set `records` to the element that repeats inside it")
        return element

    def _is_closed(self, element: Element | None) -> bool:
        while element is not None:
            if element.getnext() is not None:
                return True
            element = element.getparent()
        return self._has_ended

    def _feed(self) -> int:
        block = self._text.read(_BLOCK)
        self._has_ended = not block
        # The declaration must come first, but hand-made files often start with an empty line.
        content = block if self._has_begun else block.lstrip()
        self._has_begun = self._has_begun or bool(content)
        try:
            if content:
                self._parser.feed(content.encode())
            elif self._has_begun:
                self._parser.close()
        except etree.XMLSyntaxError as cause:
            raise self._fault(cause) from cause
        started: list[Any] = [element for _, element in self._parser.read_events()]
        if self.root is None and started:
            self.root = started[0]
            declarations: Any = started[0].getroottree().docinfo.internalDTD
            if declarations is not None and declarations.entities():
                raise unreadable(self._name, _ENTITIES)
        self._require_no_entities()
        return len(block)

    def _require_no_entities(self) -> None:
        """Raises for an undeclared entity, which lxml only logs."""
        if any("ENTITY" in each.type_name for each in self._parser.feed_error_log):
            raise unreadable(self._name, _ENTITIES)

    def _fault(self, cause: etree.XMLSyntaxError) -> LoadError:
        """Words a fault by its kind, since libxml2's own message may quote a value."""
        kinds = {each.type_name for each in self._parser.feed_error_log}
        line = f"line {cause.lineno or 1:,}"
        if (
            kinds & {"ERR_UNDECLARED_ENTITY", "WAR_UNDECLARED_ENTITY", "ERR_ENTITY_LOOP"}
            or "amplification" in cause.msg
        ):
            fault = _ENTITIES
        elif "ERR_RESOURCE_LIMIT" in kinds:
            fault = f"is past a limit on {line}: 256 levels of elements, or 10 MB in one text"
        elif "ERR_DOCUMENT_EMPTY" in kinds:
            fault = "is not XML. If that is meant, check the entity's `format`"
        elif "ERR_DOCUMENT_END" in kinds:
            fault = f"goes on after its root element, on {line}"
        elif self._has_ended:
            fault = f"is cut short: its XML stops on {line}, before the end"
        elif kinds & {"ERR_NAME_REQUIRED", "ERR_ENTITYREF_SEMICOL_MISSING"}:
            fault = f"is not well-formed XML on {line}: a `&` or `<` is not escaped"
        else:
            fault = f"is not well-formed XML on {line}"
        return unreadable(self._name, fault, cause.msg)
