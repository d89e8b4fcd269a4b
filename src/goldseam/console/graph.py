"""A run's tasks laid out from left to right, each after those that it waits for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean

from goldseam.codes.phrases import plural
from goldseam.console.wording import SEVERITY, display_state, label, task_dates
from goldseam.state.task_runs import TaskRun

MOST_BOXES = 24
_HEIGHT, _LINE, _ACROSS, _DOWN, _MARGIN, _PADDING = 50, 17, 48, 12, 2, 12
_LETTER = 8.3
"""About as wide as a letter of the widest system font."""


@dataclass(frozen=True)
class Box:
    name: str
    note: str
    dates: str
    """In a run of several dates, the one or the range that it stands for."""
    state: str
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    edges: list[tuple[str, bool]]
    """Each one's path, and whether a failure went along it."""
    width: int
    height: int
    left_out: int
    """Tasks that have no box."""


def draw(tasks: Sequence[TaskRun]) -> Graph:
    """Lays out a run's tasks. In a large run a box is a task's dates or a load's entities, and the worst are kept."""
    groups = dict(sorted(_grouped(tasks).items(), key=lambda group: -SEVERITY.index(_worst(group[1])))[:MOST_BOXES])
    groups = dict(sorted(groups.items(), key=lambda group: group[1][0].position))
    group_of = {task.position: key for key, members in groups.items() for task in members}
    inputs = {
        key: {group_of[at] for task in members for at in task.depends_on if at in group_of} - {key}
        for key, members in groups.items()
    }
    notes = {key: _note(members) for key, members in groups.items()}
    dated = task_dates(tasks)
    dates = {key: _dates(members, dated) for key, members in groups.items()}
    letters = max((len(line) for key in groups for line in (key[0], notes[key], dates[key])), default=0)
    wide, high = round(letters * _LETTER) + 2 * _PADDING, _HEIGHT + _LINE * bool(dated)
    places = _places(_without_cycles(inputs), wide, high)
    boxes = {
        key: Box(key[0], notes[key], dates[key], _worst(members), *places[key], wide, high)
        for key, members in groups.items()
    }
    edges = [
        (_curve(boxes[source], box), box.state == "blocked" and boxes[source].state in ("failed", "blocked"))
        for key, box in boxes.items()
        for source in sorted(inputs[key])
    ]
    width = max((box.x for box in boxes.values()), default=0) + wide + _MARGIN
    height = max((box.y for box in boxes.values()), default=0) + high + _MARGIN
    return Graph(list(boxes.values()), edges, width, height, len(tasks) - len(group_of))


_Key = tuple[str, int]


def _grouped(tasks: Sequence[TaskRun]) -> dict[_Key, list[TaskRun]]:
    ways: list[Callable[[TaskRun], _Key]] = [
        lambda task: (task.task, task.position),
        lambda task: (task.task, 0),
        lambda task: (task.load_key or task.task, 0),
    ]
    key = next((way for way in ways if len(set(map(way, tasks))) <= MOST_BOXES), ways[-1])
    groups = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return groups


def _worst(members: Sequence[TaskRun]) -> str:
    return max(map(display_state, members), key=SEVERITY.index)


def _note(members: Sequence[TaskRun]) -> str:
    if len(members) > 1:
        counts = Counter(map(display_state, members))
        return ", ".join(f"{counts[name]:,} {name}" for name in sorted(counts, key=SEVERITY.index)[:-3:-1])
    [task] = members
    if task.status in ("WARN", "FAILED"):
        return f"{task.status} · {task.code}"
    return f"OK · {plural(task.loaded_rows, 'row')}" if task.status and task.load_key else label(display_state(task))


def _dates(members: Sequence[TaskRun], dated: Mapping[int, str]) -> str:
    days = sorted({dated[task.position] for task in members if task.position in dated})
    return f"{days[0]} to {days[-1]}" if days[1:] else "".join(days)


def _without_cycles(inputs: dict[_Key, set[_Key]]) -> dict[_Key, set[_Key]]:
    """Drops the edges that close a cycle. Tasks never wait in a circle, but two groups of them can."""
    kept: dict[_Key, set[_Key]] = {key: set() for key in inputs}

    def reaches(start: _Key, goal: _Key) -> bool:
        seen, waiting = set(), [start]
        while waiting:
            seen.add(key := waiting.pop())
            waiting += kept[key] - seen
        return goal in seen

    for key, sources in inputs.items():
        kept[key] |= {source for source in sources if not reaches(source, key)}
    return kept


def _places(inputs: dict[_Key, set[_Key]], width: int, height: int) -> dict[_Key, tuple[int, int]]:
    column: dict[_Key, int] = {}
    for key in TopologicalSorter(inputs).static_order():
        column[key] = max((column[source] + 1 for source in inputs[key]), default=0)
    row: dict[_Key, float] = {}
    for at in sorted(set(column.values())):
        wanted = {key: fmean([row[each] for each in inputs[key]] or [0]) for key in inputs if column[key] == at}
        free = 0.0
        for key in sorted(wanted, key=wanted.__getitem__):
            row[key] = max(wanted[key], free)
            free = row[key] + 1
    return {
        key: (_MARGIN + column[key] * (width + _ACROSS), _MARGIN + round(row[key] * (height + _DOWN))) for key in inputs
    }


def _curve(source: Box, target: Box) -> str:
    start, end = source.y + source.height // 2, target.y + target.height // 2
    left, bend = source.x + source.width, _ACROSS // 2
    return f"M{left},{start} C{left + bend},{start} {target.x - bend},{end} {target.x},{end}"
