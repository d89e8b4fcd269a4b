"""Runbook pages: the built-in ones, a project's additions to them, and a project's own codes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

from goldseam.codes.errors import UsageError, unknown
from goldseam.codes.registry import SPECS, CodeSpec, Role

PARTS = ("Meaning", "Owner", "Checks", "Escalation")
PLACEHOLDERS = ("run", "task", "load", "table", "target", "batch", "date", "holder", "code")
PLACEHOLDER = re.compile(f"<({'|'.join(PLACEHOLDERS)})>")
PLAIN_VALUE = re.compile(r"[\w.:/@-]+")
"""A value that needs no quoting in a command, and no escaping in SQL."""

# A part starts at a heading or at a bold label: `## Owner`, `**Owner**: source`.
_PART = re.compile(r"^(?:#{1,6} *|\*\*)(Meaning|Owner|Checks|Escalation)\b[:.*]*(?:[ \t]*[:.])?", re.M | re.I)
_CHECK = re.compile(r"^(?:\d+[.)]|[-*]) +", re.M)
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
_ROLE = re.compile(rf"(?<![\w-])({'|'.join(Role)})(?![\w-])", re.I)
_ROLE_LINE = re.compile(rf"^\W*role\W+({'|'.join(Role)})\b", re.M | re.I)


@dataclass(frozen=True)
class Check:
    question: str
    language: str
    """`sql` for a query over the lake and `control.*`; anything else is a command."""
    text: str


@dataclass(frozen=True)
class Runbook:
    code: str
    markdown: str
    notes: str = ""
    """What the project's `runbooks/CODE.md` adds to a built-in page."""

    @property
    def page(self) -> str:
        if not self.notes:
            return self.markdown
        return f"{self.markdown.rstrip()}\n\n## In this project\n\n{self.notes.strip()}\n"

    def page_for(self, values: Mapping[str, str | None]) -> str:
        """Returns the page with its placeholders filled in. One stays if its value is missing or needs quoting."""
        plain = {name: value for name, value in values.items() if value and PLAIN_VALUE.fullmatch(value)}
        return PLACEHOLDER.sub(lambda found: plain.get(found[1], found[0]), self.page)

    def part(self, name: str) -> str:
        pieces = _PART.split(self.markdown)[1:]
        found = {title.capitalize(): text.strip() for title, text in zip(pieces[::2], pieces[1::2], strict=True)}
        return found.get(name, "")

    @property
    def meaning(self) -> str:
        return " ".join(self.part("Meaning").split())

    @property
    def role(self) -> Role | None:
        named = _ROLE_LINE.search(self.markdown) or _ROLE.search(self.part("Owner"))
        return Role(named[1].lower()) if named else None

    @property
    def checks(self) -> list[Check]:
        checks = []
        for item in _CHECK.split(self.part("Checks"))[1:]:
            block = _BLOCK.search(item)
            question = " ".join((item[: block.start()] if block else item).split())
            checks.append(Check(question, block[1], _dedent(block[2])) if block else Check(question, "", ""))
        return checks

    @property
    def recovery(self) -> str:
        """Returns the commands that end the page."""
        blocks = _BLOCK.findall(self.part("Escalation"))
        return _dedent(blocks[-1][1]) if blocks else ""

    @property
    def advice(self) -> str:
        """Returns the text under Escalation, without the commands that end it."""
        text = self.part("Escalation")
        blocks = list(_BLOCK.finditer(text))
        return (text[: blocks[-1].start()] + text[blocks[-1].end() :] if blocks else text).strip()

    def gaps(self) -> list[str]:
        """Returns a phrase for each part that the page lacks."""
        gaps = [f"has no '{name}' part" for name in PARTS if not self.part(name)]
        if self.role is None:
            gaps.append(f"names no role under 'Owner' (one of {', '.join(Role)})")
        if self.part("Checks") and len(self.checks) != 3:
            gaps.append(f"lists {len(self.checks)} checks, where a runbook has exactly three")
        return gaps


def _dedent(block: str) -> str:
    return "\n".join(line.strip() for line in block.strip().splitlines())


@dataclass(frozen=True)
class Runbooks:
    """The runbooks of every code that a project knows."""

    project_pages: Mapping[str, str]

    @property
    def codes(self) -> list[str]:
        return [*map(str, SPECS), *sorted(code for code in self.project_pages if code not in SPECS)]

    def get(self, code: str) -> Runbook:
        code = code.upper()
        if code in SPECS:
            page = resources.files("goldseam.codes").joinpath("pages", f"{code}.md").read_text("utf-8")
            return Runbook(code, page, self.project_pages.get(code, ""))
        if code in self.project_pages:
            return Runbook(code, self.project_pages[code])
        raise UsageError(unknown("code", code, self.codes))

    def spec(self, code: str) -> CodeSpec:
        if code in SPECS:
            return SPECS[code]
        return CodeSpec(Runbook(code, self.project_pages.get(code, "")).role or Role.ADMIN)
