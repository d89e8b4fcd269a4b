"""A reason to think that a batch's rows were lost, doubled or misread, which makes its outcome RAW-SUSPECT."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import run_hint
from goldseam.codes.registry import Code, Status

ANY = "*"
"""As a doubt's `assumed`: whatever is declared settles it, since the rows in bronze are then read by that."""

_SHOWN = 3


@dataclass(frozen=True)
class Doubt:
    """A note after which the table may be wrong. A plain text is the note for what leaves it right."""

    message: str
    """What was assumed or passed over, and what settles it. It reaches alerts, so it holds no row's values."""
    key: str | None = None
    """The entity's key that settles it, such as `read.encoding`."""
    assumed: str | None = None
    """The value of `key` under which the rows were read. Declaring that also clears the batches that have landed."""
    command: str | None = None
    """What settles it where no key does. The outcome's message ends by showing it."""
    likely: Mapping[str, object] = field(default_factory=dict, compare=False)
    """The `read` keys under which the file is more likely to be read right. A draft takes them."""
    is_evident: bool = field(default=False, compare=False)
    """Whether `likely` is so sure that a draft need not mark it."""

    def __str__(self) -> str:
        return self.message


Note = str | Doubt


def doubts_among(notes: Iterable[Note]) -> tuple[Doubt, ...]:
    return tuple(dict.fromkeys(note for note in notes if isinstance(note, Doubt)))


def doubted(outcome: Outcome, doubts: Iterable[Doubt]) -> Outcome:
    """Returns the outcome as RAW-SUSPECT if there are doubts. A failure keeps its code, and gains them as hints."""
    found = list(doubts)
    if not (messages := list(dict.fromkeys(doubt.message for doubt in found))):
        return outcome
    more = [f"And {len(messages) - _SHOWN:,} more such doubts."] if len(messages) > _SHOWN else []
    text = " ".join([*messages[:_SHOWN], *more])
    if outcome.status is Status.FAILED:
        return outcome if outcome.next_command else replace(outcome, message=f"{outcome.message} {text}")
    command = outcome.next_command or next((doubt.command for doubt in found if doubt.command), None)
    message = f"{outcome.message.removesuffix(run_hint(outcome.next_command))} {text}{run_hint(command)}"
    return replace(outcome, status=Status.WARN, code=Code.RAW_SUSPECT, message=message, next_command=command)
