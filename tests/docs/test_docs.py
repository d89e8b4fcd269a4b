import re
import shlex
from pathlib import Path

import pytest

from scripts.reference import DOCS, pages
from tests.support.terminal import typed


def test_the_reference_pages_are_up_to_date():
    stale = [path.name for path, text in pages().items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run `make docs`"


@pytest.mark.parametrize("page", [*DOCS.parent.glob("*.md"), *DOCS.glob("*.md")], ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!\w+://)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_every_module_that_a_contributor_is_sent_to_exists(page):
    named = set(re.findall(r"`([\w/*]+\.py)`", (DOCS.parent / page).read_text(encoding="utf-8")))
    places = (DOCS.parent, DOCS.parent / "src/goldseam")
    assert len(named) > 20
    # A bare name stands for a file in the folder that its sentence is about.
    assert {
        name for name in named if not any(any(each.glob(name)) for each in places) and not any(places[1].rglob(name))
    } == set()


def test_the_readme_lists_every_page():
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", ["tutorial.md", "history.md", "erasure.md", "changes.md"])
def test_a_worked_example_prints_what_it_says(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    tutorial = (DOCS / page).read_text(encoding="utf-8")
    commands = 0
    for file, language, block in re.findall(r"(?:`([\w/.-]+)`[^\n`]*:\n\n)?```(\w+)\n(.*?)```", tutorial, re.S):
        if language != "console":
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(block, encoding="utf-8")
            continue
        for command, shown in re.findall(r"^\$ goldseam (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            printed = typed(*shlex.split(command))
            shown, said = (re.sub(r"\d{8}-\d{4}-\w{5}", "ID", text) for text in (shown, printed.out))
            assert [line for line in shown.splitlines() if line not in said] == [], printed.out + printed.err
            commands += 1
    assert commands == tutorial.count("$ goldseam")
