"""The `Target` of labels that are sets of tags."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, compress

import numpy as np

from fedlabelnoise.core.arrays import TEXT, Array, Floats, Ints, Mask
from fedlabelnoise.core.names import factorise, fold, look_up
from fedlabelnoise.core.verdict import Verdict

NONE = "none"
"""Spells the empty set."""
SEPARATORS = "|;,"
_CODES = 2**53
_STRATA = 10
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*)\)", re.DOTALL)
_ITEM = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\s][^,]*""")


@dataclass(frozen=True)
class Tags:
    """Each sample has any of the tags in `names`. A model's outputs are their probabilities.

    A set's code is its place among all sets, the smaller ones first, as in the combinatorial
    number system. So with up to 53 tags every set has a code, and with more the small sets do.

    >>> tags = Tags(("calm", "happy", "sad"))
    >>> labels = tags.parse(np.array(["none", "sad", "Sad | calm", "['happy', 'sad']", "glad"]))
    >>> labels.tolist(), tags.format(labels[:4])
    ([0, 3, 5, 6, -1], ['none', 'sad', 'calm|sad', 'happy|sad'])
    """

    names: tuple[str, ...]
    kind = "tags"
    loss_name = "the log loss, summed over the tags"
    classes = ()
    tally_reach = 1

    @property
    def about(self) -> str:
        return f"{len(self.names):,} tags"

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def most(self) -> int:
        """How many tags one sample can have."""
        return len(_numbering(self.width)[0]) - 2

    @property
    def codes(self) -> int:
        return int(_numbering(self.width)[0][-1])

    @property
    def refusal(self) -> str:
        return f"no set of {f'at most {self.most} of ' * (self.most < self.width)}the tags"

    def parse(self, cells: Array) -> Ints:
        texts, places = factorise(cells)
        labels = np.full(len(texts), -1)
        for separator in ("", *SEPARATORS):  # a tag's own name may hold one
            unread = [place for place in np.flatnonzero(labels < 0).tolist() if texts[place]]
            labels[unread] = self._of_lists([tags_in(texts[place], separator) for place in unread])
        return labels[places]

    def format(self, labels: Ints) -> list[str]:
        distinct, places = np.unique(labels, return_inverse=True)
        texts = [joined([*compress(self.names, own)]) for own in self.marks(distinct).tolist()]
        return [texts[place] for place in places.tolist()]

    def of_marks(self, marks: Mask) -> Ints:
        """Give the codes of (N, width) truth values; -1 for a set that is too large."""
        starts, choices = _numbering(self.width)
        sizes, (rows, tags) = marks.sum(axis=1), np.nonzero(marks)
        turns = np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows] + 1
        codes = starts[sizes.clip(max=self.most)]
        np.add.at(codes, rows, choices[turns.clip(max=self.most), tags])
        return np.where(sizes > self.most, -1, codes)

    def marks(self, labels: Ints) -> Mask:
        """Undo `of_marks`."""
        starts, choices = _numbering(self.width)
        sizes = starts.searchsorted(labels, side="right") - 1
        rest, marks = labels - starts[sizes], np.zeros((len(labels), self.width), bool)
        for turn in range(sizes.max(initial=0), 0, -1):
            rows = np.flatnonzero(sizes >= turn)
            tags = choices[turn].searchsorted(rest[rows], side="right") - 1
            marks[rows, tags] = True
            rest[rows] -= choices[turn, tags]
        return marks

    def encode(self, labels: Ints) -> Floats:
        return self.marks(labels).astype(np.float32)

    def moved(self, labels: Ints, changes: Floats) -> Ints:
        return self.predicted(self.encode(labels) + changes)

    @property
    def tally_width(self) -> int:
        return 1 + self.width

    def tally(self, labels: Ints) -> Ints:
        return np.hstack([np.ones((len(labels), 1), bool), self.marks(labels)]).astype(np.uint8)

    def untallied(self, tallies: Floats) -> tuple[Floats, Floats]:
        return tallies[..., 0], tallies[..., 1:]

    def agreed(self, samples: Ints, answers: Ints) -> Ints:
        """A sample gets the tags that at least half of its answers have."""
        votes = np.column_stack([np.bincount(samples, own) for own in self.marks(answers).T])
        return self.predicted(votes / np.bincount(samples)[:, None])[samples]

    def strata(self, labels: Ints) -> Ints:
        """The commonest sets stand alone, and the rest together."""
        _, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
        return np.argsort(np.argsort(-counts, kind="stable")).clip(max=_STRATA)[places]

    def score(self, belief: Floats, given: Ints) -> Verdict:
        """The score is the chance that any tag is wrong. One that likely is flags the label."""
        marks = self.marks(given)
        doubts = np.where(marks, 1 - belief, belief).astype(np.float64)
        score = -np.expm1(np.log1p(-doubts.clip(0, 1 - 1e-15)).sum(axis=1))
        labels, reasons = self.predicted(belief), np.full(len(given), "", TEXT)
        is_doubted = self.marks(labels) != marks
        is_doubted[np.arange(len(given)), doubts.argmax(axis=1)] |= doubts.max(axis=1) > 0.1
        for row, tag in zip(*(own.tolist() for own in np.nonzero(is_doubted)), strict=True):
            reason = f"{'extra' if marks[row, tag] else 'missing'}: {self.names[tag]}"
            reasons[row] = f"{reasons[row]}; {reason}" if reasons[row] else reason
        return Verdict(keep=np.ones(len(given), bool), labels=labels, score=score, reasons=reasons)

    def predicted(self, outputs: Floats) -> Ints:
        marks = outputs >= 0.5
        for row in np.flatnonzero(marks.sum(axis=1) > self.most).tolist():
            marks[row, np.argsort(-outputs[row], kind="stable")[self.most :]] = False
        return self.of_marks(marks)

    def confidence(self, outputs: Floats) -> Floats:
        return np.asarray(np.maximum(outputs, 1 - outputs).prod(axis=1))

    def measure(self, outputs: Floats, labels: Ints) -> dict[str, float]:
        """A tag that is neither there nor predicted has no F1, and does not count."""
        true, found = self.marks(labels), self.marks(self.predicted(outputs))
        both, either = (true & found).sum(axis=0), true.sum(axis=0) + found.sum(axis=0)
        each = 2 * both[either > 0] / either[either > 0]
        return {"macro_f1": float(each.mean()) if len(each) else 1.0}

    def loss(self, outputs: Floats, labels: Ints) -> float:
        right = np.where(self.marks(labels), outputs, 1 - outputs)
        return float(-np.log(right.clip(1e-7)).sum(axis=1).mean())

    def _of_lists(self, lists: Sequence[Sequence[str]]) -> Ints:
        rows = np.repeat(np.arange(len(lists)), list(map(len, lists)) or 0)
        tags = look_up(np.array([tag for own in lists for tag in own], TEXT), self.names)
        marks = np.zeros((len(lists), self.width + 1), bool)  # the last is for an unknown tag
        marks[rows, tags] = True
        return np.where(marks[:, -1], -1, self.of_marks(marks[:, :-1]))


def items_in(text: str) -> list[str] | None:
    """Give the items, with their quotes, of a list as JSON, Python or NumPy writes it.

    >>> items_in("['a, b' 'c']"), items_in("[1, 2]"), items_in("[1 2]"), items_in("a|b")
    (["'a, b'", "'c'"], ['1', '2'], ['1', '2'], None)
    """
    if not (match := _BRACKETS.fullmatch(text)):
        return [] if text == "set()" else None
    inside = match[match.lastindex or 0]
    return inside.split() if re.fullmatch(r"[\d.\s]+", inside) else _ITEM.findall(inside)


def tags_in(text: str, separator: str) -> list[str]:
    """Split a cell, which may also be a list.

    >>> tags_in("a | b", "|"), tags_in('["a|b", "c"]', "|"), tags_in("None", "|")
    (['a', 'b'], ['a|b', 'c'], [])
    """
    parts: Iterable[str] = text.split(separator) if separator else [text]
    if (items := items_in(text.strip())) is not None:
        parts = map(_unquoted, items)
    return [part.strip() for part in parts if fold(part) not in ("", NONE)]


def joined(tags: Sequence[str]) -> str:
    """Undo `tags_in`."""
    text = "|".join(tags)
    if any("|" in tag for tag in tags) or items_in(text) is not None:
        return json.dumps(list(tags), ensure_ascii=False)
    return text or NONE


def _unquoted(item: str) -> str:
    with suppress(ValueError):
        if item[0] == '"':
            return str(json.loads(item))
    return re.sub(r"\\(.)", r"\1", item[1:-1]) if item[0] == item[-1] == "'" else item


@lru_cache(8)
def _numbering(tags: int) -> tuple[Ints, Ints]:
    """Give the first code of each size of set, with the end; and C(tag, size) by size and tag."""
    ends = accumulate(math.comb(tags, size) for size in range(tags + 1))
    starts = [0, *(end for end in ends if end <= _CODES)]
    choices = [[math.comb(tag, size) for tag in range(tags)] for size in range(len(starts) - 1)]
    return np.array(starts), np.array(choices, np.int64)
