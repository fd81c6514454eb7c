"""`decisions.jsonl`: what a user has decided on the review page of a run folder.

The file only grows. A line is one action, which holds decisions or undoes an earlier action, and
it counts once its line end is written. So a killed process loses no action that it confirmed.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fedlabelnoise.arrays import Ints
from fedlabelnoise.data.spelling import shown
from fedlabelnoise.data.types import Samples
from fedlabelnoise.errors import InputError, RunError, check_format

FILE = "decisions.jsonl"
FORMAT = 1


class Decision(BaseModel, frozen=True):
    id: str
    check: str
    """The fingerprint of the sample's content; empty if the data has none."""
    given: str
    reviewed: str | None
    """The right label; None for "unsure"."""
    listed: str | None = None
    """What the label lists had under `reviewed` at the time."""


class _Versioned(BaseModel, frozen=True):
    format: int = FORMAT


class Action(_Versioned, frozen=True):
    time: str
    decisions: tuple[Decision, ...] = ()
    spot_check: bool = False
    undoes: int | None = None
    """The line number of an earlier action."""


@dataclass
class Journal:
    """Any number of processes may read it, and one may write."""

    path: Path
    actions: dict[int, Action]
    """Those that stand, oldest first, by their line numbers."""
    lines: int = 0
    size: int = 0
    """Of the whole lines, in bytes."""

    @classmethod
    def read(cls, folder: Path) -> "Journal":
        journal = cls(folder / FILE, {})
        try:
            content = journal.path.read_bytes()
        except FileNotFoundError:
            return journal
        except OSError as error:
            raise InputError(f"Cannot read {journal.path}: {error.strerror}.") from None
        *whole, _unfinished = content.split(b"\n")
        for number, line in enumerate(whole, start=1):
            try:
                check_format(_Versioned.model_validate_json(line).format, FORMAT, journal.path)
                journal._take(Action.model_validate_json(line), len(line) + 1)
            except ValidationError:
                raise InputError(f"{journal.path} is damaged in line {number}.") from None
        return journal

    @property
    def decisions(self) -> list[Decision]:
        """Oldest first."""
        return [decision for action in self.actions.values() for decision in action.decisions]

    def add(self, decisions: Iterable[Decision], spot_check: bool = False) -> int:
        """Put decisions on the disk, all or none. Return the action's number."""
        self._append(Action(time=_now(), decisions=tuple(decisions), spot_check=spot_check))
        return self.lines

    def undo(self, number: int) -> None:
        self._append(Action(time=_now(), undoes=number))

    def _append(self, action: Action) -> None:
        line = action.model_dump_json().encode() + b"\n"
        try:
            with self.path.open("ab") as file:
                if file.tell() < self.size:
                    raise RunError(f"{self.path} has lost lines since it was read. Start again.")
                file.truncate(self.size)  # what a killed process or a full disk left unfinished
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise RunError(f"Cannot write {self.path}: {error.strerror}.") from None
        self._take(action, len(line))

    def _take(self, action: Action, size: int) -> None:
        self.lines += 1
        self.size += size
        if action.undoes is None:
            self.actions[self.lines] = action
        else:
            self.actions.pop(action.undoes, None)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Decider:
    """Turns rows and class numbers into decisions, and back."""

    def __init__(
        self, samples: Samples, ids: Sequence[str], given: Ints, classes: Sequence[str]
    ) -> None:
        self._checks, self._ids, self._given, self._classes = samples.checks, ids, given, classes
        self._rows = {id: row for row, id in enumerate(ids)}
        self._labels: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
        self._labels[None] = -1

    def decision(self, row: int, label: int, listed: int) -> Decision:
        """A `label` of -1 means unsure."""
        return Decision(
            id=self._ids[row],
            check=self._check(row),
            given=self._classes[self._given[row]],
            reviewed=self._classes[label] if label >= 0 else None,
            listed=self._classes[listed] if listed >= 0 else None,
        )

    def row(self, decision: Decision) -> int:
        """Find the sample, and make sure that it is still the one that the user saw."""
        row = self._rows.get(decision.id)
        if row is None:
            raise _changed(decision, "no sample has that id now")
        if decision.check != self._check(row):
            raise _changed(decision, "that id now belongs to other data")
        given = self._classes[self._given[row]]
        if not decision.check and given not in (decision.given, decision.reviewed):
            raise _changed(decision, f"it was given {shown(decision.given)} then")
        if decision.reviewed not in self._labels:
            raise _changed(decision, f"{shown(decision.reviewed or '')} is no class now")
        return row

    def label(self, decision: Decision, listed: int) -> int:
        """Give the label that stands: the decision's, unless a list got another entry since."""
        if listed >= 0 and self._classes[listed] != decision.listed:
            return listed
        return self._labels[decision.reviewed]

    def over(self, listed: Ints, folder: Path) -> Ints:
        """Lay the decisions in a run folder over the reviewed labels of its lists."""
        labels = listed.copy()
        for decision in Journal.read(folder).decisions:
            row = self.row(decision)
            labels[row] = self.label(decision, int(listed[row]))
        return labels

    def _check(self, row: int) -> str:
        return "" if self._checks is None else f"{int(self._checks[row]):016x}"


def _changed(decision: Decision, how: str) -> InputError:
    return InputError(
        f"{FILE} has a decision on the id {shown(decision.id)}, but {how}. The data has changed "
        "since it was reviewed."
    )
